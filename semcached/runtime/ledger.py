"""Recent lookups and flushes: what a later store, verdict or feedback needs to know about them."""

import os
import re
from collections import OrderedDict, deque
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import msgspec

from semcached.policy.read import Reading
from semcached.records import Question, Selection
from semcached.store.entry import Entry, Scope, public_id

MOST_TICKETS = 20_000
TICKET_LIFE = 86400
MOST_REMEMBERED_FLUSHES = 256
_EPOCH = re.compile(r"([0-9a-f]{1,8})-[0-9a-f]{16}")


class Prompt(NamedTuple):
    """A question, read and placed in its scope."""

    reading: Reading
    key: bytes
    scope: Scope


class Match(NamedTuple):
    """An entry as it was when it was matched. It may have changed or gone since."""

    entry: int
    answer: int  # a hash
    similarity: float = 1.0
    risk: float = 0.0
    question: str | None = None  # as asked, if it was matched by meaning


class Ticket(msgspec.Struct, gc=False):
    """One lookup."""

    id: str
    opened: float
    profile: str
    model: str
    scope: Scope | None = None
    key: bytes = b""
    shared: Sequence[Scope] = ()  # further scopes, whose curated entries it could get
    match: Match | None = None
    role: Literal["served", "audit", "shadow", "near_miss"] | None = None  # of `match`
    generated: Match | None = None  # the answer stored after a miss
    leader: "Ticket | None" = None  # the lookup whose generation this one shared
    satisfied: bool | None = None
    unwanted: bool = False  # someone was unhappy with the answer, perhaps before its store


def _remember(table: OrderedDict, key: object, value: object) -> None:  # type: ignore[type-arg]
    table[key] = value
    if len(table) > MOST_TICKETS:
        table.popitem(last=False)


def _asking(request: Question, prompt: Prompt) -> tuple[object, ...]:
    # The version as asked for, not as resolved, so that a store finds its lookup across a switch.
    return request.profile, request.kb_version, prompt.scope.context, prompt.key


class Ledger:
    """Bounded, in memory, and used from the event loop only.

    Each flush or switch starts a new epoch. A request id begins with the epoch of its lookup,
    so an answer that was under way during a flush is known by its id alone, even after a restart.
    """

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self._flushes: deque[Selection] = deque(maxlen=MOST_REMEMBERED_FLUSHES)
        self._tickets: OrderedDict[str, Ticket] = OrderedDict()
        self._unanswered: OrderedDict[tuple[object, ...], Ticket] = OrderedDict()
        self._distrusted: OrderedDict[int, None] = OrderedDict()

    def open(self, request: Question, now: float) -> Ticket:
        ticket = Ticket(f"{self.epoch:x}-{os.urandom(8).hex()}", now, request.profile, model_of(request))
        _remember(self._tickets, ticket.id, ticket)
        return ticket

    def await_answer(self, request: Question, prompt: Prompt, ticket: Ticket) -> None:
        asking = _asking(request, prompt)
        self._unanswered.pop(asking, None)
        _remember(self._unanswered, asking, ticket)

    def ticket(self, request_id: str) -> Ticket | None:
        return self._tickets.get(request_id)

    def flight_key(self, request_id: str) -> Hashable | None:
        """Equal for misses that may share one generation."""
        ticket = self.ticket(request_id)
        return (ticket.scope, ticket.key, request_id.partition("-")[0]) if ticket and ticket.scope else None

    def share(self, request_id: str, leader_id: str) -> None:
        """Notes that one miss took another's answer, so that feedback on either reaches it."""
        if (ticket := self.ticket(request_id)) and request_id != leader_id:
            ticket.leader = self.ticket(leader_id)

    def answered(self, request: Question, prompt: Prompt) -> Ticket | None:
        """The latest miss of this question, which a store now completes."""
        self._distrusted.pop(prompt.scope.entry_id(prompt.key), None)
        return self._unanswered.pop(_asking(request, prompt), None)

    def distrust(self, scope: Scope, key: bytes) -> None:
        """Sends this question to the model next time, whatever its neighbours say."""
        _remember(self._distrusted, scope.entry_id(key), None)

    def distrusts(self, prompt: Prompt) -> bool:
        return bool(self._distrusted) and prompt.scope.entry_id(prompt.key) in self._distrusted

    def invalidate(self, selection: Selection) -> None:
        self.epoch += 1
        self._flushes.append(selection)

    def is_stale(self, request_id: str, entry: Entry) -> bool:
        """Whether a flush since that lookup would have removed the entry. If that cannot be told, yes."""
        if not (ours := _EPOCH.fullmatch(request_id)) or not (missed := self.epoch - int(ours[1], 16)):
            return False
        if not 0 < missed <= len(self._flushes):
            return True
        return any(_selects(flush, entry) for flush in list(self._flushes)[-missed:])

    def forget_old(self, now: float) -> None:
        for table in (self._tickets, self._unanswered):
            while table and next(iter(table.values())).opened < now - TICKET_LIFE:
                table.popitem(last=False)


def model_of(request: Question) -> str:
    model = request.model or (request.context and request.context.get("model"))
    return model[:100] if isinstance(model, str) else ""


def _selects(selection: Selection, entry: Entry) -> bool:
    any_id = selection.id is None and selection.ids is None
    return (
        selection.profile in (None, entry.profile)
        and selection.kb_version in (None, entry.kb_version)
        and selection.source in (None, *entry.sources)
        and selection.origin in (None, entry.origin)
        and (any_id or public_id(entry.id) in (selection.id, *(selection.ids or ())))
    )
