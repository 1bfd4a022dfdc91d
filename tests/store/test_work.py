import numpy as np

from semcached.config import Config
from semcached.records import ListRequest, Selection
from semcached.store.entry import Entry, digest, public_id
from semcached.store.meanings import Stage
from semcached.store.opened import Store
from semcached.store.samples import SampledHit


def entry(number, now):
    scope = {"profile": "a", "kb_version": "1", "context": b"", "sources": [str(number)]}
    return Entry(**scope, key=digest(b"%d" % number), question="Why?", answer="So.", created=now, expires=now + 900)


def test_work_on_one_entry_does_not_walk_the_others(folder):
    """Counts SQLite's instructions, which unlike time are the same on every run."""
    store, steps = Store(Config(data_dir=folder)), []
    entries, meanings, now = store.entries, store.meanings, store.clock.now()
    entries.put([entry(number, now) for number in range(3000)])
    meanings.set_vectors({entry(number, now).id: np.ones(4) for number in range(3000)})
    store.database._cache._con.set_progress_handler(lambda: steps.append(1), 1)
    last = entry(3000, now)
    jobs = {
        "put": lambda: entries.put([last]),
        "waiting": lambda: meanings.waiting(Stage.EMBED, 1),
        "set_vectors": lambda: meanings.set_vectors({last.id: np.ones(4)}),
        "set_notes": lambda: meanings.set_notes([(last, b"notes")]),
        "fetch": lambda: meanings.fetch([last.id]),
        "vectors": lambda: meanings.vectors([last.id]),
        "touch": lambda: (entries.touch(last.id), entries.write_recency()),
        "sample": lambda: (store.samples.add(SampledHit("r", last.id, now, "Why", 1, 0), 0), store.samples.write()),
        "by source": lambda: entries.select(Selection(source="3000")),
        "by id": lambda: entries.page(ListRequest(id=public_id(last.id))),
        "totals": entries.totals,
        "expire": entries.expire,
        "remove": lambda: entries.remove([last.id], "flushed"),
    }
    costs = {}
    for name, job in jobs.items():
        steps.clear()
        job()
        costs[name] = len(steps)
    store.close()
    assert {name: cost for name, cost in costs.items() if not 0 < cost < 1500} == {}
