"""Finds the question inside a template."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from semcached.policy.fingerprint import child_at, digest, fingerprint, path_steps, split_json

_OPENS_WITH_ANYTHING = re.compile(r"(?:\(\?[a-z]+\))?(?:\((?:\?P<\w+>|\?:)?)?(\.|\[\\s\\S\])[*+]")


class Filled(NamedTuple):
    question: str
    rest: str  # the fingerprint of what surrounds it, or "" if nothing does


def by_path(prompt: str, path: str, volatile_fields: Sequence[str]) -> Filled | None:
    parts, steps = split_json(prompt), path_steps(path)
    for value in parts.values if steps else ():
        holder: Any = value
        for step in steps[:-1]:
            holder = child_at(holder, step)
        question = child_at(holder, steps[-1])
        if isinstance(question, str) and question.strip():
            holder[int(steps[-1]) if isinstance(holder, list) else steps[-1]] = ""
            rest = digest(parts, volatile_fields)
            return Filled(question, rest) if rest and _is_text(question) else None
    return None


def by_pattern(prompt: str, pattern: str, volatile_fields: Sequence[str]) -> Filled | None:
    """The last match counts, since examples and retrieved text come before the question."""
    compiled = _compile(pattern)
    group = compiled.groupindex.get("question", 1)
    spans = [match.span(group) for match in compiled.finditer(prompt) if (match[group] or "").strip()]
    if not spans:
        return None
    start, end = spans[-1]
    around = prompt[:start], prompt[end:]
    rest = "".join(fingerprint(side, volatile_fields) for side in around) if any(map(str.strip, around)) else ""
    return Filled(prompt[start:end], rest)


@lru_cache(maxsize=256)
def _compile(pattern: str) -> re.Pattern[str]:
    """A pattern that opens with `.*` is tried only where a line or the prompt starts, or it would be quadratic."""
    compiled, opening = re.compile(pattern), _OPENS_WITH_ANYTHING.match(pattern)
    if not opening:
        return compiled
    anchor = r"(?<![^\n])" if opening[1] == "." and not compiled.flags & re.DOTALL else r"\A"
    return re.compile(anchor + re.sub(r"^\(\?[a-z]+\)", "", pattern), compiled.flags)


def _is_text(question: str) -> bool:
    """A JSON escape can spell half of a surrogate pair, which nothing downstream can store."""
    return not re.search("[\ud800-\udfff]", question)
