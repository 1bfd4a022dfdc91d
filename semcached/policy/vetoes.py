"""Differences between two questions that rule out sharing an answer, however alike they embed."""

from collections.abc import Callable, Collection, Iterable
from itertools import permutations, product
from typing import NamedTuple

from semcached.policy.differences import Difference, quoted
from semcached.policy.wording.frequency import UNKNOWN
from semcached.policy.wording.spelling import differ_by_prefix
from semcached.policy.wording.terms import Term, Wording
from semcached.policy.wording.vocabulary import vocabulary

RAREST_ORDINARY = 3.0  # a rarer word is taken for a name or a term of art
OPPOSED_ROLES = [
    {"from", "to"},
    {"from", "at"},
    {"from", "for"},
    {"of", "to"},
    {"by", "to"},
    {"by", "for"},
    {"by", "about"},
]
OPPOSED_ROLES_OF_NAMES = [{"to", "at"}, {"to", "with"}, {"from", "with"}]
WIDEST_SWAP = 5  # terms; beyond this, a long question has merely been retold in another order
VAGUE_ASKS = frozenset({"what", "whether"})


class Veto(NamedTuple):
    code: str
    words: str


ECHO = Veto("veto_echo", "the answer repeats something from its own question that this one lacks")


def language(difference: Difference) -> str | None:
    if not difference.same_language:
        return "it is in another language"
    if difference.language == UNKNOWN and (difference.remainder or difference.places != sorted(difference.places)):
        return "its language has no rules here, so every word must match"
    return None


def negation(difference: Difference) -> str | None:
    new, stored = difference.new, difference.stored
    if len(new.negated) != len(stored.negated):
        return "only one of them is negated"
    moved_from, moved_to = set(stored.negated) - set(new.negated), set(new.negated) - set(stored.negated)
    ends = [place for place, term in enumerate(new.terms) if term.key in moved_from | (moved_to & stored.keys)]
    if not (ends and moved_from & new.keys and moved_to & stored.keys):
        return None
    # Within one phrase a negation moves freely: "why won't it start", "why does it not start".
    first, *rest = new.terms[ends[0] : ends[-1] + 1]
    apart = any(term.role or term.link or term.clause != first.clause for term in rest)
    return "they negate different things" if apart else None


def number(difference: Difference) -> str | None:
    return _of_kind(difference, "number") or _renumbered(difference)


def _renumbered(difference: Difference) -> str | None:
    """Such as "2 adults, 3 children" against "3 adults, 2 children", or "10 - 3" against "3 - 10"."""
    new, stored = _counted(difference.new), _counted(difference.stored)
    nouns = {noun for _, noun in new} & {noun for _, noun in stored}
    if len(new) < 2 or new == stored or len(new) != len(stored):
        return None
    if len(nouns) == len(new):
        return None if sorted(new) == sorted(stored) else "the numbers count different things"
    return None if [value for value, _ in new] == [value for value, _ in stored] else "the numbers are in another order"


def _counted(wording: Wording) -> list[tuple[str, str]]:
    following = [*(term.key if term.kind in ("word", "unit") else "" for term in wording.terms[1:]), ""]
    return [(term.key, noun) for term, noun in zip(wording.terms, following, strict=False) if term.kind == "number"]


def opposite(difference: Difference) -> str | None:
    rivals = vocabulary(difference.language).rivals
    for added, dropped in product(difference.added, difference.dropped):
        listed = added.kind == "word" and dropped.key in rivals.get(added.key, ())
        if listed or differ_by_prefix(added.text, dropped.text, difference.language):
            return f"{quoted([added])} is not {quoted([dropped])}"
    return None


def direction(difference: Difference) -> str | None:
    changed = [(new, stored) for new, stored in difference.shared if new.role != stored.role]
    for (first, first_before), (second, second_before) in permutations(changed, 2):
        if first.role and _goal(first) == _goal(second_before) and _goal(first_before) == _goal(second):
            return f"{quoted([first, second])} have changed places"
    for new, stored in changed:
        roles = {new.role, stored.role}
        if roles in OPPOSED_ROLES or (roles in OPPOSED_ROLES_OF_NAMES and is_name(new)):
            return f"{quoted([new])} has another role"
    # The first term's object becomes its means: "pay my card", "pay with my card".
    for new, stored in difference.shared[1:2] if difference.places[:2] == [0, 1] else ():
        if {new.role, stored.role} == {"with", ""} and not is_name(new):
            return f"{quoted([new])} has another role"
    return _mirrored(difference)


def _goal(term: Term) -> str:
    """One converts "to", "into" or "as" alike."""
    return "to" if term.role == "as" else term.role


def _mirrored(difference: Difference) -> str | None:
    """Terms that swap around a third, as in "buyer rates seller", or people who do."""
    inversions = set(difference.inversions())
    for (first, middle), last in product(inversions, range(len(difference.shared))):
        close = max(last - first, difference.places[first] - difference.places[last]) <= WIDEST_SWAP
        if close and (middle, last) in inversions:
            return f"{quoted([difference.shared[first][0], difference.shared[last][0]])} have changed places"
    new, stored = difference.new.persons, difference.stored.persons
    if not difference.remainder and len(set(new)) > 1 and new != stored and new == stored[::-1]:
        return "the people have changed places"
    if inversions and difference.new.acted_on != difference.stored.acted_on:
        return "the people have changed places"
    return None


