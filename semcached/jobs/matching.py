"""What a miss says about how close it came."""

from semcached.records import LookupReply

_UNDECIDED = frozenset({"low_confidence", "below_min_similarity"})
_WAIVED_BY_HISTORY = frozenset({"veto_condition", "veto_question_kind"})


def passed_vetoes(miss: LookupReply) -> bool:
    return miss.code in _UNDECIDED


def could_come_to_hit(miss: LookupReply) -> bool:
    """False if it differs from its nearest in a negation, number, name or the like."""
    return passed_vetoes(miss) or miss.code in _WAIVED_BY_HISTORY
