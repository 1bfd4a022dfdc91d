"""OpenAI chat completions, as Ollama, llama.cpp and vLLM also speak them."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from semcached.proxy.formats.base import TEXT, Completion, Format, Stamp, Transcript, data_event, pieces
from semcached.proxy.formats.chat import Chat, Json, UncacheableError, chat_of, read_turn

_REASONING_FIELDS = ("reasoning_content", "reasoning")  # servers differ, and a replay keeps the name
_NOT_REPLAYABLE = ("tool_calls", "function_call", "refusal", "audio", "annotations", "images")


class _Choice(Struct):
    index: int = 0
    delta: Json | None = None
    message: Json | None = None
    finish_reason: str | None = None


class _Timings(Struct):
    cache_n: int = 0
    prompt_n: int = 0
    predicted_n: int = 0


class _Event(Struct):
    """A chunk, or a whole reply."""

    id: str | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    choices: list[_Choice] | None = None
    usage: Json | None = None
    timings: _Timings | None = None  # llama.cpp's, sent even when usage is not
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode


class _Transcript(Transcript):
    def __init__(self, chat: Chat) -> None:
        super().__init__(chat)
        self._finish_reason: str | None = None
        self._labels: Json = {}
        self._usage: Json | None = None

    def _read_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.ended = True
            return
        event = _decode_event(data)
        if event.error:
            self._note_error()
            return
        self.reply_id = self.reply_id or event.id
        self._labels |= {name: value for name in ("model", "system_fingerprint") if (value := getattr(event, name))}
        if event.usage:
            self._usage = event.usage
        elif event.timings and not self._usage:
            self._usage = _usage(event.timings.cache_n + event.timings.prompt_n, event.timings.predicted_n)
        for choice in event.choices or ():
            self._read_choice(choice)

    def _read_choice(self, choice: _Choice) -> None:
        said = choice.delta or choice.message or {}
        self._spoiled |= choice.index != 0 or any(said.get(name) for name in _NOT_REPLAYABLE)
        self._spoiled |= choice.finish_reason not in (None, "", "stop")
        self._finish_reason = choice.finish_reason or self._finish_reason
        self._awaits_end = self.chat.stream and not self._finish_reason
        self._add(TEXT, msgspec.convert(said.get("content") or "", str))
        for name in _REASONING_FIELDS:
            self._add(name, msgspec.convert(said.get(name) or "", str))

    def _complete(self, text: str) -> Completion | None:
        if self._finish_reason != "stop":
            return None
        reasoning = {name: self._strand(name) for name in _REASONING_FIELDS if name in self._strands}
        # A stream says its usage only when asked to; servers send about one token a chunk.
        usage = self._usage or _usage(0, sum(map(len, self._strands.values())) if self.chat.stream else 0)
        tokens = usage.get("completion_tokens")
        extra = {"labels": self._labels, "reasoning": reasoning, "usage": usage}
        return Completion(text, tokens if isinstance(tokens, int) else 0, extra)


class OpenAIChat(Format):
    id_prefix = "chatcmpl-"
    transcript = _Transcript

    def error(self, status: int, code: str, message: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def error_event(self, error: Json) -> bytes:
        return b"\n" + data_event(error)

    def _read(self, fields: Json, stream: bool) -> Chat:
        turn = read_turn(fields.pop("messages", None))
        if fields.get("web_search_options") is not None:
            raise UncacheableError("used_tools")
        if fields.get("audio") or fields.get("modalities") not in (None, ["text"]):
            raise UncacheableError("non_text")
        if fields.get("n") not in (None, 1):
            raise UncacheableError("not_replayable")
        options = msgspec.convert(fields.get("stream_options") or {}, Json)
        return chat_of(turn, fields, stream=stream, form=stream and bool(options.get("include_usage")))

    def _whole(self, chat: Chat, completion: Completion, stamp: Stamp) -> Json:
        message = {"role": "assistant", "content": completion.text, **completion.extra.get("reasoning", {})}
        return self._envelope("chat.completion", chat, completion, stamp) | {
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}],
            "usage": _usage_of(completion),
        }

    def _stream(self, chat: Chat, completion: Completion, stamp: Stamp) -> Iterator[bytes]:
        envelope = self._envelope("chat.completion.chunk", chat, completion, stamp)

        def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
            return data_event(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

        yield chunk({"role": "assistant", "content": ""})
        for name, text in (completion.extra.get("reasoning", {}) | {"content": completion.text}).items():
            yield from (chunk({name: piece}) for piece in pieces(text))
        yield chunk({}, "stop")
        if chat.form == (True, True):  # streamed, with `include_usage`
            yield data_event(envelope | {"choices": [], "usage": _usage_of(completion)})
        yield b"data: [DONE]\n\n"

    def _envelope(self, kind: str, chat: Chat, completion: Completion, stamp: Stamp) -> Json:
        labels = {"model": chat.model, **completion.extra.get("labels", {})}
        return {"id": self.id_prefix + stamp.nonce, "object": kind, "created": int(stamp.now), **labels}


def _usage(prompt: int, completion: int) -> Json:
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _usage_of(completion: Completion) -> Json:
    return completion.extra.get("usage") or _usage(0, completion.tokens)
