"""What every wire format provides, and the framing that they share."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

import msgspec
from msgspec import Struct

from semcached.proxy.formats.chat import Chat, Json, UncacheableError
from semcached.records import LONGEST_ANSWER, LONGEST_BODY

UNDECODABLE = (msgspec.MsgspecError, ValueError, RecursionError)
TEXT = "text"  # the answer's name among a transcript's strands
_PIECE = 2048  # characters a replayed event: clients limit the length of a line


class Completion(Struct):
    """A generation that ended well. `extra` is what its format needs to replay it; warmed entries have none."""

    text: str
    tokens: int = 0
    extra: Json = {}


class Stamp(Struct):
    """What makes a replay new."""

    nonce: str
    now: float


class Transcript(ABC):
    """Follows a reply's bytes, to learn how it ended and what it said."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.reply_id: str | None = None
        self.ended = False  # the format's terminator came
        self._awaits_end = False  # a stream in this format began, and has said neither why it stops nor an error
        self._spoiled = False
        self._pending = bytearray()
        self._strands: defaultdict[str, list[str]] = defaultdict(list)
        self._room = 2 * LONGEST_ANSWER  # characters, for the answer and the reasoning

    @property
    def cut_short(self) -> bool:
        return self._awaits_end and not self.ended

    def feed(self, data: bytes) -> bytes:
        """Returns what is ready to relay: whole lines of a stream, so that an error event can follow any of them."""
        self._pending += data
        if len(self._pending) > LONGEST_BODY:
            self._spoiled = True
            return self._take(len(self._pending))
        return self._take(self._pending.rfind(b"\n", -len(data)) + 1) if self.chat.stream else b""

    def close(self) -> bytes:
        """Returns what was still held back."""
        return self._take(len(self._pending))

    def completion(self) -> Completion | None:
        """None unless the reply ended well and can be replayed in full."""
        if self._spoiled or not self.ended or not self._strand(TEXT).strip():
            return None
        return self._complete(self._strand(TEXT))

    def _take(self, length: int) -> bytes:
        ready = bytes(self._pending[:length])
        del self._pending[:length]
        for part in ready.split(b"\n") if self.chat.stream else [ready]:
            if part := part.strip():
                try:
                    (self._read_line if self.chat.stream else self._read_whole)(part)
                except UNDECODABLE:
                    self._spoiled = True
        return ready

    def _add(self, strand: str, text: str | None) -> None:
        self._room -= len(text or "")
        if self._room < 0:
            self._spoiled = True
        elif text:
            self._strands[strand].append(text)

    def _strand(self, name: str) -> str:
        return "".join(self._strands.get(name, ()))

    def _note_error(self) -> None:
        self._spoiled, self._awaits_end = True, False

    def _read_line(self, line: bytes) -> None:
        """Reads a line of server-sent events."""
        field, _, value = line.partition(b":")
        if field == b"data":
            self._read_event(value.strip())
        elif field == b"error" or (field == b"event" and value.strip() == b"error"):
            self._note_error()
        elif field not in (b"", b"event", b"id", b"retry"):
            self._spoiled = True

    def _read_whole(self, body: bytes) -> None:
        self._read_event(body)
        self.ended = True

    @abstractmethod
    def _read_event(self, data: bytes) -> None: ...

    @abstractmethod
    def _complete(self, text: str) -> Completion | None: ...


class Format(ABC):
    stream_type: ClassVar[str] = "text/event-stream"
    streams_by_default: ClassVar[bool] = False
    id_prefix: ClassVar[str] = ""
    invalid_request: ClassVar[Json] = {}  # one that a server refuses with status 400, loading no model
    transcript: type[Transcript]

    def read(self, body: bytes) -> Chat:
        """Never raises: what cannot be read is for the upstream to judge."""
        fields: Json = {}
        try:
            if len(body) > LONGEST_BODY:
                raise UncacheableError("unreadable")
            fields = msgspec.json.decode(body, type=Json)
            msgspec.convert(fields.get("stream"), bool | None)
            return self._read(dict(fields), self._streams(fields))
        except (UncacheableError, *UNDECODABLE) as error:
            code = error.code if isinstance(error, UncacheableError) else "unreadable"
            model = fields.get("model")
            return Chat(stream=self._streams(fields), bypass=code, model=model if isinstance(model, str) else "")

    def completion_of(self, body: bytes) -> Completion | None:
        """The answer in a whole reply, if it is fit to store."""
        transcript = self.transcript(Chat())
        transcript.feed(body)
        transcript.close()
        return transcript.completion()

    def replay(self, chat: Chat, completion: Completion, stamp: Stamp) -> bytes:
        """The reply's body, in the form that `chat` asks for."""
        if chat.stream:
            return b"".join(self._stream(chat, completion, stamp))
        return msgspec.json.encode(self._whole(chat, completion, stamp))

    def _streams(self, fields: Json) -> bool:
        return self.streams_by_default if fields.get("stream") is None else bool(fields["stream"])

    def ask(self, model: str, prompt: str, most_tokens: int) -> Json:
        """A request of the sidecar's own, for a whole reply."""
        messages = [{"role": "user", "content": prompt}]
        return {"model": model, "messages": messages, "max_tokens": most_tokens, "temperature": 0}

    @abstractmethod
    def error(self, status: int, code: str, message: str) -> Json: ...

    @abstractmethod
    def error_event(self, error: Json) -> bytes:
        """May follow any whole line of a stream."""

    @abstractmethod
    def _read(self, fields: Json, stream: bool) -> Chat: ...

    @abstractmethod
    def _whole(self, chat: Chat, completion: Completion, stamp: Stamp) -> Json: ...

    @abstractmethod
    def _stream(self, chat: Chat, completion: Completion, stamp: Stamp) -> Iterator[bytes]: ...


def pieces(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))


def data_event(data: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(data)
