"""A LangChain cache. Needs the `langchain` extra."""

import hashlib
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from langchain_core.caches import BaseCache
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation
from msgspec import Struct

from semcached.client import Client, Generated, wire
from semcached.errors import SemcachedError
from semcached.proxy.formats.chat import UncacheableError, read_turn
from semcached.records import DEFAULT, Context, LookupReply, chat_binding

SOURCE = "langchain"  # marks what `clear` removes
MOST_AWAITED = 1000  # misses whose answers have not come; a failed generation never reports back
GOOD_ENDINGS = frozenset({"stop", "end_turn", "stop_sequence", "complete", "completed", "eos", "eos_token", "none"})
ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}
PROSE_BLOCKS = frozenset({"text", "thinking", "reasoning"})
REASONING_FIELDS = frozenset({"reasoning", "reasoning_content"})
PASSED_OVER = (SemcachedError, UncacheableError, msgspec.ValidationError)
ENDING_FIELDS = ("finish_reason", "stop_reason", "done_reason", "stopReason", "status")


class _Message(Struct):
    """As LangChain serialises it. Its own loader builds whatever objects the text names, so it is not used."""

    lc: int
    kwargs: dict[str, Any]


class _Miss(NamedTuple):
    reply: LookupReply
    at: float


class SemcachedCache(BaseCache):
    """Caches the opening turn of a chat, or a plain prompt. If the daemon is down or slow, the model answers."""

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        profile: str = DEFAULT,
        kb_version: str | None = None,
        context: Context | None = None,
        ttl: float | None = None,
        warmed: bool | str = False,
        timeout: float = 2.0,
    ) -> None:
        """`context` is whatever else changes the answers, such as a tenant; the model and system prompt always count.

        `warmed` also serves what `semcached warm` stored: give the name that followed `--model`, or True if none did.
        """
        self.client = Client(socket, timeout=timeout)
        self._scope = {"profile": profile, "kb_version": kb_version}
        self._context, self._ttl, self._warmed = context, ttl, warmed
        self._misses: dict[bytes, _Miss] = {}
        self._lock = threading.Lock()  # guards `_misses`

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        with suppress(*PASSED_OVER):
            fields, system = self._question(prompt, llm_string)
            return self._note(prompt, llm_string, self._find_warmed(fields, system) or self.client.lookup(**fields))
        return None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        with suppress(*PASSED_OVER):
            if fields := self._to_store(prompt, llm_string, return_val):
                self.client.store(**fields)

    def clear(self, **kwargs: Any) -> None:
        """Removes what LangChain stored in this profile. Raises if it cannot, as old answers would stay."""
        self.client.flush(**self._scope, source=SOURCE)

    def _question(self, prompt: str, llm_string: str) -> tuple[dict[str, Any], str]:
        """The lookup's fields and the system prompt. Raises UncacheableError unless one user's text opens the chat."""
        question, outline, system = prompt, None, ""
        if messages := _messages(prompt):
            spoken = [
                message | {"role": ROLES.get(message.get("type", ""), message.get("role"))} for message in messages
            ]
            turn = read_turn(spoken)
            question, outline, system = turn.question, turn.outline, turn.system
        context = {"langchain": llm_string, "messages": outline, "application": self._context}
        return {"question": question, "context": context, **self._scope}, system

    def _find_warmed(self, fields: dict[str, Any], system: str) -> LookupReply | None:
        """Probes first, so that one request is never counted as two lookups."""
        if not self._warmed or (self._warmed is True and system):
            return None
        fields = fields | {"context": None if self._warmed is True else chat_binding(self._warmed, system)}
        found = self.client.lookup(**fields, probe=True)
        if found.hit and (found.reviewed or fields["context"]):
            found = self.client.lookup(**fields)
            return found if found.hit else None
        return None

    def _note(self, prompt: str, llm_string: str, reply: LookupReply) -> list[Generation] | None:
        if reply.answer is None:
            with self._lock:
                # The earliest reply is kept: an answer begun before a flush must not pass for one begun after it.
                key = _digest(prompt, llm_string)
                self._misses[key] = _Miss(self._misses[key].reply if key in self._misses else reply, time.monotonic())
                if len(self._misses) > MOST_AWAITED:
                    del self._misses[next(iter(self._misses))]
            return None
        about = {"semcached": {name: getattr(reply, name) for name in ("status", "request_id", "similarity", "age")}}
        if _messages(prompt) is None:
            return [Generation(text=reply.answer, generation_info=about)]
        return [ChatGeneration(message=AIMessage(reply.answer, response_metadata=about), generation_info=about)]

    def _to_store(self, prompt: str, llm_string: str, generations: Sequence[Generation]) -> dict[str, Any] | None:
        with self._lock:
            miss = self._misses.pop(_digest(prompt, llm_string), None)
        made = _whole_answer(generations)
        if made is None or (miss and miss.reply.status == "bypass"):
            return None
        fields = self._question(prompt, llm_string)[0] | {"answer": made.text, "ttl": self._ttl, "sources": [SOURCE]}
        return wire.store_fields(fields, made, miss.reply, time.monotonic() - miss.at) if miss else fields


def _digest(prompt: str, llm_string: str) -> bytes:
    return hashlib.sha256(f"{llm_string}\0{prompt}".encode(errors="replace")).digest()


def _messages(prompt: str) -> list[dict[str, Any]] | None:
    """None for a completion model's plain prompt."""
    try:
        return [message.kwargs for message in msgspec.json.decode(prompt, type=list[_Message])] or None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _whole_answer(generations: Sequence[Generation]) -> Generated | None:
    """None unless there is one answer, it ended well, and its text is all there is to it."""
    if len(generations) != 1:
        return None
    only, tokens = generations[0], 0
    details = dict(only.generation_info or {})
    if isinstance(only, ChatGeneration):
        message = only.message
        if not isinstance(message, AIMessage) or message.tool_calls or message.invalid_tool_calls:
            return None
        blocks = [] if isinstance(message.content, str) else message.content
        if any(isinstance(block, dict) and block.get("type") not in PROSE_BLOCKS for block in blocks):
            return None
        if any(value for name, value in message.additional_kwargs.items() if name not in REASONING_FIELDS):
            return None
        details |= message.response_metadata
        tokens = message.usage_metadata["output_tokens"] if message.usage_metadata else 0
    ended_well = all(str(details.get(name) or None).lower() in GOOD_ENDINGS for name in ENDING_FIELDS)
    text = "".join(only.text)  # a subclass of str, which msgspec refuses
    return Generated(text, tokens=tokens) if ended_well and not details.get("logprobs") else None
