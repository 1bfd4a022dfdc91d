"""A payload's fingerprint: its JSON by content, and everything else as written."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from semcached.policy.payload import has_code, split_instruction
from semcached.policy.phrasebook import fold, pattern

# Past either limit, the rest of a prompt counts as written.
MOST_FALSE_STARTS = 16  # each costs a pass over the prompt
MOST_VALUES = 5000
LONGEST_INSTRUCTION = 500  # characters

_JSON_START = re.compile(r'\{\s*+"|\[(?:\s*+[\[{"]|(?<![^\n]\[))')
_PATH_STEP = re.compile(r"""[^.\[\]'"]+""")
_WRAPPING = re.compile(r"```(?:json)?\s*+(\{\})\s*+```|</?\w+>", re.IGNORECASE)  # a fence around JSON, or a bare tag
_IN_EXPRESSION = re.compile(r"\{\}(?:(?<=[=(']\{\})|(?<=[=(] \{\})|[.\[]\w)")


class Parts(NamedTuple):
    """A prompt as JSON values and the prose before, between and after them."""

    prose: list[str]
    values: list[Any]


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise KeyError("readers disagree on which duplicate counts")
    return fields


# Numbers stay as spelt: a float would merge 1 with 1.0, and long numbers with their neighbours.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys,
    parse_int=msgspec.Raw,
    parse_float=msgspec.Raw,
    parse_constant=msgspec.Raw,
    strict=False,
)


def split_json(prompt: str) -> Parts:
    """Finds no JSON where its spelling may matter: in code, with duplicate keys, or too deep to parse."""
    parts, position, taken, false_starts = Parts([], []), 0, 0, 0
    while start := _JSON_START.search(prompt, position):
        if false_starts == MOST_FALSE_STARTS or len(parts.values) == MOST_VALUES:
            break
        try:
            value, position = _DECODER.raw_decode(prompt, start.start())
        except json.JSONDecodeError as error:
            position, false_starts = max(error.pos, start.start() + 1), false_starts + 1
        except (KeyError, RecursionError):
            return Parts([prompt], [])
        else:
            parts.prose.append(prompt[taken : start.start()])
            parts.values.append(value)
            taken = position
    parts.prose.append(prompt[taken:])
    return Parts([prompt], []) if parts.values and _spelling_matters(parts.prose) else parts


def fingerprint(prompt: str, volatile_fields: Sequence[str] = ()) -> str:
    return digest(split_json(prompt), volatile_fields) or _hash(_as_written(prompt))


def digest(parts: Parts, volatile_fields: Sequence[str]) -> str | None:
    """None without JSON that can be written out again. Volatile fields are removed from `parts`."""
    if not parts.values:
        return None
    try:
        for value in parts.values:
            _drop_volatile(value, volatile_fields)
        return _hash(msgspec.json.encode([[text.strip() for text in parts.prose], parts.values], order="sorted"))
    except (UnicodeError, RecursionError):
        return None


def path_steps(path: str) -> list[str]:
    """`$.turns[0].text`, `turns.0.text` and `/turns/0/text` are one path."""
    return path[1:].split("/") if path.startswith("/") else _PATH_STEP.findall(path.removeprefix("$"))


def _spelling_matters(prose: list[str]) -> bool:
    around = _WRAPPING.sub(r"\1", "{}".join(prose))
    if around.strip() == "{}":
        return False
    asked = fold(f"{around[:LONGEST_INSTRUCTION]}\n{around[-LONGEST_INSTRUCTION:]}")
    return bool(
        _IN_EXPRESSION.search(around) or has_code(around.replace("{}", "…")) or pattern("about_layout").search(asked)
    )


def _drop_volatile(value: Any, fields: Sequence[str]) -> None:
    names = {field for field in fields if path_steps(field) == [field]}
    if names:
        _drop_names(value, names)
    for path in set(fields) - names:
        _drop_path(value, path_steps(path))


def _drop_names(value: Any, names: set[str]) -> None:
    if isinstance(value, dict):
        for name in names:
            value.pop(name, None)
    for child in _children(value):
        _drop_names(child, names)


def _drop_path(value: Any, steps: list[str]) -> None:
    if len(steps) == 1 and isinstance(value, dict):
        value.pop(steps[0], None)
    elif len(steps) > 1:
        for child in _children(value) if steps[0] == "*" else [child_at(value, steps[0])]:
            _drop_path(child, steps[1:])


def _children(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []


def child_at(value: Any, step: str) -> Any:
    """A field or an element, or None."""
    try:
        return value[int(step) if isinstance(value, list) else step]
    except (LookupError, TypeError, ValueError):
        return None


def _as_written(prompt: str) -> bytes:
    instruction, material = split_instruction(prompt.strip())
    if not instruction and "\n" in material:  # the first line's indentation counts against the others'
        material = prompt.rstrip().lstrip("\r\n")
    return f"{instruction}\0{material}".encode(errors="surrogatepass")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
