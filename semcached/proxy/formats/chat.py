"""A request for a generation, as the cache sees it in any format."""

from collections.abc import Hashable
from typing import Any, Literal

import msgspec
from msgspec import Struct

Json = dict[str, Any]
Bypass = Literal["unreadable", "no_question", "earlier_turns", "used_tools", "non_text", "not_replayable"]

_CANNOT_CHANGE_THE_ANSWER = ("stream", "stream_options", "keep_alive")
_NAMES_THE_USER = ("user", "safety_identifier", "prompt_cache_key")

# A warmed answer is prose written beforehand. It can stand in whatever the sampling, but not for a schema, a grammar
# or a tool. Servers keep adding fields: unknown numbers and switches are taken for sampling, and nothing else is.
_SHAPING_SWITCHES = frozenset({"raw", "echo", "continue_final_message", "return_tokens", "return_token_ids"})
_SAMPLING_FIELDS = frozenset(
    {
        *("model", "options", "stop", "stop_sequences", "logit_bias", "samplers", "dry_sequence_breakers"),
        *("think", "thinking", "reasoning", "reasoning_effort", "reasoning_format", "chat_template_kwargs"),
        *("metadata", "service_tier", "speed", "verbosity", "modalities", "tool_choice", "cache_control"),
        *("cache_salt", "prompt_cache_retention", "prompt_cache_options", "stop_token_ids"),
    }
)


class Chat(Struct, kw_only=True):
    stream: bool = False
    bypass: Bypass | None = None  # when set, only `stream` and `model` mean anything
    model: str = ""
    question: str = ""
    system: str = ""
    plain: bool = False  # asks for prose, so a warmed answer may serve
    user: Json = {}
    rest: Json = {}  # everything else that may change the answer
    form: Hashable = None  # equal for requests that can be sent the same bytes of one generation


class UncacheableError(Exception):
    def __init__(self, code: Bypass) -> None:
        self.code = code


class Turn(Struct):
    """The opening of a conversation."""

    question: str
    system: str
    outline: list[Any]  # the messages, less the question


def read_turn(messages: object, system: object = None) -> Turn:
    """Raises UncacheableError unless the messages are one user's text and any number of system prompts."""
    if not messages:
        raise UncacheableError("no_question")
    listed = msgspec.convert(messages, list[Json])
    if any(message.get("role") in ("tool", "function") or message.get("tool_calls") for message in listed):
        raise UncacheableError("used_tools")
    spoken = [message for message in listed if message.get("role") not in ("system", "developer")]
    if len(spoken) > 1:
        raise UncacheableError("earlier_turns")
    if not spoken or spoken[0].get("role") != "user":
        raise UncacheableError("no_question")
    systems = _texts(system) if system else []
    outline: list[Any] = [None if system is None else list(systems)]
    question = ""
    for message in listed:
        if message.get("images"):
            raise UncacheableError("non_text")
        texts = _texts(message.get("content"))
        if message is spoken[0]:
            question = "\n".join(texts)
            outline.append(message | {"content": len(texts)})
        else:
            systems += texts
            outline.append(message | {"content": texts})
    if not question.strip():
        raise UncacheableError("no_question")
    return Turn(question, "\n".join(systems), outline)


def chat_of(turn: Turn, fields: Json, *, stream: bool, form: Hashable = None) -> Chat:
    """`fields` are the request's, less those that `turn` was read from."""
    if fields.get("logprobs") or fields.get("top_logprobs") or fields.get("n_probs"):
        raise UncacheableError("not_replayable")
    rest = {name: value for name, value in fields.items() if name not in _CANNOT_CHANGE_THE_ANSWER}
    user = {name: rest.pop(name) for name in _NAMES_THE_USER if name in rest}
    return Chat(
        stream=stream,
        model=msgspec.convert(rest.get("model") or "", str),
        question=turn.question,
        system=turn.system,
        plain=all(_leaves_prose(name, value) for name, value in rest.items()),
        user=user,
        rest={"messages": turn.outline, "fields": {name: _keeping_order(value) for name, value in rest.items()}},
        form=(stream, form),
    )


def _texts(content: object) -> list[str]:
    if content is None or isinstance(content, str):
        return [content or ""]
    parts = msgspec.convert(content, list[Json])
    if any(part.get("type") != "text" or part.keys() - {"type", "text", "cache_control"} for part in parts):
        raise UncacheableError("non_text")
    return [msgspec.convert(part.get("text"), str) for part in parts]


def _leaves_prose(name: str, value: object) -> bool:
    if not value or name in _SAMPLING_FIELDS or value == {"type": "text"}:
        return True
    if isinstance(value, dict):
        return value.keys() == {"effort"}  # Anthropic's `output_config`, without a format
    return isinstance(value, int | float) and name not in _SHAPING_SWITCHES


def _keeping_order(value: object) -> str:
    """A model fills a schema in the order of its keys, so only flat tables of options may be sorted."""
    flat = isinstance(value, dict) and not any(isinstance(inner, dict) for inner in value.values())
    return msgspec.json.encode(dict(sorted(value.items())) if isinstance(value, dict) and flat else value).decode()
