"""Plain text: one question a line, or blocks of `Q:` lines and an `A:`."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from semcached.jobs.files.rows import Document, Remark, Row

_BULLET = r"(?:[-*+–—]\s+|[•◦▪‣·●]\s*|\(?\d{1,5}(?:\.\d{1,3})*(?:[.)]|\s+[-–])\s+|\d{1,5}[.)](?=[^\W\d_]{2}))"
_QUESTION = "q|p|question|pergunta|pregunta|frage|domanda"
_ANSWER = "a|r|answer|resposta|r[eé]ponse|respuesta|antwort|risposta"
_LEADING_BULLET = re.compile(rf"\s*{_BULLET}")
_COMMENT = re.compile(r"\s*(?:#+(?:\s|$)|//\s|([-=_*])\1{2,}\s*$)")
_HEADING = re.compile(r"(#+) +(.*?)[ *#]*")
_INLINE_ANSWER = re.compile(rf"(?<=[?？])\s+(?:{_ANSWER})\s*:\s", re.IGNORECASE)
_SENTENCE_ENDS = tuple(".!?:;)\"'”»`|。！？")
QUOTING_INDENT = 4  # a label indented this much further than the answer's is part of the answer
LONGEST_HEADING = 5  # words


class Label(NamedTuple):
    asks: bool
    number: str
    indent: int
    text: str


class Block(Struct):
    line: int
    number: str
    questions: list[Row]
    closed: bool = False  # a blank line came after the questions, so another `Q:` is not a phrasing of them
    loose: list[Remark] = []  # unlabelled lines after the last question
    answer: list[Remark] | None = None
    indent: int = 0
    fenced: bool = False
    problem: Remark | None = None

    def extend_answer(self, line: Remark) -> None:
        self.answer = self.answer or []
        self.answer.append(line)
        self.fenced ^= line.text.count("```") % 2 == 1


def without_bullet(line: str) -> str:
    bullet = _LEADING_BULLET.match(line)
    return line[bullet.end() :] if bullet else line


def has_labels(text: str) -> bool:
    return _label_pattern(text) is not None


def read_plain(document: Document, text: str, *, markdown: bool) -> None:
    lines = [Remark(number, line.rstrip()) for number, line in enumerate(text.split("\n"), 1)]
    if pattern := _label_pattern(text):
        blocks = list(_blocks(document, lines, pattern))
    else:
        blocks = _sections(document, lines) if markdown else []
    for block in blocks:
        _finish(document, block)
    if not (pattern or blocks):
        _read_list(document, lines)


def _sections(document: Document, lines: list[Remark]) -> list[Block]:
    """A Markdown heading that asks something is answered by what lies under it."""
    blocks: list[Block] = []
    outside, depth = [], 0
    for line in lines:
        heading = None if depth and blocks[-1].fenced else _HEADING.fullmatch(line.text)
        if heading and heading[2].endswith(("?", "？")):
            question = Row(line.line, {"question": without_bullet(heading[2].lstrip("*"))})
            blocks.append(Block(line.line, "", [question], answer=[]))
            depth = len(heading[1])
        elif heading and not 0 < depth < len(heading[1]):
            depth = 0
        elif depth:
            blocks[-1].extend_answer(line)
        elif line.text:
            outside.append(Remark(line.line, "passed over, as its heading is not a question"))
    document.notes += outside if blocks else []
    return blocks


def _label_pattern(text: str) -> re.Pattern[str] | None:
    """`Q.` and `Q)` count only in a file with no `Q:`, and with answers marked alike: they also letter lists."""
    for mark in (r"[:：]", r"[.)](?=[\s*])", r"[-–](?=\s)"):
        pattern = re.compile(
            rf"^(?P<indent>[^\S\n]*)(?:#+ +)?(?P<bullet>{_BULLET})?(?P<bold>\*\*)?(?:(?P<asks>{_QUESTION})|{_ANSWER})"
            rf"[^\S\n]*(?P<number>\d*)[^\S\n]*(?(bold)(?:\*\*{mark}|{mark}(?:\*\*)?)|{mark})(?![\\])",
            re.IGNORECASE | re.MULTILINE,
        )
        kinds = {bool(match["asks"]) for match in pattern.finditer(text)}
        if kinds == {True, False} or (kinds and ":" in mark):
            return pattern
    return None


def _label(line: str, pattern: re.Pattern[str]) -> Label | None:
    if not (match := pattern.match(line)):
        return None
    text = line[match.end() :].strip()
    if match["bold"] and match[0].count("**") == 1:
        text = text.removesuffix("**")
    number = match["number"] + "".join(filter(str.isdigit, match["bullet"] or ""))
    return Label(bool(match["asks"]), number, len(match["indent"].expandtabs(QUOTING_INDENT)), text)


def _read_list(document: Document, lines: list[Remark]) -> None:
    """Where nearly every line is a bullet or ends in a question mark, one set apart that is neither is a heading."""

    def marked(text: str) -> bool:
        return text.endswith(("?", "？")) or without_bullet(text) != text

    def set_apart(line: Remark) -> bool:
        first = line is kept[0] and (lines[line.line].text == "" or without_bullet(kept[1].text) != kept[1].text)
        return first or line.text.endswith(":")

    kept = []
    for line in lines:
        if not _COMMENT.match(line.text):
            kept += [line] if line.text.strip() else []
        elif marked(line.text):
            document.notes.append(Remark(line.line, "passed over, as a comment"))
    plain_lines = [line for line in kept if not marked(line.text)]
    headings = {line.line for line in plain_lines if set_apart(line)} if 2 * len(plain_lines) < len(kept) else set()
    for line in kept:
        if line.line in headings:
            document.notes.append(Remark(line.line, f"passed over, as a heading: {line.text[:60]!r}"))
        else:
            document.rows.append(Row(line.line, {"question": without_bullet(line.text)}))


def _blocks(document: Document, lines: list[Remark], pattern: re.Pattern[str]) -> Iterator[Block]:
    block = None
    for line in lines:
        label = _label(line.text, pattern)
        if block and block.answer is not None and _continues_answer(block, label):
            block.extend_answer(line)
        elif label and label.asks:
            if not block or block.answer is not None or block.closed or label.number != block.number:
                if block:
                    yield block
                block = Block(line.line, label.number, [])
            _add_question(block, line.line, label)
        elif block:
            _add_line(block, line, label)
        else:
            _read_preamble(document, line, label)
    if block:
        yield block


def _continues_answer(block: Block, label: Label | None) -> bool:
    return label is None or block.fenced or label.indent >= block.indent + QUOTING_INDENT


def _add_question(block: Block, line: int, label: Label) -> None:
    _join_wrapped_question(block)
    question, *answer = _INLINE_ANSWER.split(label.text, maxsplit=1)
    block.questions.append(Row(line, {"question": without_bullet(question)}))
    if answer:
        _open_answer(block, Remark(line, answer[0]), label)


def _add_line(block: Block, line: Remark, label: Label | None) -> None:
    if label and block.answer is not None:
        cause = f"a second answer to the question on line {block.line}; if it is part of the first, indent it by 4"
        block.problem = block.problem or Remark(line.line, cause)
    elif label:
        _join_wrapped_question(block)
        _open_answer(block, Remark(line.line, label.text), label)
    elif not line.text:
        block.closed = True
    elif not _COMMENT.match(line.text):
        block.loose.append(line)


def _open_answer(block: Block, first: Remark, label: Label) -> None:
    block.indent = label.indent
    block.extend_answer(first)


def _join_wrapped_question(block: Block) -> None:
    """Lines straight after a `Q:` finish its question, unless it had already ended."""
    while block.loose:
        last, line = block.questions[-1], block.loose[0]
        if last.text("question").endswith(("?", "？")) or (block.closed and last.text("question")):
            return
        last.fields["question"] += f" {line.text.strip()}"
        block.loose.pop(0)


def _read_preamble(document: Document, line: Remark, label: Label | None) -> None:
    if label:
        document.problems.append(Remark(line.line, "an answer with no `Q:` line before it"))
    elif line.text.endswith(("?", "？")) and not _COMMENT.match(line.text):
        document.rows.append(Row(line.line, {"question": without_bullet(line.text)}))
    elif line.text and not _COMMENT.match(line.text):
        document.notes.append(Remark(line.line, "passed over, as it is above the first question"))


def _finish(document: Document, block: Block) -> None:
    if block.loose:
        cause = "text after a question, with neither `Q:` nor `A:` before it"
        block.problem = block.problem or Remark(block.loose[0].line, cause)
    if block.answer and block.fenced:
        block.problem = Remark(block.answer[0].line, "the answer opens a ``` block and never closes it")
    if block.problem:
        document.problems.append(block.problem)
        return
    answer = _answer_text(document, block.answer or [])
    document.rows += [Row(row.line, row.fields | {"answer": answer}) for row in block.questions]


def _answer_text(document: Document, lines: list[Remark]) -> str:
    """Comments and rules that follow an answer after a blank line belong to what comes next."""
    end = len(lines)
    for at in range(len(lines) - 1, 0, -1):
        if not lines[at].text:
            end = at
        elif not _COMMENT.match(lines[at].text):
            break
    for before, line in itertools.pairwise(lines[:end]):
        if _may_not_belong(line.text, apart=not before.text and before is not lines[0], last=line is lines[end - 1]):
            cause = "read as part of the answer above; if it is not, end that answer with the next `Q:`"
            document.notes.append(Remark(line.line, cause))
    return "\n".join(line.text for line in lines[:end])


def _may_not_belong(text: str, *, apart: bool, last: bool) -> bool:
    """It could be a heading, or a question that lacks its label."""
    if _COMMENT.match(text):
        return apart or last
    heading = len(text.split()) <= LONGEST_HEADING and not text.endswith(_SENTENCE_ENDS)
    return apart and last and (heading or text.endswith(("?", "？")))
