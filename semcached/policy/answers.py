"""Whether two answers that embed alike nevertheless say different things."""

from semcached.policy.notes import SHORT_ANSWER, Facts

SAME_SENTENCES = 0.85  # share of terms in common from which a small difference is deliberate, not rewording


def contradict(first: Facts, second: Facts) -> bool:
    if first.language != second.language or {first.reply, second.reply} == {"yes", "no"}:
        return True
    if first.numbers - second.terms and second.numbers - first.terms:
        return True
    if first.names - second.terms and second.names - first.terms:
        return True
    if first.quantities != second.quantities and _other_unit(first, second) and _other_unit(second, first):
        return True
    short = max(len(first.terms), len(second.terms)) <= SHORT_ANSWER
    if not (short or _overlap(first.terms, second.terms) >= SAME_SENTENCES):
        return False
    opposed = bool(first.opposed & second.terms and second.opposed & first.terms)
    return opposed or _denies(first, second) or _denies(second, first) or _mirrored(first.sequence, second.sequence)


def _other_unit(first: Facts, second: Facts) -> bool:
    numbers = {number for number, _ in second.quantities}
    return any(number in numbers and unit not in second.terms for number, unit in first.quantities)


def tailored(first: Facts, second: Facts) -> bool:
    """Each was written for its own question: one repeats a particular of its question that the other lacks."""
    if first.particulars - second.terms or second.particulars - first.terms:
        return True
    if not (first.echoed - second.terms or second.echoed - first.terms):
        return False
    echoed = first.echoed | second.echoed
    return is_short(first) and is_short(second) and _overlap(first.terms - echoed, second.terms - echoed) >= 0.5


def is_short(facts: Facts) -> bool:
    return len(facts.terms) - len(facts.echoed) <= SHORT_ANSWER


def _overlap(first: frozenset[int], second: frozenset[int]) -> float:
    return (2 * len(first & second) + 1) / (len(first) + len(second) + 1)


def _denies(first: Facts, second: Facts) -> bool:
    return len(first.negated) > len(second.negated) and not (first.negated - second.negated).isdisjoint(second.terms)


def _mirrored(first: list[int], second: list[int]) -> bool:
    """The same terms, but for two that have changed places."""
    if len(first) != len(second):
        return False
    changed = [place for place, (ours, theirs) in enumerate(zip(first, second, strict=True)) if ours != theirs]
    return len(changed) == 2 and [first[place] for place in changed] == [second[place] for place in changed[::-1]]
