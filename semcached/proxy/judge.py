"""Has the upstream model judge near misses, one at a time and only while no client is waiting for it."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from semcached.engine import Engine
from semcached.errors import SemcachedError
from semcached.proxy import exam
from semcached.proxy.formats.base import Format
from semcached.proxy.headers import Caller
from semcached.proxy.upstream import Call, Upstream, UpstreamError

log = logging.getLogger(__name__)
_MOST_WAITING = 100
_MOST_TOKENS = 256  # room for a model that reasons briefly before its one word
_LONGEST_ANSWER = 4000  # characters; a longer one could be cut from the model's window unnoticed


class Case(Struct):
    request_id: str
    pair: exam.Pair
    wire: Format  # the rest says how to reach the model that was asked
    target: str
    caller: Caller
    model: str
    revision: str


class Judge:
    def __init__(self, engine: Engine, upstream: Upstream, timeout: float) -> None:
        self._engine, self._upstream, self._timeout = engine, upstream, timeout
        self._waiting: deque[Case] = deque(maxlen=_MOST_WAITING)
        self._passed: dict[tuple[str, str], bool] = {}  # by model and revision
        self._generations = 0
        self._changed = asyncio.Event()

    def submit(self, case: Case) -> None:
        if len(case.pair.stored_answer) <= _LONGEST_ANSWER and self._passed.get((case.model, case.revision), True):
            self._waiting.append(case)
            self._changed.set()

    @contextmanager
    def standing_aside(self) -> Iterator[None]:
        self._generations += 1
        try:
            yield
        finally:
            self._generations -= 1
            if self._waiting:
                self._changed.set()

    async def run(self) -> None:
        while True:
            await self._until_idle()
            case = self._waiting[-1]
            try:
                if await self._is_fit(case) and await self._verdict(case, case.pair):
                    await self._engine.evidence.confirm(case.request_id)
            except Exception as error:
                log.warning("a near miss was not judged: %s", error, exc_info=not isinstance(error, SemcachedError))
            if case in self._waiting:
                self._waiting.remove(case)

    async def _until_idle(self) -> None:
        while self._generations or not self._waiting:
            self._changed.clear()
            await self._changed.wait()

    async def _is_fit(self, case: Case) -> bool:
        candidate = (case.model, case.revision)
        if candidate not in self._passed:
            marks = exam.Marks()
            for pair in exam.pairs():
                marks.add(pair, await self._verdict(case, pair))
                if marks.fault:
                    break
            self._passed[candidate] = not marks.fault
            if marks.fault:
                log.warning("%r failed the judge's exam, and will judge nothing: %s", case.model, marks.fault)
            else:
                log.info("%r passed the judge's exam", case.model)
        return self._passed[candidate]

    async def _verdict(self, case: Case, pair: exam.Pair) -> bool | None:
        await self._until_idle()
        call = Call.on_behalf_of(case.caller, case.target, case.wire.ask(case.model, exam.prompt(pair), _MOST_TOKENS))
        with self._engine.background.generating():
            reply, body = await self._upstream.fetch(call, self._timeout)
        if reply.status != 200:
            raise UpstreamError(f"the model answered with status {reply.status}")
        completion = case.wire.completion_of(body)
        return exam.read_verdict(completion.text) if completion else None
