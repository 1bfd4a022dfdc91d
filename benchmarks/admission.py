"""How many ordinary questions the never-cache rules turn away, and what reading a prompt costs.

    python benchmarks/admission.py banking77.jsonl [--answers banking77_answers.json] [--label LABEL] [--show]

The data is JSON Lines with a "text" field. The answers file is JSON; every string in it is tried as an answer.
"""

import argparse
import json
import statistics
import sys
import timeit
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from semcached.policy.admit import answer_refusal, question_bypass
from semcached.policy.read import read

SIZED_PROMPTS = {
    "plain question": "How long does delivery take?",
    "100 KB of prose": "Summarise: " + "The parcel left the depot at 9 and arrived on time. " * 2000,
    "1 MB of prose": "Summarise: " + "The parcel left the depot at 9 and arrived on time. " * 20000,
    "100 KB of JSON": json.dumps([{"id": row, "text": "The parcel arrived on time."} for row in range(2000)]),
    "1 MB of JSON": json.dumps([{"id": row, "text": "The parcel arrived on time."} for row in range(20000)]),
}


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings_in(child)
    elif isinstance(value, str) and value:
        yield value


def tally(texts: list[str], judge: Callable[[str], str | None], show: bool) -> dict[str, object]:
    caught = [(code, text) for text in texts if (code := judge(text))]
    for code, text in caught if show else ():
        print(f"{code}: {text!r}", file=sys.stderr)
    codes = Counter(code for code, _ in caught)
    return {"total": len(texts), "share": round(len(caught) / len(texts), 4), "by_code": dict(codes)}


def microseconds(call: Callable[[], object], number: int = 1) -> float:
    return round(min(timeit.repeat(call, number=number, repeat=5)) / number * 1e6, 1)


def costs(prompt: str, number: int = 1) -> dict[str, float]:
    return {
        "read": microseconds(partial(read, prompt), number),
        "admit": microseconds(partial(question_bypass, read(prompt)), number),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--answers", type=Path)
    parser.add_argument("--label", help='only the rows with this "label"')
    parser.add_argument("--show", action="store_true", help="print what was turned away on standard error")
    options = parser.parse_args()
    with options.data.open(encoding="utf-8") as lines:
        questions = [row["text"] for row in map(json.loads, lines) if options.label in (None, row.get("label"))]
    report = {
        "turned_away": tally(questions, lambda text: question_bypass(read(text)), options.show),
        "read_as_payloads": tally(questions, lambda text: "payload" if read(text).payload else None, options.show),
    }
    if options.answers:
        answers = list(strings_in(json.loads(options.answers.read_bytes())))
        report["answers_refused"] = tally(answers, partial(answer_refusal, ""), options.show)
    sample = [costs(question) for question in questions[:: max(len(questions) // 500, 1)]]
    median = {step: statistics.median(cost[step] for cost in sample) for step in ("read", "admit")}
    sized = {name: costs(prompt, 1000 if len(prompt) < 100 else 1) for name, prompt in SIZED_PROMPTS.items()}
    print(json.dumps(report | {"microseconds": {"median question": median} | sized}, indent=2))


if __name__ == "__main__":
    main()
