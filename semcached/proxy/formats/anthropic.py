"""Anthropic messages."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, field

from semcached.proxy.formats.base import TEXT, Completion, Format, Stamp, Transcript, data_event, pieces
from semcached.proxy.formats.chat import Chat, Json, UncacheableError, chat_of, read_turn

_GOOD_ENDINGS = ("end_turn", "stop_sequence")
_ERROR_TYPES = {400: "invalid_request_error", 403: "permission_error", 413: "request_too_large", 504: "timeout_error"}
_MOST_BLOCKS = 1000


class _Part(Struct):
    """A content block, or a delta to one, or a delta to the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    citations: Any = None
    stop_reason: str | None = None
    stop_sequence: str | None = None


class _Event(Struct):
    """An event of a stream, or a whole message."""

    type: str = ""
    message: "_Event | None" = None
    index: int = 0
    content_block: _Part = field(default_factory=_Part)
    delta: _Part = field(default_factory=_Part)
    id: str | None = None
    model: str | None = None
    content: list[_Part] = []
    stop_reason: str | None = None
    stop_sequence: str | None = None
    usage: Json | None = None


_decode_event = msgspec.json.Decoder(_Event).decode


class _Transcript(Transcript):
    def __init__(self, chat: Chat) -> None:
        super().__init__(chat)
        self._blocks: dict[int, str] = {}  # the type at each index
        self._model: str | None = None
        self._ending = _Part()
        self._usage: Json = {}

    def _read_event(self, data: bytes) -> None:
        event = _decode_event(data)
        match event.type:
            case "message" | "message_start":
                self._read_message(event.message or event)
            case "content_block_start":
                self._read_block(event.index, event.content_block)
            case "content_block_delta":
                self._spoiled |= event.delta.type not in ("text_delta", "thinking_delta", "signature_delta")
                self._read_part(event.index, event.delta)
            case "message_delta":
                self._ending = event.delta
                self._usage |= {name: value for name, value in (event.usage or {}).items() if value is not None}
            case "message_stop":
                self.ended = True
            case "error":
                self._note_error()

    def _read_message(self, message: _Event) -> None:
        self._awaits_end = self.chat.stream
        self.reply_id, self._model, self._usage = message.id, message.model, message.usage or {}
        self._ending = _Part(stop_reason=message.stop_reason, stop_sequence=message.stop_sequence)
        for index, block in enumerate(message.content):
            self._read_block(index, block)

    def _read_block(self, index: int, block: _Part) -> None:
        if block.type not in ("text", "thinking", "redacted_thinking") or block.citations or index > _MOST_BLOCKS:
            self._spoiled = True
        else:
            self._blocks[index] = block.type
            self._read_part(index, block)

    def _read_part(self, index: int, part: _Part) -> None:
        self._add(TEXT, part.text)
        for name in ("thinking", "signature", "data"):
            self._add(f"{index} {name}", getattr(part, name))

    def _complete(self, text: str) -> Completion | None:
        if self._ending.stop_reason not in _GOOD_ENDINGS:
            return None
        fields = {"thinking": ("thinking", "signature"), "redacted_thinking": ("data",)}
        thoughts = [
            {"type": kind} | {name: self._strand(f"{index} {name}") for name in fields[kind]}
            for index, kind in self._blocks.items()
            if kind in fields
        ]
        ending = {"stop_reason": self._ending.stop_reason, "stop_sequence": self._ending.stop_sequence}
        tokens = self._usage.get("output_tokens")
        extra = {"model": self._model, "thoughts": thoughts, "ending": ending, "usage": self._usage}
        return Completion(text, tokens if isinstance(tokens, int) else 0, extra)


class AnthropicMessages(Format):
    id_prefix = "msg_"
    transcript = _Transcript

    def error(self, status: int, code: str, message: str) -> Json:
        return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}

    def error_event(self, error: Json) -> bytes:
        return b"\nevent: error\n" + data_event(error)

    def _read(self, fields: Json, stream: bool) -> Chat:
        turn = read_turn(fields.pop("messages", None), fields.pop("system", None))
        tools = msgspec.convert(fields.get("tools") or [], list[Json])
        if fields.get("mcp_servers") or any(tool.get("type") not in (None, "custom") for tool in tools):
            raise UncacheableError("used_tools")  # the server runs these itself
        metadata = msgspec.convert(fields.pop("metadata", None) or {}, Json)
        if others := {name: value for name, value in metadata.items() if name != "user_id"}:
            fields["metadata"] = others
        chat = chat_of(turn, fields, stream=stream)
        if "user_id" in metadata:
            chat.user["user_id"] = metadata["user_id"]
        return chat

    def _whole(self, chat: Chat, completion: Completion, stamp: Stamp) -> Json:
        extra = completion.extra
        return {
            "id": self.id_prefix + stamp.nonce,
            "type": "message",
            "role": "assistant",
            "model": extra.get("model") or chat.model,
            "content": [*extra.get("thoughts", ()), {"type": "text", "text": completion.text}],
            **(extra.get("ending") or {"stop_reason": "end_turn", "stop_sequence": None}),
            "usage": {"input_tokens": 0, "output_tokens": completion.tokens, **extra.get("usage", {})},
        }

    def _stream(self, chat: Chat, completion: Completion, stamp: Stamp) -> Iterator[bytes]:
        whole = self._whole(chat, completion, stamp)
        ending = {name: whole[name] for name in ("stop_reason", "stop_sequence")}
        opening: Json = whole | dict.fromkeys(ending) | {"content": [], "usage": whole["usage"] | {"output_tokens": 0}}
        yield _event("message_start", message=opening)
        for index, block in enumerate(whole["content"]):
            streamed = [name for name in ("text", "thinking", "signature") if name in block]
            yield _event("content_block_start", index=index, content_block=block | dict.fromkeys(streamed, ""))
            for name in streamed:
                # The SDK replaces a signature with each delta, where it appends text.
                for piece in [block[name]] if name == "signature" else pieces(block[name]):
                    yield _event("content_block_delta", index=index, delta={"type": f"{name}_delta", name: piece})
            yield _event("content_block_stop", index=index)
        yield _event("message_delta", delta=ending, usage={"output_tokens": whole["usage"]["output_tokens"]})
        yield _event("message_stop")


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %b\n%b" % (kind.encode(), data_event({"type": kind, **fields}))
