"""Reads a prompt: what to hash, what to embed, and whether it may be matched by meaning."""

import hashlib
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple


class Reading(NamedTuple):
    text: str
    key: str
    payload: bool
    rest: str


def read(
    prompt: str,
    *,
    volatile_fields: Sequence[str] = (),
    question_path: str | None = None,
    question_pattern: str | None = None,
) -> Reading:
    if "{" in prompt or "```" in prompt:
        return Reading(prompt, hashlib.sha256(prompt.encode()).hexdigest(), True, "")
    text = " ".join(unicodedata.normalize("NFC", prompt).split())
    return Reading(text, text.lower().rstrip("?!. ") or text, False, "")
