"""Each job at its usual size and at ten times that, to show any that grows faster than its input."""

import json
import random

from benchmarks.timing import median, milliseconds
from semcached.records import StoreRequest


def measure(figures, daemon, rows):
    client = daemon.start("[profiles.bulk]\nsemantic = false").client
    words = " ".join(row.answer for row in rows[:50]).split()

    def prose(size, seed):
        return " ".join(random.Random(seed).choices(words, k=size // 5))[:size] + "."

    for size in (10_000, 100_000):
        for kind, prompts in {
            "JSON": [
                json.dumps({"texts": [prose(90, n * size + part) for part in range(size // 100)]}) for n in range(15)
            ],
            "text": [f"Summarise this:\n{prose(size, n)}" for n in range(15)],
        }.items():
            name = f"{size // 1000} KB {kind} payload"
            figures[f"{name}: miss, ms"] = median(milliseconds(client.lookup, prompt) for prompt in prompts)
            figures[f"{name}: store, ms"] = median(milliseconds(client.store, prompt, "Done.") for prompt in prompts)
            figures[f"{name}: hit, ms"] = median(milliseconds(client.lookup, prompt) for prompt in prompts)
        name, questions = f"{size // 1000} KB answer", [row.question for row in rows[:30]]
        stores = [milliseconds(client.store, q, prose(size, q), profile=name, reviewed=True) for q in questions]
        figures[f"{name}: store, ms"] = median(stores)
        client.settle()
        figures[f"{name}: exact hit, ms"] = median(milliseconds(client.lookup, q, profile=name) for q in questions)
        similar = [
            milliseconds(client.lookup, f"Hello, {q} Thanks {'a lot' * (size > 10_000)}", profile=name)
            for q in questions
        ]
        figures[f"{name}: semantic lookup, ms"] = median(similar)
    for count in (10_000, 100_000):
        for start in range(0, count, 1000):
            batch = [
                (f"{rows[n % len(rows)].question} ({n})", rows[n % len(rows)].answer)
                for n in range(start, start + 1000)
            ]
            client.store_many([StoreRequest(question=q, answer=a, profile="bulk", reviewed=True) for q, a in batch])
        client.settle()
        with figures.seconds(f"export {count:,}"):
            daemon.cli("export", "--profile", "bulk")
        with figures.seconds(f"flush {count:,}"):
            daemon.cli("flush", "--profile", "bulk")
    for count in (1000, 10_000):
        history = daemon.folder / "history.txt"
        history.write_text("".join(" ".join(row.question.split()) + "\n" for row in rows[:count]))
        with figures.seconds(f"estimate {count:,} distinct questions"):
            daemon.cli("estimate", history)
