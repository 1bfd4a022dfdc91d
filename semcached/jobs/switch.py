"""Moves a profile to a new knowledge-base version without going cold."""

import heapq
from typing import Literal

import msgspec
from msgspec import Struct

from semcached.client import Client
from semcached.errors import InvalidError, UnavailableError
from semcached.jobs import bulk
from semcached.jobs.faq import Item, normal_form, settings_of
from semcached.jobs.files import Document
from semcached.jobs.generate import Model
from semcached.jobs.warm import Summary, Target, warm
from semcached.records import EntryView

Reviewed = Literal["carry", "drop"]


class Switch(Struct, kw_only=True):
    profile: str
    old: str
    new: str
    carried: int = 0
    left_behind: list[str] = []  # reviewed questions that the new version lacks
    warmed: Summary | None = None  # its line numbers are ranks among the most asked
    removed: int = 0


def switch(
    client: Client, target: Target, model: Model, *, top: int, reviewed: Reviewed | None, keep_old: bool
) -> Switch:
    """Traffic stays on the old version until the new one is ready, so a failed run changes nothing that is served."""
    state, new = client.profile(target.profile), target.kb_version or ""
    old, form = state.kb_version, normal_form(settings_of(state))
    if new == old:
        raise InvalidError(f"{new!r} is already the current kb_version of the profile {target.profile!r}")
    if top and state.versions.get(old) and not (model.available or state.versions.get(new) or reviewed == "carry"):
        raise InvalidError(f"{new!r} is empty: warm it, give --upstream or --command, or give --top 0 to start cold")

    def reviewed_in(version: str) -> dict[tuple[str, str], EntryView]:
        entries = client.entries(profile=target.profile, kb_version=version, reviewed=True)
        return {(entry.context_hash, form(entry.question).key): entry for entry in entries if not entry.parent}

    def lacking() -> list[EntryView]:
        present = reviewed_in(new)
        return [entry for key, entry in reviewed_in(old).items() if key not in present]

    result = Switch(profile=target.profile, old=old, new=new)
    if reviewed == "carry":
        copies = (msgspec.structs.replace(entry, kb_version=new) for entry in lacking())
        result.carried = sum(reply.stored for reply in bulk.import_entries(client, copies))
    may_lose = reviewed == "drop" or keep_old
    _check_nothing_is_lost(lacking(), new, may_lose)
    if top and model.available and (items := _most_asked(client, target.profile, old, top)):
        result.warmed = warm(client, items, Document(), target, model)
        if failed := result.warmed.failed:
            raise UnavailableError(
                f"not switched: {len(failed)} answers failed ({failed[0].text}); run again to resume"
            )
    bulk.settle(client)

    left = lacking()  # again, as someone may have reviewed an answer meanwhile
    _check_nothing_is_lost(left, new, may_lose)
    result.left_behind = [entry.question for entry in left]
    client.profile(target.profile, kb_version=new)
    if not keep_old:
        result.removed = client.flush(profile=target.profile, kb_version=old)
    return result


def _check_nothing_is_lost(lacking: list[EntryView], new: str, may_lose: bool) -> None:
    if lacking and not may_lose:
        raise InvalidError(
            f"not switched: {new!r} lacks {len(lacking)} reviewed entries, such as {lacking[0].question[:60]!r}; "
            "warm their file with --kb-version, or give --reviewed carry or --reviewed drop"
        )


def _most_asked(client: Client, profile: str, version: str, top: int) -> list[Item]:
    entries = heapq.nlargest(top, client.entries(profile=profile, kb_version=version), key=lambda entry: entry.hits)
    return [
        # A file of bare questions goes on governing its entries; one with answers did not write these.
        Item(line=rank, question=entry.question, sources=entry.sources, origin=None if entry.reviewed else entry.origin)
        for rank, entry in enumerate(entries, 1)
    ]
