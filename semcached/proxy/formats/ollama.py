"""Ollama's own `/api/chat` and `/api/generate`."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, ClassVar

import msgspec
from msgspec import Struct, field

from semcached.proxy.formats.base import TEXT, Completion, Format, Stamp, Transcript, pieces
from semcached.proxy.formats.chat import Chat, Json, UncacheableError, chat_of, read_turn

_THINKING = "thinking"


class _Message(Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: Any = None
    images: Any = None


class _Event(Struct):
    """A line of a stream, or a whole reply, of either route."""

    done: bool | None = None
    done_reason: str | None = None
    message: _Message = field(default_factory=_Message)
    response: str | None = None
    thinking: str | None = None
    tool_calls: Any = None
    image: Any = None
    context: list[int] | None = None
    eval_count: int | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode


class _Transcript(Transcript):
    def __init__(self, chat: Chat) -> None:
        super().__init__(chat)
        self._last = _Event()
        self._usage: Json = {}

    def _read_line(self, line: bytes) -> None:
        self._read_event(line)

    def _read_event(self, data: bytes) -> None:
        self._last = event = _decode_event(data)
        if event.error or event.done is None:
            self._note_error()
            return
        self._spoiled |= bool(event.message.tool_calls or event.message.images or event.tool_calls or event.image)
        self._add(TEXT, event.message.content or event.response)
        self._add(_THINKING, event.message.thinking or event.thinking)
        self._awaits_end, self.ended = self.chat.stream, event.done
        if event.done:
            figures = msgspec.json.decode(data, type=Json)
            self._usage = {name: value for name, value in figures.items() if name.endswith(("_count", "_duration"))}

    def _complete(self, text: str) -> Completion | None:
        if not self._last.done or self._last.done_reason != "stop":
            return None
        extra: Json = {_THINKING: self._strand(_THINKING), "usage": self._usage}
        if self._last.context:
            extra |= {"context": self._last.context, "prompt": _digest(self.chat.question)}
        return Completion(text, self._last.eval_count or 0, extra)


class _Ollama(Format):
    stream_type = "application/x-ndjson"
    streams_by_default = True
    transcript = _Transcript

    def error(self, status: int, code: str, message: str) -> Json:
        return {"error": message}

    def error_event(self, error: Json) -> bytes:
        return _line(error)

    def ask(self, model: str, prompt: str, most_tokens: int) -> Json:
        options = {"num_predict": most_tokens, "temperature": 0}
        return {"model": model, "stream": False, "think": False, "options": options} | self._asking(prompt)

    def _whole(self, chat: Chat, completion: Completion, stamp: Stamp) -> Json:
        said = self._saying(completion.text, completion.extra.get(_THINKING, ""))
        return _envelope(chat, stamp) | said | _ending(chat, completion)

    def _stream(self, chat: Chat, completion: Completion, stamp: Stamp) -> Iterator[bytes]:
        envelope = _envelope(chat, stamp)
        for piece in pieces(completion.extra.get(_THINKING, "")):
            yield _line(envelope | self._saying("", piece) | {"done": False})
        for piece in pieces(completion.text):
            yield _line(envelope | self._saying(piece, "") | {"done": False})
        yield _line(envelope | self._saying("", "") | _ending(chat, completion))

    @abstractmethod
    def _asking(self, prompt: str) -> Json: ...

    @abstractmethod
    def _saying(self, text: str, thinking: str) -> Json: ...


class OllamaChat(_Ollama):
    def _read(self, fields: Json, stream: bool) -> Chat:
        return chat_of(read_turn(fields.pop("messages", None)), fields, stream=stream)

    def _asking(self, prompt: str) -> Json:
        return {"messages": [{"role": "user", "content": prompt}]}

    def _saying(self, text: str, thinking: str) -> Json:
        return {"message": {"role": "assistant", "content": text} | ({_THINKING: thinking} if thinking else {})}


class OllamaGenerate(_Ollama):
    invalid_request: ClassVar[Json] = {"prompt": 0}  # an empty one gets 404

    def _read(self, fields: Json, stream: bool) -> Chat:
        if fields.get("context"):
            raise UncacheableError("earlier_turns")
        prompt = msgspec.convert(fields.pop("prompt", None) or "", str)
        message = {"role": "user", "content": prompt, "images": fields.pop("images", None) or None}
        turn = read_turn([message], fields.pop("system", None))
        if fields.get("raw") or fields.get("suffix") or fields.get("template"):
            turn.outline.append(prompt)  # text to be continued, not a question: every character counts
        return chat_of(turn, fields, stream=stream, form=prompt)  # the reply's `context` spells out the prompt

    def _asking(self, prompt: str) -> Json:
        return {"prompt": prompt}

    def _saying(self, text: str, thinking: str) -> Json:
        return {"response": text} | ({_THINKING: thinking} if thinking else {})


def _envelope(chat: Chat, stamp: Stamp) -> Json:
    return {"model": chat.model, "created_at": datetime.fromtimestamp(stamp.now, UTC)}


def _ending(chat: Chat, completion: Completion) -> Json:
    usage = completion.extra.get("usage") or {"prompt_eval_count": 0, "eval_count": completion.tokens}
    ending = {"done": True, "done_reason": "stop", **usage}
    # `context` is the first asker's prompt in tokens, so it goes only to someone who sent the very same one.
    if "context" in completion.extra and completion.extra.get("prompt") == _digest(chat.question):
        ending["context"] = completion.extra["context"]
    return ending


def _digest(prompt: str) -> str:
    return hashlib.sha256(prompt.encode()).hexdigest()


def _line(event: Json) -> bytes:
    return msgspec.json.encode(event) + b"\n"
