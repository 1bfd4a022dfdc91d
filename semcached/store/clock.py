"""Time for TTLs."""

import time


class Clock:
    """Unix time that follows the system's clock forwards but never backwards, so no jump stretches a TTL."""

    def __init__(self, saved: tuple[float, float] | None = None) -> None:
        start = time.time()
        if saved:
            own_time, system_time = saved
            start = own_time + max(0.0, start - system_time)
        self._offset = start - time.monotonic()

    def now(self) -> float:
        elapsed = time.monotonic()
        self._offset = max(self._offset, time.time() - elapsed)
        return elapsed + self._offset

    def saved(self) -> tuple[float, float]:
        return self.now(), time.time()
