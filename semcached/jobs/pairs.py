"""Files of question pairs: reading labelled ones, and drafting those worth labelling."""

import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from semcached.config import Config
from semcached.errors import InvalidError
from semcached.jobs import bulk
from semcached.jobs.files import Document, Layout, Remark, Row, Source, read_document
from semcached.jobs.files.rows import BOOLEANS, RowError
from semcached.jobs.files.spreadsheet import BOM, csv_line
from semcached.jobs.history import Asked
from semcached.policy.admit import question_bypass
from semcached.policy.read import read_under

_NOUNS = ("question", "q", "text", "sentence", "pergunta", "pregunta", "frage", "domanda")
LAYOUT = Layout(
    {
        "a": " ".join(f"{noun}1 {noun}_a" for noun in _NOUNS) + " | stored cached first left | question pergunta",
        "b": " ".join(f"{noun}2 {noun}_b" for noun in _NOUNS) + " | asked new second right | other paraphrase",
        "same": "mesma mesmo igual iguais même identique | is_same is_duplicate duplicate match | label rótulo",
        "answer": "resposta réponse respuesta",
    },
    required=("a", "b", "same"),
)
_SAME = "same duplicate match paraphrase equivalent mesma mesmo igual iguais meme memes identique pareil gleich"
_DIFFERENT = "different diff differ distinct notsame diferente diferentes differente differentes verschieden"
LABELS = BOOLEANS | dict.fromkeys(_SAME.split(), True) | dict.fromkeys(_DIFFERENT.split(), False)

MOST_DRAFTED_FROM = 5000  # distinct questions
LEAST_SIMILARITY = 0.6  # below it, hardly a pair is served at any setting
BAND = 0.05
BATCH = 64


class Pair(NamedTuple):
    line: int
    a: str  # stored
    b: str  # asked
    same: bool
    answer: str


def read_pairs(source: Source) -> tuple[list[Pair], Document]:
    """Each pair once, so that repeats do not pass for evidence."""
    document = read_document(source, LAYOUT)
    groups = defaultdict(list)
    for pair in document.convert(lambda row: _pair(row, document)):
        if pair:
            groups[pair.a, pair.b].append(pair)
    pairs = []
    for first, *others in groups.values():
        if any(other.same != first.same for other in others):
            cause = f"marked both same and different, on lines {', '.join(str(p.line) for p in (first, *others))}"
            document.problems.append(Remark(first.line, cause))
        else:
            pairs.append(first)
            document.notes += [Remark(other.line, "repeats an earlier pair") for other in others]
    if not pairs:
        raise document.nothing_in(source, "pairs in columns a and b, marked yes or no in a column named same")
    return pairs, document


def _pair(row: Row, document: Document) -> Pair | None:
    if not (row.text("a") and row.text("b")):
        raise RowError("a pair needs a question in both a and b")
    if (same := row.flag("same", LABELS)) is None:
        document.notes.append(Remark(row.line, "not yet marked same or different"))
        return None
    return Pair(row.line, row.text("a"), row.text("b"), same, row.text("answer"))


def draft_pairs(config: Config, profile: str, history: list[Asked], path: Path, count: int) -> int:
    """Pairs questions with their nearest earlier ones, evenly over the similarities at which the cache must decide."""
    import numpy as np

    from semcached.encoder.embed import Encoder

    if path.exists():
        raise InvalidError(f"{path} exists and may hold labels; name another file")
    encoder, chance = Encoder.load(config.model, config.model_dir), random.Random(0)
    texts = dict.fromkeys(asked.question for asked in history if not asked.bypass and asked.profile == profile)
    settings = config.settings(profile)
    readings = [read_under(settings, text) for text in chance.sample(list(texts), min(len(texts), MOST_DRAFTED_FROM))]
    questions = list({r.key: r.text for r in readings if not (r.payload or question_bypass(r))}.values())
    if len(questions) < 2:
        raise InvalidError(f"the history has too few cacheable questions in the profile {profile!r} to pair")

    vectors = np.empty((len(questions), len(encoder.probe)), np.float32)
    with bulk.progress("Embedding", len(questions)) as bar:
        for start in range(0, len(questions), BATCH):
            vectors[start : start + BATCH] = encoder.embed(batch := questions[start : start + BATCH])
            bar.update(len(batch))
    bands = defaultdict(list)
    for later in range(1, len(questions)):
        similarities = vectors[:later] @ vectors[later]
        if (similarity := float(similarities.max())) >= LEAST_SIMILARITY:
            bands[min(similarity, 0.999) // BAND].append((questions[similarities.argmax()], questions[later]))
    in_turn = sorted((turn, chance.random(), pair) for band in bands.values() for turn, pair in enumerate(band))
    chosen = [csv_line([*pair, ""]) for _, _, pair in in_turn[:count]]
    path.write_text("".join([BOM, csv_line(["a", "b", "same"]), *chosen]), encoding="utf-8", newline="")
    return len(chosen)
