"""What the engine asks of the matcher. It stands apart because the matcher is slow to import."""

from collections.abc import Sequence
from typing import NamedTuple

from semcached.policy.verify import Verdict
from semcached.store.entry import Scope


class Search(NamedTuple):
    question: str
    scope: Scope
    shared: Sequence[Scope]
    created_after: float
    max_risk: float
    min_similarity: float
    calibrated: bool

    @property
    def places(self) -> list[tuple[Scope, bool]]:
        """Each scope to search, and whether only its curated entries count."""
        return [(self.scope, False), *((scope, True) for scope in self.shared)]


def unmatched(code: str, detail: str) -> Verdict:
    return Verdict(False, None, code, detail, 1.0)
