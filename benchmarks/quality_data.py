"""The traffic on which matching is fitted and scored. docs/quality.md says where to get the public sets."""

import argparse
import json
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

PAIRS = Path(__file__).parent / "pairs"
ANY_ANSWER = "The help centre article on this subject gives the full steps and the conditions that apply."
NO_ANSWER = "(none)"
Record = dict[str, Any]


@dataclass(frozen=True)
class Row:
    question: str
    label: str  # rows with one label share an answer
    answer: str = ANY_ANSWER
    held_out: bool = False  # never used for fitting


@dataclass
class Episode:
    """One shard's life."""

    asked: list[Row]
    stored: list[Row] = field(default_factory=list)
    reviewed: bool = False
    learns: bool = False  # a miss stores the row's answer


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="multilingual", choices=["multilingual", "english"])
    parser.add_argument("--cache", type=Path, help="a folder in which to keep embeddings between runs")
    return parser.parse_args()


def records(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def is_held_out(name: str) -> bool:
    return zlib.crc32(name.encode()) % 2 == 1


def distinct(rows: list[Record], seed: int) -> list[Record]:
    rows = list(rows)
    random.Random(seed).shuffle(rows)
    first: dict[str, Record] = {}
    for row in rows:
        first.setdefault(" ".join(row["text"].lower().split()).rstrip("?.! "), row)
    return list(first.values())


def answered(data: Path, name: str, seed: int) -> list[Row]:
    """Each intent's answer, worded anew each time. An intent without one borrows one of Banking77's."""
    book, pick = json.loads((PAIRS / "banking77_answers.json").read_bytes()), random.Random(seed).choice
    rows = distinct(records(data / f"{name}.jsonl"), seed)
    borrowed = dict(zip(sorted({row["label"] for row in rows}), book["answers"].values(), strict=False))
    result = []
    for row in rows:
        parts = book["answers"].get(row["label"]) or borrowed[row["label"]]
        answer = " ".join(filter(None, [pick(book["openers"]), *map(pick, parts), pick(book["closers"])]))
        result.append(Row(row["text"], row["label"], answer, is_held_out(row["label"])))
    return result


def stream(rows: list[Row]) -> list[Episode]:
    return [Episode(rows, learns=True)]


def faq(rows: list[Row], phrasings: int, absent_from: int = 0) -> list[Episode]:
    """Reviewed entries only. Every fifth answer is absent, so its questions must miss."""
    absent = set(sorted({row.label for row in rows})[absent_from::5])
    episode, seen, answers = Episode([], reviewed=True), Counter[str](), dict[str, str]()
    for row in rows:
        seen[row.label] += 1
        if seen[row.label] > phrasings:
            episode.asked.append(row)
        elif row.label not in absent:
            episode.stored.append(replace(row, answer=answers.setdefault(row.label, row.answer)))
    del episode.asked[3000:]
    return [episode]


def slots(data: Path, language: str, seed: int) -> list[Episode]:
    """Requests that differ in a name, place or time, whose answers look alike and repeat those values."""
    rows = []
    for row in distinct([row for row in records(data / f"massive_{language}.jsonl") if row["slots"]], seed)[:6000]:
        values = ", ".join(f"{kind}: {value}" for kind, value in sorted(row["slots"]))
        answer = f"Here is the result of the {row['label']} request ({values}).".replace("_", " ")
        rows.append(Row(row["text"], answer, answer, is_held_out(row["label"])))
    return stream(rows)


def real_faq(data: Path) -> list[Episode]:
    """One phrasing an answer, asked in people's own words. The set has no answers, so each is given a number."""
    episodes: dict[str, Episode] = defaultdict(lambda: Episode([], reviewed=True))
    for row in records(data / "covid_faq.jsonl"):
        episode = episodes[row["lang"]]
        if (stored := _numbered(row["a"])) not in episode.stored:
            episode.stored.append(stored)
        if row["same"]:
            episode.asked.append(Row(row["b"], row["a"], held_out=is_held_out(row["a"])))
    return list(episodes.values())


def _numbered(question: str) -> Row:
    return Row(question, question, f"See article {zlib.crc32(question.encode())}.")


def traps(path: Path) -> list[Episode]:
    return [
        Episode([Row(row["b"], row["a"] if row["same"] else NO_ANSWER, held_out=True)], [Row(row["a"], row["a"])])
        for row in records(path)
    ]


def families(name: str) -> Iterator[tuple[Row, list[Row]]]:
    """Each question of a file in pairs/, with its paraphrases and look-alikes."""
    for line in (PAIRS / f"{name}.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            _, question, *others = line.split(" | ")
            rows = [Row(text[2:], question if text[0] == "+" else NO_ANSWER, held_out=name != "fit") for text in others]
            yield Row(question, question), rows


def pairs(name: str) -> list[Episode]:
    return [Episode([row], [stored]) for stored, rows in families(name) for row in rows]


def reversed_pairs(name: str) -> list[Episode]:
    return [
        Episode([replace(row, question=stored.question)], [replace(stored, question=row.question)])
        for stored, rows in families(name)
        for row in rows
    ]


def pairs_with_history(name: str) -> list[Episode]:
    """Every other paraphrase has been stored, with an agreeing answer."""
    return [
        Episode([row], [stored, *(other for other in rows if other.label != NO_ANSWER and other != row)])
        for stored, rows in families(name)
        for row in rows
    ]
