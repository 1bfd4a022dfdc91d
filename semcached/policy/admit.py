"""What must never be cached, told from the text alone."""

import re
from functools import lru_cache

from semcached.policy.identifiers import has_card_number, has_private_identifier, has_reference
from semcached.policy.normal import is_blank
from semcached.policy.payload import asked_part, task_instruction
from semcached.policy.phrasebook import fold, pattern, words
from semcached.policy.read import Reading

# A model declines or hedges as it opens or closes, so only this many characters at each end are read.
OPENING, CLOSING = 600, 300
SHORTEST_CUT_SENTENCE = 5  # words; "the" alone may well be the answer

_DIGITS = re.compile(r"\d+")
_REASONING = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?(?:</\1>|(\Z))", re.DOTALL)
_CITED = re.compile(r'`[^`\n]*`|"[^"\n]*"|“[^“”\n]*”|«[^«»\n]*»|^>.*', re.MULTILINE)
_EMPTY_ITEM = re.compile(r"\n *(?:[-*•]|#+|\d\d?[.)])\Z")
_OPEN_JSON = re.compile(r'\{\s*"|\[\s*[{"]')


def question_bypass(reading: Reading) -> str | None:
    """Why this question must go past the cache: "identifier", "personal" or "time_sensitive". None if it need not."""
    if has_private_identifier(reading.text):
        return "identifier"
    asked = asked_part(reading.text) if reading.payload else reading.text
    if _DIGITS.search(asked) and has_reference(asked, labelled_only=reading.payload):
        return "identifier"
    return _first_match(pattern("how_to").sub("…", fold(asked)), "personal", "time_sensitive")


_recent_bypass = lru_cache(maxsize=256)(question_bypass)


def remembered_bypass(reading: Reading) -> str | None:
    """`question_bypass`, which a store need not work out again after its lookup. Payloads are too large to keep."""
    return question_bypass(reading) if reading.payload else _recent_bypass(reading)


def answer_refusal(question: str, answer: str) -> str | None:
    """Why this answer must not be stored: "empty_answer", "cut_short", "refusal", "unsure" or "case_specific"."""
    if reasoning := _REASONING.match(answer):
        if reasoning[2] is not None:
            return "cut_short"
        answer = answer[reasoning.end() :]
    answer = answer.strip()
    if is_blank(answer) or answer in ("...", "…"):
        return "empty_answer"
    ends = answer if len(answer) <= OPENING + CLOSING else f"{answer[:OPENING]}\n…{answer[-CLOSING:]}"
    own_words = fold(_CITED.sub(" … ", "\n".join(ends.split("```")[::2])))
    code = _first_match(own_words, "refusal", "unsure", "case_specific")
    if code and (code == "refusal" or not _only_reworks(question, ends)):
        return code
    if has_card_number(ends) and "test" not in own_words:  # documentation lists cards for testing
        return "case_specific"
    return "cut_short" if _is_cut_short(answer) else None


def _first_match(folded: str, *codes: str) -> str | None:
    return next((code for code in codes if pattern(code).search(folded)), None)


def _only_reworks(question: str, answer: str) -> bool:
    """The translation of "I don't know" is not unsure. A figure that the question lacks came from somewhere else."""
    return task_instruction(question) is not None and set(_DIGITS.findall(answer)) <= set(_DIGITS.findall(question))


def _is_cut_short(answer: str) -> bool:
    if answer.count("```") % 2 and re.search(r"^ *```", answer, re.MULTILINE):
        return True
    if _OPEN_JSON.match(answer) and answer.count("{") + answer.count("[") > answer.count("}") + answer.count("]"):
        return not answer.endswith(("}", "]"))
    last = answer[-200:].rstrip(".…") if answer.endswith(("...", "…")) else answer[-200:]
    terms = last.split()
    if len(terms) < SHORTEST_CUT_SENTENCE:
        return False
    hangs = last.endswith((",", ":", "(", "[")) and last[-2].isalnum()
    dangles = terms[-1] in words("dangling") and terms[-2][-1] not in "=+-*/^"
    return hangs or dangles or bool(_EMPTY_ITEM.search(last))
