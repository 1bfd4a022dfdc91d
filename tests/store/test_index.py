import os

import numpy as np
import pytest

from semcached.store import index
from semcached.store.index import ShardIndex


def unit_vectors(count, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, 384)).astype(np.float32) + 1
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_contexts_with_the_same_questions_do_not_crowd_each_other_out(folder):
    shard, vectors = ShardIndex(folder / "a.usearch", 384, token=1), unit_vectors(100)
    for scope in range(30):
        for number, vector in enumerate(vectors):
            shard.add([(scope * 1000 + number + 1, scope, vector)])
    for scope in range(30):
        among = np.arange(1, 101, dtype=np.uint64) + scope * 1000
        exact = {scope * 1000 + number + 1 for number in np.argsort(-vectors @ vectors[scope])[:5]}
        assert exact <= set(shard.scan(scope, vectors[scope], 8, among))
        assert exact <= set(shard.search(scope, vectors[scope], 8))


@pytest.mark.parametrize("largest_inline", [1000, 1])
def test_a_saved_index_loads_only_for_the_vectors_it_was_made_from(folder, monkeypatch, largest_inline):
    monkeypatch.setattr(index, "LARGEST_INLINE_SAVE", largest_inline)
    shard, ids = ShardIndex(folder / "a.usearch", 384, token=1), [1, 2**63 - 1]
    for entry_id, vector in zip(ids, unit_vectors(2), strict=True):
        shard.add([(entry_id, 7, vector)])
    assert not shard.add([(3, 7, np.full(384, np.nan, np.float32))])
    if child := shard.begin_save():
        assert os.waitpid(child, 0)[1] == 0
    assert sorted(ShardIndex(folder / "a.usearch", 384, token=1).ids().tolist()) == ids
    assert len(ShardIndex(folder / "a.usearch", 384, token=2)) == 0
