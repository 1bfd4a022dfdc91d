"""Reads a prompt: what to hash, what to embed, and whether it may be matched by meaning."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from semcached.config import Settings
from semcached.policy.fingerprint import fingerprint
from semcached.policy.normal import UNITS, is_blank, normal_form, tidy
from semcached.policy.payload import LONGEST_MATCHED, TASK_VERBS, is_payload
from semcached.policy.phrasebook import words
from semcached.policy.template import Filled, by_path, by_pattern
from semcached.policy.wording.tokens import unaccented

# Most questions are Latin words with single spaces, none of which any rule cares about. They skip the rules.
_PLAIN = re.compile(
    r"""( [A-Za-zÀ-ÖØ-öø-ÿ] [a-zß-öø-ÿ']*+
          (?: (?: [,.?!]?[ ] | - )
              (?: [a-zß-öø-ÿ][a-zß-öø-ÿ']*+ | [A-Z][a-z]++(?:'[a-z]++)? | [A-Z]{3,}+ | I(?:'[a-z]++)? | [0-9]++ ) )*+ )
        (?: [ ]?\? | \. )?""",
    re.VERBOSE,
)
_NOTABLE = TASK_VERBS | UNITS | words("task_cues")
_TERM_BREAKS = str.maketrans(",.?!'-", "      ")


class Reading(NamedTuple):
    text: str  # the question, out of its template and tidied, in its own letter case; a payload as given
    key: str  # what the exact layer hashes, "" for a blank prompt; reading `text` gives it again
    payload: bool  # hits only on an equal key, never by meaning
    rest: str  # the fingerprint of the template around the question, which joins the context, or ""


def read(
    prompt: str,
    *,
    volatile_fields: Sequence[str] = (),
    question_path: str | None = None,
    question_pattern: str | None = None,
) -> Reading:
    """A prompt that fits neither the path nor the pattern is read whole."""
    if not (question_path or question_pattern):
        return _read_plain(prompt) or _read_whole(prompt, volatile_fields)

    def read_inside(text: str) -> Reading:
        question, rest = (
            (question_path and by_path(text, question_path, volatile_fields))
            or (question_pattern and by_pattern(text, question_pattern, volatile_fields))
            or Filled(text, "")
        )
        return read(question, volatile_fields=volatile_fields)._replace(rest=rest)

    reading = read_inside(prompt)
    # A question that itself fits the template leaves in doubt which of the two is asked.
    settled = reading.text == prompt or read_inside(reading.text).key == reading.key
    return reading if settled else read(prompt, volatile_fields=volatile_fields)._replace(text=prompt)


def read_under(settings: Settings, prompt: str) -> Reading:
    return read(
        prompt,
        volatile_fields=settings.volatile_fields,
        question_path=settings.question_path,
        question_pattern=settings.question_pattern,
    )


def _read_plain(prompt: str) -> Reading | None:
    """What `_read_whole` would give, sooner, or None."""
    if len(prompt) > LONGEST_MATCHED or not (plain := _PLAIN.fullmatch(prompt)):
        return None
    key = plain[1].lower()
    spaced = unaccented(plain[1]).translate(_TERM_BREAKS)
    terms = spaced.lower().split()
    ends_oddly = prompt.endswith(" ?") and terms[-1] in words("wants_object")
    notable = not (_NOTABLE.isdisjoint(terms) and words("capitalised").isdisjoint(spaced.split()))
    if ends_oddly or notable or (len(terms[0]) == 1 and prompt[0] not in "IOAEÉ"):
        return None
    return Reading(prompt, key, False, "")


def _read_whole(prompt: str, volatile_fields: Sequence[str]) -> Reading:
    if is_blank(prompt):
        return Reading("", "", False, "")
    if len(prompt.strip()) > LONGEST_MATCHED:
        return _as_payload(prompt, volatile_fields)
    text = tidy(prompt)
    if len(text) > LONGEST_MATCHED or is_payload(prompt.strip(), text):
        return _as_payload(prompt, volatile_fields)
    return Reading(text, normal_form(text), False, "")


def _as_payload(prompt: str, volatile_fields: Sequence[str]) -> Reading:
    # No normal form has a line break, so no question can be typed to collide with a payload.
    return Reading(prompt, "\n" + fingerprint(prompt, volatile_fields), True, "")
