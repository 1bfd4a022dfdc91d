"""What a miss says about how close it came."""

from semcached.records import LookupReply

UNDECIDED = frozenset({"low_confidence", "below_min_similarity"})


def is_vetoed(miss: LookupReply) -> bool:
    """The question differs from its nearest in a way that no further evidence could excuse."""
    return miss.code not in UNDECIDED
