import click

from semcached.cli.common import connect, json_option, say, say_json, with_config
from semcached.client import Client
from semcached.config import Config
from semcached.errors import NotFoundError
from semcached.records import LARGEST_BATCH, FeedbackReply, Sample, SamplesReply, SamplesRequest, VerdictRequest

CHOICES = ("yes", "no", "skip", "quit")
ACTIONS = {
    "noted": "Noted.",
    "withdrawn": "The answer is withdrawn.",
    "flagged": "That match is blocked, and the reviewed answer is flagged.",
}


@click.command("review")
@with_config
@click.option("--profile", help="Only this profile.")
@click.option("--limit", type=click.IntRange(1, LARGEST_BATCH), default=20, show_default=True, help="Hits to show.")
@click.option("--accept", multiple=True, metavar="REQUEST_ID", help="Mark this hit as right, without asking.")
@click.option("--reject", multiple=True, metavar="REQUEST_ID", help="Mark this hit as wrong, without asking.")
@json_option
def review_command(
    *, config: Config, profile: str | None, limit: int, accept: tuple[str, ...], reject: tuple[str, ...], as_json: bool
) -> None:
    """Judge a random sample of recent semantic hits.

    Each verdict counts towards the audited error in `stats`. An accepted question becomes a phrasing of its
    answer, and a rejected match is not served again. With --json the sample is printed, not stepped through.

    \b
    Example:
      semcached review --limit 10
    """
    with connect(config) as client:
        if accept or reject:
            verdicts = dict.fromkeys(accept, True) | dict.fromkeys(reject, False)
            actions = {request_id: _judge(client, request_id, correct) for request_id, correct in verdicts.items()}
            if as_json:
                say_json(actions)
            else:
                say("\n".join(f"{request_id}: {ACTIONS[action]}" for request_id, action in actions.items()))
            return
        reply = client.call("/v1/samples", SamplesRequest(profile=profile, limit=limit), SamplesReply)
        if as_json:
            say_json(reply)
        elif reply.samples:
            _step_through(client, reply.samples)
        else:
            say("There are no recent semantic hits to review.")


def _step_through(client: Client, samples: list[Sample]) -> None:
    verdicts = []
    for number, sample in enumerate(samples, 1):
        kind = "reviewed" if sample.reviewed else "generated"
        say(f"\n[{number}/{len(samples)}] profile {sample.profile}, {kind}, similarity {sample.similarity:.2f}")
        for label, text in (("Asked", sample.question), ("Matched", sample.nearest), ("Answer", sample.answer)):
            say(f"  {label + ':':9}" + text.replace("\n", "\n" + " " * 11))
        if (choice := _ask()) == "quit":
            break
        if choice != "skip":
            try:
                say(ACTIONS[_judge(client, sample.request_id, choice == "yes")])
                verdicts.append(choice)
            except NotFoundError:
                say("That entry has gone meanwhile.")
    say(f"\nReviewed {len(verdicts)}: {verdicts.count('yes')} right, {verdicts.count('no')} wrong")


def _ask() -> str:
    """There is no default: a stray Enter must not become evidence."""
    while True:
        try:
            typed = click.prompt("Does the answer fit what was asked? [y]es, [n]o, [s]kip, [q]uit").strip().lower()
        except click.Abort:
            return "quit"
        for choice in CHOICES:
            if typed in (choice, choice[0]):
                return choice


def _judge(client: Client, request_id: str, correct: bool) -> str:
    return client.call("/v1/verdict", VerdictRequest(request_id=request_id, correct=correct), FeedbackReply).action
