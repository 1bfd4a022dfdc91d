"""What every format is read into, and the names that a column may go by."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from semcached.errors import InvalidError

T = TypeVar("T")

_YES = "true yes y 1 1.0 sim s oui o si ja verdadeiro vrai verdadero wahr"
_NO = "false no n 0 0.0 nao non nein falso faux falsch"
BOOLEANS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_NUMBER = re.compile(r"(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)  # 1.200 may mean 1200
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|NOME\?|NOM ?\?|VALUE!|VALOR!|VALEUR!|REF!|DIV/0!|N/A|N/D|ERROR!)|Err:5\d\d")


class Source(NamedTuple):
    """A file, and what its user says about it."""

    path: Path
    encoding: str | None = None
    columns: Mapping[str, str] = {}  # a column's usual name, to its name in this file


class Remark(Struct, order=True):
    line: int  # 0 for the file as a whole
    text: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.text}" if self.line else self.text


class RowError(ValueError):
    """One row cannot be used. The others still can."""


@functools.lru_cache(4096)
def fold(name: str) -> str:
    """A header or keyword without its case, accents, spacing and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


class Row(NamedTuple):
    line: int
    fields: dict[str, Any]

    def text(self, column: str) -> str:
        """Empty if the row has no such value."""
        return self._as_text(column, self.fields.get(column))

    def texts(self, column: str) -> list[str]:
        """A JSON list, or a cell with one value a line."""
        value = self.fields.get(column)
        values = value if isinstance(value, list) else self.text(column).split("\n")
        return [text for value in values if (text := self._as_text(column, value))]

    def flag(self, column: str, words: Mapping[str, bool] = BOOLEANS) -> bool | None:
        value = self.fields.get(column)
        if isinstance(value, bool):
            return value
        if not (text := self.text(column)):
            return None
        if (found := words.get(fold(text) if text[0].isalpha() else text)) is None:
            raise RowError(f"the {column} column must be yes or no, not {text[:40]!r}")
        return found

    def number(self, column: str) -> float | None:
        if not (text := self.text(column)):
            return None
        if not _NUMBER.fullmatch(text):
            raise RowError(f"the {column} column must be a number such as 1200 or 1.5, not {text[:40]!r}")
        return float(text)

    @staticmethod
    def _as_text(column: str, value: object) -> str:
        if isinstance(value, bool | list | dict):
            raise RowError(f"the {column} is not text")
        text = "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
        if _SPREADSHEET_ERROR.fullmatch(text):
            raise RowError(f"the {column} is the spreadsheet error {text}; format the cell as text and type it again")
        return text


class Document(Struct):
    rows: list[Row] = []
    problems: list[Remark] = []  # lines that could not be read
    notes: list[Remark] = []  # what was passed over, or read in a way that the user should know of

    def convert(self, read: Callable[[Row], T]) -> Iterator[T]:
        """`read` of each row. One that raises RowError becomes a problem."""
        for row in self.rows:
            try:
                yield read(row)
            except RowError as error:
                self.problems.append(Remark(row.line, str(error)))

    def nothing_in(self, source: Source, what: str) -> InvalidError:
        cause = f": {min(self.problems)}" if self.problems else ""
        return InvalidError(f"{source.path} holds no {what}{cause}")


class Layout(NamedTuple):
    """One kind of file. Each column has its other names; those after a `|` count only in the absence of the rest."""

    columns: Mapping[str, str]
    required: tuple[str, ...]

    def ranks(self, renamed: Mapping[str, str]) -> dict[str, tuple[str, int]]:
        """Each folded name's column, and its rank among that column's names."""
        if unknown := set(renamed) - set(self.columns):
            raise InvalidError(f"--column takes one of {', '.join(self.columns)}, not {unknown.pop()!r}")
        ranks = {
            fold(name): (column, rank)
            for column, names in self.columns.items()
            if column not in renamed
            for rank, group in enumerate(f"{column} {names}".split("|"))
            for name in group.split()
        }
        return ranks | {fold(name): (column, 0) for column, name in renamed.items()}


def match_columns(names: Sequence[str], ranks: Mapping[str, tuple[str, int]]) -> dict[str, int]:
    """The position of each known column among `names`."""
    known = sorted((ranks[fold(name)], position) for position, name in enumerate(names) if fold(name) in ranks)
    positions: dict[str, int] = {}
    for (column, rank), position in known:
        best = positions.setdefault(column, position)
        if best != position and rank == 0:
            raise RowError(
                f"both {names[best]!r} and {names[position]!r} could be the {column}; give --column {column}=NAME"
            )
    return positions


QUESTION_NAMES = (
    "questions pergunta perguntas questão pregunta preguntas frage fragen domanda domande"
    " | q | prompt | query | user_message | utterance | input | text texto texte | message mensagem"
)
ANSWER_NAMES = (
    "answers resposta respostas réponse réponses respuesta respuestas antwort antworten risposta risposte"
    " | response responses | reply | completion | output | a r"
)
