"""Moves many entries through the socket, within its limits, and shows how far it has got."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from semcached.client import Client
from semcached.records import LARGEST_BATCH, LONGEST_BODY, EntryView, ImportRequest, StoreManyReply, StoreReply

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
BATCH = LARGEST_BATCH // 4  # small enough that live requests are not kept waiting behind one


def progress(label: str, total: int | None = None) -> "tqdm[Any]":
    """A bar on standard error, if that is a terminal."""
    from tqdm import tqdm

    return tqdm(desc=label, total=total, unit="", disable=None if total != 0 else True, dynamic_ncols=True)


def batches(values: Iterable[T]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for value in values:
        length = len(msgspec.json.encode(value))
        if batch and (len(batch) == BATCH or size + length > LONGEST_BODY // 2):
            yield batch
            batch, size = [], 0
        batch.append(value)
        size += length
    if batch:
        yield batch


def import_entries(client: Client, entries: Iterable[EntryView]) -> Iterator[StoreReply]:
    for batch in batches(entries):
        yield from client.call("/v1/import", ImportRequest(entries=batch), StoreManyReply).results


def settle(client: Client) -> None:
    """Waits until everything stored can be found by meaning."""
    with progress("Embedding", client.health().unindexed) as bar:

        def show(pending: int) -> None:
            bar.total = max(bar.total or 0, pending)
            bar.update(bar.total - pending - bar.n)

        client.settle(show, fully=False)
        show(0)
