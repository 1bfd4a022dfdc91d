"""Asks a model for answers: an OpenAI-compatible server, or a command."""

import asyncio
import os
import re
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from semcached.errors import InvalidError, UnavailableError
from semcached.jobs.files.plain import without_bullet
from semcached.proxy.formats import FORMATS
from semcached.records import LONGEST_BODY

if TYPE_CHECKING:
    import aiohttp

T = TypeVar("T")

CHAT_ROUTE = "/v1/chat/completions"
API_KEY_VARIABLE = "SEMCACHED_UPSTREAM_API_KEY"
LONGEST_VARIABLE = 100_000  # bytes; Linux refuses an environment string of 128 KiB
FAILURES_BEFORE_STOPPING = 8  # in a row: the model is down, and the other questions would fare no better
UNTRIED = "not tried, as the model kept failing"
REPHRASE = (
    "Write {count} other ways in which someone might ask the question below, in the same language. Keep its "
    "meaning, names and numbers exactly. Write one on each line, and nothing else.\n\n{question}"
)


class Model(NamedTuple):
    """Where answers come from."""

    upstream: str | None = None
    command: str | None = None
    name: str | None = None
    system: str = ""
    timeout: float = 300
    concurrency: int = 2
    variables: dict[str, str] = {}  # noqa: RUF012  # for the command's environment

    @property
    def available(self) -> bool:
        return bool(self.upstream or self.command)

    def within(self, profile: str, kb_version: str | None) -> "Model":
        return self._replace(variables={"SEMCACHED_PROFILE": profile, "SEMCACHED_KB_VERSION": kb_version or ""})


class Generation(NamedTuple):
    text: str
    tokens: int = 0
    latency_ms: float = 0


class GenerationError(Exception):
    """The model gave no answer."""


class UnfinishedError(GenerationError):
    """The model works, but this answer is not whole."""


class Generator:
    def __init__(self, model: Model, ask: Callable[[str, str], Awaitable[Generation]]) -> None:
        self._model, self._ask = model, ask
        self._failures = 0

    async def answer(self, question: str) -> Generation:
        return await self._timed(question, self._model.system)

    async def rephrase(self, question: str, count: int) -> list[str]:
        """Lines that are not shaped like the question, such as "Here are three ways:", are dropped."""
        written = await self._timed(REPHRASE.format(count=count, question=question), "")
        lines = (without_bullet(line).strip(' \t"“”*') for line in written.text.splitlines())
        asks = question.endswith(("?", "？"))
        fitting = (line for line in lines if line and not line.endswith(":") and (not asks or line[-1] in "?？"))
        return [line for line in dict.fromkeys(fitting) if line != question][:count]

    async def for_each(self, items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> list[T]:
        """Works on a few items at a time. Returns those left untried because the model kept failing."""
        waiting = iter(items)

        async def worker() -> None:
            while self._failures < FAILURES_BEFORE_STOPPING and (item := next(waiting, None)) is not None:
                await work(item)

        await asyncio.gather(*(worker() for _ in range(self._model.concurrency)))
        return list(waiting)

    async def _timed(self, prompt: str, system: str) -> Generation:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._model.timeout):
                made = await self._ask(prompt, system)
        except TimeoutError as error:
            self._failures += 1
            raise GenerationError(f"no answer within {self._model.timeout:g} s") from error
        except GenerationError as error:
            self._failures += not isinstance(error, UnfinishedError)
            raise
        self._failures = 0
        if not made.text.strip():
            raise UnfinishedError("the answer is empty")
        return Generation(made.text.strip(), made.tokens, (time.monotonic() - started) * 1000)


@asynccontextmanager
async def open_generator(model: Model) -> AsyncIterator[Generator]:
    if model.command:
        if re.search(r"""(^|\s)(["']?)\{(question)?\}\2(\s|$)""", model.command):
            raise InvalidError('--command has no placeholders: read standard input, or pass "$SEMCACHED_QUESTION"')
        yield Generator(model, _Command(model.command, model).ask)
        return
    import aiohttp

    headers = {"Cache-Control": "no-cache, no-store"}  # the upstream may itself be behind a cache
    if key := os.environ.get(API_KEY_VARIABLE):
        headers["Authorization"] = f"Bearer {key.strip()}"
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(), connector=connector) as session:
        yield Generator(model, _Server(session, model).ask)


