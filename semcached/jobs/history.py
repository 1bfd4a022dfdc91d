"""Reads past traffic: questions, with whatever else was logged, or whole chat requests."""

import datetime
import re
from typing import Any

import msgspec
from msgspec import Struct

from semcached.jobs.files import Document, Layout, Remark, Row, Source, read_document
from semcached.jobs.files.rows import ANSWER_NAMES, QUESTION_NAMES, RowError
from semcached.jobs.generate import CHAT_ROUTE
from semcached.proxy.formats import FORMATS
from semcached.records import LONGEST_ANSWER, LONGEST_NAME, LONGEST_QUESTION, Context

LAYOUT = Layout(
    {
        "question": QUESTION_NAMES,
        "answer": ANSWER_NAMES,
        "time": "| timestamp | ts | created_at created | date data",
        "count": "| occurrences frequency",
        "profile": "",
        "kb_version": "",
        "context": "",
        "model": "",
        "system": "| system_prompt",
        "personal": "",
        "used_tools": "",
        "turn": "",
        "messages": "",
        "tools": "",
        "response_format": "",
        "user": "",
        "request": "| body | request_body",
    },
    required=("question",),
)
CHAT_FIELDS = ("messages", "model", "system", "tools", "response_format", "user")  # the rest may be the log's own
LARGEST_COUNT = 10**9
MILLISECONDS_FROM = 1e11  # as seconds, this would be in the year 5138


class Asked(Struct, kw_only=True):
    line: int
    question: str
    answer: str | None = None  # None if not logged; empty if the logged one did not end well
    time: float | None = None
    count: int = 1
    profile: str
    kb_version: str | None = None
    context: Context | None = None
    names_user: bool = False
    bypass: str | None = None  # what the log itself shows to be never cacheable


def read_history(source: Source, profile: str) -> tuple[list[Asked], Document]:
    """Oldest first. Times are kept only if every row has one."""
    document = read_document(source, LAYOUT)
    history = list(document.convert(lambda row: _asked(row, profile)))
    if not history:
        raise document.nothing_in(source, "questions")
    untimed = next((asked for asked in history if asked.time is None), None)
    if untimed is None:
        history.sort(key=lambda asked: asked.time or 0)
    elif any(row.fields.get("time") for row in document.rows):
        document.notes.append(Remark(untimed.line, "no time in ISO 8601 or Unix seconds, so all times were ignored"))
        for asked in history:
            asked.time = None
    return history, document


def _asked(row: Row, profile: str) -> Asked:
    count = row.number("count")
    if count is not None and not (1 <= count <= LARGEST_COUNT and count.is_integer()):
        raise RowError("the count must be a whole number above 0")
    asked = Asked(
        line=row.line,
        question="",
        answer=_answer(row),
        time=_time(row),
        count=int(count or 1),
        profile=row.text("profile") or profile,
        kb_version=row.text("kb_version") or None,
    )
    request = row.fields.get("request")
    if not request and row.fields.get("messages"):
        request = {name: row.fields[name] for name in CHAT_FIELDS if name in row.fields}
    if request and not (isinstance(request, str) and not request.lstrip().startswith("{")):
        _read_chat(asked, _json_object(request, "request"))
    else:
        _read_question(asked, row)
    if len(asked.question) > LONGEST_QUESTION or len(asked.answer or "") > LONGEST_ANSWER:
        asked.bypass = "too_large"
    if max(len(asked.profile), len(asked.kb_version or "")) > LONGEST_NAME:
        raise RowError(f"a profile or kb_version may have at most {LONGEST_NAME} characters")
    return asked


def _read_question(asked: Asked, row: Row) -> None:
    asked.question = row.text("question") or row.text("request")
    if not asked.question:
        raise RowError("no question")
    context = _json_object(row.fields["context"], "context", loose=True) if row.fields.get("context") else {}
    asked.context = context | {name: row.text(name) for name in ("model", "system") if row.text(name)} or None
    marks = {name: row.flag(name) for name in ("personal", "used_tools")}
    marks["earlier_turns"] = (row.number("turn") or 0) > 1
    asked.bypass = next((name for name, marked in marks.items() if marked), None)


def _read_chat(asked: Asked, request: dict[str, Any]) -> None:
    """As the proxy would. A transcript that ends with the assistant's message holds its own answer."""
    messages = request.get("messages")
    if isinstance(messages, list) and messages and isinstance(last := messages[-1], dict):  # noqa: SIM102
        if last.get("role") == "assistant" and isinstance(last.get("content"), str):
            asked.answer, request = last["content"], request | {"messages": messages[:-1]}
    route = "/api/generate" if messages is None else "/v1/messages" if "system" in request else CHAT_ROUTE
    chat = FORMATS[route].read(msgspec.json.encode(request))
    if chat.bypass in ("unreadable", "no_question"):
        raise RowError("not a chat request with a user's message")
    asked.question, asked.context, asked.bypass = chat.question, chat.rest, chat.bypass
    asked.names_user = bool(chat.user)


def _answer(row: Row) -> str | None:
    logged = row.fields.get("answer")
    if not isinstance(logged, dict):
        return row.text("answer") or None
    body = msgspec.json.encode(logged)
    if completion := next(filter(None, (form.completion_of(body) for form in FORMATS.values())), None):
        return completion.text
    return "" if re.search(rb'"(?:(?:finish|stop|done)_reason|error)":["{]', body) else None


def _time(row: Row) -> float | None:
    try:
        text = row.text("time")
        if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
            return float(text) / (1000 if float(text) > MILLISECONDS_FROM else 1)
        return datetime.datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return None


def _json_object(value: object, column: str, *, loose: bool = False) -> dict[str, Any]:
    """If `loose`, anything else, such as a retrieved passage, is wrapped in one."""
    try:
        return msgspec.json.decode(value, type=Context) if isinstance(value, str) else msgspec.convert(value, Context)
    except (msgspec.DecodeError, RecursionError) as error:
        if loose:
            return {column: value}
        raise RowError(f"the {column} is not a JSON object ({error})") from error
