"""Writes generated answers to a file, to be edited in a spreadsheet and warmed back as reviewed."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from msgspec import Struct

from semcached.errors import InvalidError
from semcached.jobs import bulk
from semcached.jobs.faq import LAYOUT, Form, Item, distinct
from semcached.jobs.files import Document, Remark, Source, read_document
from semcached.jobs.files.spreadsheet import BOM, csv_line
from semcached.jobs.generate import UNTRIED, GenerationError, Model, open_generator
from semcached.policy.admit import answer_refusal, question_bypass
from semcached.policy.read import read

HEADER = BOM + csv_line(["question", "answer", "phrasings", "sources", "check"])


class Draft(Struct, kw_only=True):
    file: str
    written: int = 0
    skipped: list[Remark] = []
    refused: list[Remark] = []
    failed: list[Remark] = []
    notes: list[Remark] = []


def write_draft(
    path: Path, items: list[Item], document: Document, form: Callable[[str], Form], model: Model, phrasings: int
) -> Draft:
    """Stores nothing. Rows already in the file are never changed, so a run can be resumed and no edit is lost."""
    if not model.available:
        raise InvalidError("--draft needs --upstream or --command")
    faq, drafted = distinct(items, document, form), set(map(form, _drafted_questions(path)))
    draft = Draft(file=str(path), skipped=faq.repeats, refused=faq.conflicts, failed=faq.problems, notes=faq.notes)
    wanted = []
    for key, item in faq.items.items():
        if item.answer or key in drafted:
            draft.skipped.append(Remark(item.line, "has an answer" if item.answer else "already in the draft"))
        else:
            wanted.append(item)
    with path.open("a", encoding="utf-8", newline="") as file:
        if not file.tell():
            file.write(HEADER)
        asyncio.run(_generate(file, draft, wanted, model, phrasings))
    return draft


def _drafted_questions(path: Path) -> list[str]:
    if not (path.exists() and (content := path.read_bytes())):
        return []
    if not (content.startswith(HEADER.encode()) and content.endswith(b"\n")):
        raise InvalidError(f"{path} exists and is not a draft as semcached wrote it; name another file")
    document = read_document(Source(path), LAYOUT)
    return list(document.convert(lambda row: row.text("question")))


async def _generate(file: TextIO, draft: Draft, items: list[Item], model: Model, phrasings: int) -> None:
    async with open_generator(model) as generator:

        async def add_row(item: Item) -> None:
            try:
                answer = (await generator.answer(item.question)).text
                others = await generator.rephrase(item.question, phrasings) if phrasings else []
            except GenerationError as error:
                draft.failed.append(Remark(item.line, str(error)))
            else:
                # Reviewed entries skip these checks, so the reviewer is told what they found.
                doubt = question_bypass(read(item.question)) or answer_refusal(item.question, answer) or ""
                file.write(csv_line([item.question, answer, "\n".join(others), "\n".join(item.sources), doubt]))
                file.flush()
                draft.written += 1
            bar.update()

        with bulk.progress("Generating", len(items)) as bar:
            untried = await generator.for_each(items, add_row)
    draft.failed = sorted(draft.failed + [Remark(item.line, UNTRIED) for item in untried])
