"""Reads the file that `warm` takes."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from semcached.config import Settings
from semcached.jobs.files import Document, Layout, Remark, Row, Source, read_document
from semcached.jobs.files.rows import ANSWER_NAMES, QUESTION_NAMES, RowError
from semcached.policy.read import read_under
from semcached.records import LONGEST_ANSWER, LONGEST_QUESTION, LONGEST_TTL, ProfileReply

LAYOUT = Layout(
    {
        "question": QUESTION_NAMES,
        "answer": ANSWER_NAMES,
        "phrasings": "paraphrases variants alternatives",
        "sources": "source fonte fontes",
        "ttl": "",
        "profile": "",
        "context": "| context_hash",
    },
    required=("question",),
)
MOST_SOURCES = 100
LONGEST_SOURCE = 4096


class Item(Struct, kw_only=True):
    """One phrasing. Its answer is empty if the model is to write it."""

    line: int = 0
    question: str
    answer: str = ""
    sources: list[str] = []
    ttl: float | None = None
    origin: str | None = None  # None takes the run's


class Form(NamedTuple):
    """What the exact layer compares."""

    key: str
    template: str


class Faq(Struct):
    items: dict[Form, Item]
    repeats: list[Remark]
    conflicts: list[Remark]
    problems: list[Remark]
    notes: list[Remark]


def normal_form(settings: Settings) -> Callable[[str], Form]:
    def form(question: str) -> Form:
        reading = read_under(settings, question)
        return Form(reading.key, reading.rest)

    return form


def settings_of(state: ProfileReply) -> Settings:
    """Those in force in the daemon, which may have read another configuration than this command."""
    return msgspec.convert({name: state.settings[name] for name in Settings.__struct_fields__}, Settings)


def read_items(source: Source, profile: str) -> tuple[list[Item], Document]:
    document = read_document(source, LAYOUT)
    items = [item for found in document.convert(lambda row: _items(row, profile)) for item in found]
    if not items:
        raise document.nothing_in(source, "questions")
    return items, document


def distinct(items: list[Item], document: Document, form: Callable[[str], Form]) -> Faq:
    """Each question once. One that is given two answers is left out, since either may be the wrong one."""
    groups = defaultdict(list)
    for item in items:
        groups[form(item.question)].append(item)
    faq = Faq({}, [], [], sorted(document.problems), document.notes)
    for key, group in groups.items():
        answered = [item for item in group if item.answer]
        first = (answered or group)[0]
        if len({" ".join(item.answer.split()) for item in answered}) > 1:
            lines = ", ".join(str(item.line) for item in answered[:10])
            conflict = f"{first.question[:80]!r} has different answers on lines {lines}; none was stored"
            faq.conflicts += [Remark(item.line, conflict) for item in answered]
        else:
            faq.items[key] = first
            first.sources = list(dict.fromkeys(name for item in group for name in item.sources))[:MOST_SOURCES]
            faq.repeats += [Remark(item.line, f"repeats line {first.line}") for item in group if item is not first]
    return faq


def _items(row: Row, profile: str) -> list[Item]:
    listed = isinstance(row.fields.get("question"), list)
    questions = row.texts("question") if listed else [row.text("question")]
    answer, sources, ttl = row.text("answer"), row.texts("sources"), row.number("ttl")
    if not any(questions):
        raise RowError("no question")
    if max(map(len, questions)) > LONGEST_QUESTION or len(answer) > LONGEST_ANSWER:
        raise RowError(f"a question or answer may have at most {LONGEST_ANSWER:,} characters")
    if len(sources) > MOST_SOURCES or any(len(name) > LONGEST_SOURCE for name in sources):
        raise RowError(f"a row may have at most {MOST_SOURCES} sources, of {LONGEST_SOURCE} characters each")
    if ttl is not None and not 0 < ttl <= LONGEST_TTL:
        raise RowError(f"the ttl must be above 0 and at most {LONGEST_TTL} seconds")
    if row.text("profile") not in ("", profile):
        raise RowError(f"belongs to the profile {row.text('profile')!r}; give --profile, or use `semcached import`")
    if row.fields.get("context"):
        raise RowError("has a context of its own; give --context and drop the column, or use `semcached import`")
    return [
        Item(line=row.line, question=question, answer=answer, sources=sources, ttl=ttl)
        for question in questions + row.texts("phrasings")
    ]
