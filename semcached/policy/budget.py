"""Turns `max_wrong_rate` into the risk that the next hit may take."""

import msgspec

OPENING_RISK = 5.0  # times the rate: what a hit may risk while the shard has neither saved nor overspent
GREATEST_RISK = 10.0  # times the rate: easy traffic cannot pay for a reckless hit
CEILING = 0.5  # whatever the rate, never serve what is more likely wrong than right
GAIN = 0.1  # how fast savings and debts move the limit; a steady limit serves more for the same error
HIT_MEMORY = 1 - 1 / 2000  # old savings fade, so they cannot hide a recent run of risky hits
AUDIT_MEMORY = 1 - 1 / 200
AUDIT_FADING = 1 - 1 / 5000  # per hit: a tightened shard with few audits still recovers
AUDIT_TOLERANCE = 1.0  # wrong audits that chance alone may add


class Budget(msgspec.Struct):
    """One shard's fading totals. Not thread-safe."""

    hits: float = 0.0
    risk: float = 0.0
    audits: float = 0.0
    wrong: float = 0.0

    def max_risk(self, max_wrong_rate: float) -> float:
        """The most that the next hit may risk. Every verdict's risk is positive, so 0 serves nothing."""
        if max_wrong_rate <= 0:
            return 0.0
        rate = max_wrong_rate * self.trust(max_wrong_rate)
        savings = rate * self.hits - self.risk
        limit = max(rate, OPENING_RISK * rate + GAIN * savings)
        return min(limit, GREATEST_RISK * rate, CEILING)

    def trust(self, max_wrong_rate: float) -> float:
        """1 while audits find no more errors than the rate allows, and less the further they exceed it."""
        allowed = max_wrong_rate * self.audits + AUDIT_TOLERANCE
        return allowed / max(allowed, self.wrong)

    def record_hit(self, risk: float) -> None:
        self.hits = self.hits * HIT_MEMORY + 1
        self.risk = self.risk * HIT_MEMORY + risk
        self.audits *= AUDIT_FADING
        self.wrong *= AUDIT_FADING

    def record_audit(self, *, wrong: bool) -> None:
        self.audits = self.audits * AUDIT_MEMORY + 1
        self.wrong = self.wrong * AUDIT_MEMORY + wrong