def order(difference: Difference) -> str | None:
    """With nothing else changed, "milk chocolate" is not "chocolate milk"."""
    for first, second in difference.inversions():
        terms = (*difference.shared[first], *difference.shared[second])
        neighbours = second - first == 1 == difference.places[first] - difference.places[second]
        mirrored = terms[2].position - terms[0].position == terms[1].position - terms[3].position
        # Either may be the subject in "who beat Ann" and "who did Ann beat".
        matters = (
            mirrored
            or {"who", "what"} & difference.new.asks & difference.stored.asks
            or terms[0].kind == terms[2].kind != "word"
        )
        if neighbours and matters and not any(term.role for term in terms):
            return f"{quoted([terms[0], terms[2]])} have changed places"
    return None


def unit(difference: Difference) -> str | None:
    return _of_kind(difference, "unit")


def symbol(difference: Difference) -> str | None:
    for new, stored in difference.shared:
        cased = not (new.raw.islower() or stored.raw.islower()) and len(new.raw) <= 4
        if cased and new.kind == "unit" and new.text == stored.text and new.raw != stored.raw:
            return f"{quoted([new])} is not {quoted([stored])}"
    symbols = [
        [term.key for term in side.terms if term.kind == "symbol"] for side in (difference.new, difference.stored)
    ]
    if symbols[0] != symbols[1]:
        return _of_kind(difference, "symbol") or "the symbols are in another order"
    new_asides, stored_asides = difference.new.asides, difference.stored.asides
    if _exclusive(new_asides, stored_asides):
        return f'"{min(new_asides)}" is not "{min(stored_asides)}"'
    return None


def time(difference: Difference) -> str | None:
    return _of_kind(difference, "time") or ("they are in different tenses" if _other_tense(difference) else None)


def _other_tense(difference: Difference) -> bool:
    new, stored = difference.new, difference.stored
    if new.negated:
        return False  # "it does not work", "it did not work" and "it will not work" are one complaint
    if _exclusive(new.tenses or new.modes, stored.tenses or stored.modes) and (
        "past" in new.tenses | stored.tenses or (new.tenses and stored.tenses)
    ):
        return True
    past = vocabulary(difference.language).past_endings
    inflected = any(ours.text.endswith(past) != theirs.text.endswith(past) for ours, theirs in difference.shared)
    return inflected and "past" not in new.tenses | stored.tenses


def name(difference: Difference) -> str | None:
    if names := [term for term in difference.remainder if is_name(term)]:
        return f"only one of them names {quoted(names)}"
    for new, stored in difference.shared:
        if new.owner and stored.owner and new.owner != stored.owner:
            return f"{quoted([new])} belongs to someone else"
    return None


def is_name(term: Term) -> bool:
    return term.kind == "name" or (term.kind == "word" and term.zipf < RAREST_ORDINARY and not term.is_listed)


def question_kind(difference: Difference) -> str | None:
    new, stored = difference.new, difference.stored
    if not (_asks_alike(new.asks, stored.asks) and _modes_alike(new, stored) and _modes_alike(stored, new)):
        return f"it asks {_kind(new)}, not {_kind(stored)}"
    return None


def _asks_alike(new: frozenset[str], stored: frozenset[str]) -> bool:
    if not (new and stored):
        return new | stored <= VAGUE_ASKS | {"how"}  # which is what a bare statement usually asks
    if new | stored <= VAGUE_ASKS:
        return new == stored
    # "How do I see who called?" is "Can I see who called?"
    return (new - VAGUE_ASKS - {"how"} or new - VAGUE_ASKS) == (stored - VAGUE_ASKS - {"how"} or stored - VAGUE_ASKS)


def _modes_alike(first: Wording, second: Wording) -> bool:
    if "can" in second.modes - first.modes and "must" in first.modes - second.modes:
        return False
    asks_advice = first.modes == {"should"} and first.asks <= {"whether"}
    return not (asks_advice and (second.modes == {"can"} or "how" in second.asks))


def _kind(wording: Wording) -> str:
    return (
        '"' + " ".join([*sorted(wording.asks), *sorted(wording.modes)]) + '"'
        if wording.asks or wording.modes
        else "nothing"
    )


def instruction(difference: Difference) -> str | None:
    if difference.stored.instructions - difference.new.instructions:
        return "the stored question gives instructions that this one does not"
    return None


def condition(difference: Difference) -> str | None:
    """Words on one side with too few on the other to be their paraphrase."""
    added, dropped = difference.replacements()
    for extra, counterpart in ((difference.added, dropped), (difference.dropped, added)):
        if len(extra) > len(counterpart) + any(term.kind != "light" for term in counterpart):
            return f"only one of them says {quoted(extra)}"
    families = [[term for term in light if term.is_listed] for light in difference.light]
    if all(families):
        return f"{quoted(families[0])} is not {quoted(families[1])}"
    links = [{term.link for term in side.terms} - {""} for side in (difference.new, difference.stored)]
    return '"and" is not "or"' if _exclusive(*links) else None


def _exclusive(first: Collection[str], second: Collection[str]) -> bool:
    return bool(first and second) and set(first).isdisjoint(second)


def _of_kind(difference: Difference, kind: str) -> str | None:
    terms = [term for term in difference.remainder if term.kind == kind]
    return f"they differ in {quoted(terms)}" if terms else None


Rule = Callable[[Difference], str | None]

# No history of agreeing answers waives these.
FIRM: tuple[Rule, ...] = (language, negation, number, opposite, direction)
WAIVABLE: tuple[Rule, ...] = (unit, symbol, time, question_kind, instruction, name, condition, order)


def first_veto(difference: Difference, rules: Iterable[Rule]) -> Veto | None:
    for rule in rules:
        if words := rule(difference):
            return Veto("veto_direction" if rule is order else f"veto_{rule.__name__}", words)
    return None
