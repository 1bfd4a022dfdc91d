"""Each profile's settings in force and current kb_version, and each shard's error budget."""

import msgspec

from semcached.config import Config, Settings
from semcached.encoder.models import built_in
from semcached.policy.budget import Budget
from semcached.records import DEFAULT, Calibration, ProfileRequest
from semcached.store.opened import Store

MOST_CACHED_BUDGETS = 1000


class _Chosen(msgspec.Struct, frozen=True):
    """What an operator has set at run time."""

    kb_version: str = DEFAULT
    calibration: Calibration | None = None
    calibrated_for: str = ""


class Profiles:
    """Used from the event loop only."""

    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store = config, store
        self._encoder = model.alias if (model := built_in(config.model)) else config.model
        self._chosen = store.database.load("profiles", dict[str, _Chosen]) or {}
        self.common = config.settings()
        self.special = {name: self._settle(name) for name in {*config.profiles, *self._chosen}}
        self._budgets: dict[int, Budget] = {}
        self._spent: set[int] = set()

    def settings(self, profile: str) -> Settings:
        return self.special.get(profile, self.common)

    def matches_by_meaning(self, profile: str | None = None) -> bool:
        """Whether this profile does or, with None, whether any does."""
        candidates = [self.common, *self.special.values()] if profile is None else [self.settings(profile)]
        return any(settings.enabled and settings.semantic for settings in candidates)

    def current_version(self, profile: str) -> str:
        return chosen.kb_version if (chosen := self._chosen.get(profile)) else DEFAULT

    def calibration(self, profile: str) -> Calibration | None:
        chosen = self._chosen.get(profile)
        return chosen.calibration if chosen and chosen.calibrated_for == self._encoder else None

    async def change(self, request: ProfileRequest) -> None:
        """Takes effect at once, and is undone if it cannot be made durable."""
        before = chosen = self._chosen.get(request.profile, _Chosen())
        if request.kb_version:
            chosen = msgspec.structs.replace(chosen, kb_version=request.kb_version)
        if request.calibration or request.forget_calibration:
            chosen = _Chosen(chosen.kb_version, request.calibration, self._encoder)
        if chosen == before:
            return
        self._choose(request.profile, chosen)
        try:
            await self.save_choices()
        except BaseException:
            self._choose(request.profile, before)
            raise

    async def save_choices(self) -> None:
        await self._store.write(self._store.database.save, {"profiles": dict(self._chosen)})
        await self._store.write(self._store.database.sync)

    def budget(self, shard: int, *, spending: bool = False) -> Budget:
        if shard not in self._budgets:
            if len(self._budgets) >= MOST_CACHED_BUDGETS + len(self._spent):
                self._budgets = {number: self._budgets[number] for number in self._spent}
            self._budgets[shard] = self._store.database.load(f"budget:{shard}", Budget) or Budget()
        if spending:
            self._spent.add(shard)
        return self._budgets[shard]

    def unsaved_budgets(self) -> dict[str, object]:
        spent, self._spent = self._spent, set()
        return {f"budget:{shard}": self._budgets[shard] for shard in spent}

    def _choose(self, profile: str, chosen: _Chosen) -> None:
        self._chosen[profile] = chosen
        self.special = self.special | {profile: self._settle(profile)}

    def _settle(self, profile: str) -> Settings:
        calibration = self.calibration(profile)
        changes = msgspec.structs.asdict(calibration) if calibration else {}
        return msgspec.structs.replace(self._config.settings(profile), **changes)
