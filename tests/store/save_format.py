"""Writes the current format's sample store. Run it once, when the format's number changes.

python -m tests.store.save_format
"""

import json
import tarfile
import tempfile
from pathlib import Path

from semcached.records import LONGEST_TTL
from semcached.store.directory import FORMAT
from tests.store.test_format import CONFIG, SAVED
from tests.support import Daemon

SHOP = {"profile": "shop", "context": {"model": "small", "options": {"seed": 1}}}
STORED = [
    ("How do I reset my password?", "Use the link on the sign-in page.", {"reviewed": True, "origin": "faqs.txt"}),
    ("Posso cancelar depois de 30 dias?", "Sim, sem multa.", {"sources": ["termos.md"], "tokens": 7, **SHOP}),
    ("What does ls -R do?", "It lists folders recursively.", {"extra": {"reasoning": "A flag."}}),
    ('{"task": "translate", "to": "fr", "text": "Good morning"}', "Bonjour", {}),
    ("Translate to French: Good evening", "Bonsoir", {}),
]
ASKED = [
    {"question": "how do i reset my password"},
    {"question": "Hello, how do I reset my password?"},
    {"question": "POSSO CANCELAR DEPOIS DE 30 DIAS", **SHOP},
    {"question": "Posso cancelar depois de 30 dias?", "profile": "shop"},
    {"question": "what does ls -R do"},
    {"question": '{"text":"Good morning","task":"translate","to":"fr"}'},
    {"question": "Translate to French: Good evening"},
]

with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon:
    client = daemon.start(CONFIG).client
    client.profile("shop", kb_version="2")
    for question, answer, fields in STORED:
        assert client.store(question, answer, ttl=LONGEST_TTL, **fields).stored
    client.settle()
    replies = [client.lookup(**request) for request in ASKED]
    expected = {
        "lookups": [
            {"request": q, "status": r.status, "answer": r.answer} for q, r in zip(ASKED, replies, strict=True)
        ],
        "entries": [json.loads(line) for line in daemon.cli("export").stdout.splitlines()],
        "counted_lookups": len(ASKED),
    }
    daemon.stop()
    (SAVED / f"format-{FORMAT}.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")
    with tarfile.open(SAVED / f"format-{FORMAT}.tar.xz", "w:xz") as archive:
        archive.add(daemon.data_dir, ".")