class _Command:
    """The question never enters the command line, so the shell cannot take any of it for code."""

    def __init__(self, command: str, model: Model) -> None:
        self._command = command
        self._variables = os.environ | model.variables | {"SEMCACHED_CHAT_MODEL": model.name or ""}

    async def ask(self, prompt: str, system: str) -> Generation:
        given = {"SEMCACHED_QUESTION": prompt, "SEMCACHED_SYSTEM": system}
        if any(len(value.encode()) > LONGEST_VARIABLE or "\0" in value for value in given.values()):
            raise UnfinishedError(f"a command takes text of at most {LONGEST_VARIABLE:,} bytes, with no NUL")
        variables = {os.fsencode(name): os.fsencode(value) for name, value in self._variables.items()}
        variables |= {name.encode(): value.encode() for name, value in given.items()}  # UTF-8 in any locale
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_shell(
            self._command, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, process_group=0
        )
        assert process.stdin and process.stdout and process.stderr
        try:
            process.stdin.write(f"{prompt}\n".encode())
            process.stdin.close()
            output, complaint = await asyncio.gather(_read_all(process.stdout), _read_all(process.stderr))
            status = await process.wait()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()
            raise
        if status:
            last_words = complaint.decode(errors="replace").strip().rpartition("\n")[2][:200]
            raise GenerationError(f"the command ended with status {status}: {last_words}".removesuffix(": "))
        try:
            return Generation(output.decode())
        except UnicodeDecodeError as error:
            raise UnfinishedError("the command's output is not UTF-8") from error


class _Listed(Struct):
    id: str


class _Models(Struct):
    data: list[_Listed]


class _Server:
    def __init__(self, session: "aiohttp.ClientSession", model: Model) -> None:
        if not re.match(r"https?://", model.upstream or ""):
            raise InvalidError("the upstream must be a URL such as http://127.0.0.1:11434")
        self._session, self._name = session, model.name
        self._base = re.sub(r"(/v1(/chat/completions)?)?/*$", "", model.upstream or "", count=1)

    async def ask(self, prompt: str, system: str) -> Generation:
        self._name = await self._only_model() if self._name is None else self._name
        messages = [{"role": role, "content": text} for role, text in (("system", system), ("user", prompt)) if text]
        request = {"messages": messages, "stream": False} | ({"model": self._name} if self._name else {})
        completion = FORMATS[CHAT_ROUTE].completion_of(await self._call(CHAT_ROUTE, request))
        if completion is None:
            raise UnfinishedError("the answer was cut short or empty, or is not a chat completion in plain text")
        return Generation(completion.text, completion.tokens)

    async def _only_model(self) -> str:
        """Empty if the server lists none, in which case it may not need a name."""
        try:
            names = [model.id for model in msgspec.json.decode(await self._call("/v1/models"), type=_Models).data]
        except (GenerationError, msgspec.DecodeError):
            return ""
        if len(names) > 1:
            raise UnavailableError(f"the upstream has several models; give --model, such as {', '.join(names[:5])}")
        return "".join(names)

    async def _call(self, route: str, request: object = None) -> bytes:
        import aiohttp

        method = "GET" if request is None else "POST"
        try:
            async with self._session.request(method, self._base + route, json=request, allow_redirects=False) as sent:
                body = await _read_all(sent.content)
            if sent.status != 200:
                complaint = " ".join(body[:200].decode(errors="replace").split())
                hint = f"check {API_KEY_VARIABLE}" if sent.status in (401, 403) else complaint  # may quote the key
                raise GenerationError(f"the upstream answered {sent.status}: {hint}")
            return body
        except (aiohttp.ClientError, OSError) as error:
            raise GenerationError(f"cannot reach the upstream: {error}") from error


async def _read_all(stream: "asyncio.StreamReader | aiohttp.StreamReader") -> bytes:
    received = bytearray()
    while chunk := await stream.read(2**16):
        received += chunk
        if len(received) > LONGEST_BODY:
            raise UnfinishedError(f"the model wrote more than {LONGEST_BODY // 2**20} MiB")
    return bytes(received)
