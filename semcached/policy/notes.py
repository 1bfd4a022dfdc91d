"""What the verifier works out about an entry ahead of time, so that a lookup need not read 24 entries afresh."""

import re
import zlib
from collections.abc import Iterable
from itertools import pairwise

import msgspec
import numpy as np

from semcached.policy.vectors import Vector, VectorCache, unit
from semcached.policy.vetoes import is_name
from semcached.policy.wording.numerals import ORDINAL
from semcached.policy.wording.terms import Term, Text, read
from semcached.policy.wording.vocabulary import vocabulary

LONGEST_READ = 3000  # characters of an answer
MOST_SENTENCES = 8
MOST_TERMS = 160
SHORT_ANSWER = 12  # terms; in so few, every word is part of the point
FULL_SENTENCE = 18  # words; shorter sentences weigh less, so that greetings fade

_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+|(?<=[。！？])|\n+")
_MARKUP = re.compile(r"(?m)^\s*(?:\d{1,2}[.)]|[-*•>]|#+)\s+|\*\*|__")
_RANGE = re.compile(r"(?<=\d)[-–](?=\d)")


class Facts(msgspec.Struct, array_like=True, gc=False):
    """What an answer says. Terms are kept as hashes."""

    language: str
    reply: str
    terms: frozenset[int]
    numbers: frozenset[int]
    quantities: frozenset[tuple[int, int]]  # numbers and their units
    names: frozenset[int]
    negated: frozenset[int]
    opposed: frozenset[int]  # opposites of its terms that it does not use itself
    sequence: list[int]  # its first terms, in order
    echoed: frozenset[int]  # terms repeated from its question
    particulars: frozenset[int]  # those of them that are names, numbers and the like


class Notes(msgspec.Struct, array_like=True, gc=False):
    keys: frozenset[str]  # of the question
    asks: frozenset[str]
    facts: Facts
    vector: bytes  # of the answer, as int8; empty if not yet embedded
    packed_question: bytes  # a lookup unpacks only the few that it compares

    def question(self) -> Text:
        return _decode_text(zlib.decompress(self.packed_question))


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Notes).decode
_decode_text = msgspec.msgpack.Decoder(Text).decode


def take_notes(question: Text, answer: str, vector: Vector | None) -> Notes:
    packed = b"" if vector is None else np.rint(vector * (127 / np.abs(vector).max())).astype(np.int8).tobytes()
    facts = facts_of(answer, question)
    return Notes(content_keys(question), question.wording.asks, facts, packed, zlib.compress(encode(question)))


def content_keys(text: Text) -> frozenset[str]:
    return frozenset(term.key for term in text.wording.terms if term.kind != "light")


def answer_vector(answer: str, vectors: VectorCache) -> Vector:
    sentences = [sentence for sentence in _SENTENCE_END.split(_plain(answer)) if sentence.strip()] or ["."]
    sentences = sorted(sentences[: 2 * MOST_SENTENCES], key=len)[-MOST_SENTENCES:]
    weights = np.array([min(len(sentence) / 6, FULL_SENTENCE) for sentence in sentences], np.float32)
    return unit(weights**2 @ vectors.of(sentences))


def facts_of(answer: str, question: Text | None = None) -> Facts:
    plain = _RANGE.sub(" ", _plain(answer))
    text = read(plain)
    terms = text.wording.terms[:MOST_TERMS]
    keys = {term.key for term in terms}
    long = len(keys) > SHORT_ANSWER
    echoed: list[Term] = []
    if question:
        alike = text if text.language == question.language else read(plain, question.language)
        named = {term.key for term in alike.wording.terms if term.kind == "name" and term.zipf < 4.5}
        echoed = [term for term in question.wording.terms if term.key in alike.wording.keys]
        particulars = [term.key for term in echoed if is_particular(term) or term.key in named]
    rivals = vocabulary(text.language).rivals
    return Facts(
        language=text.language,
        reply=text.wording.reply,
        terms=hashes([*keys, *(term.key for term in echoed), *["1"] * text.wording.says_one]),
        # In a long answer, an ordinal is a "first step" rather than a fact.
        numbers=hashes(term.key for term in terms if term.kind == "number" and not (long and _is_ordinal(term))),
        quantities=frozenset(
            (key_hash(number.key), key_hash(measure.key))
            for pair in pairwise(terms)
            for number, measure in (pair, pair[::-1])
            if (number.kind, measure.kind) == ("number", "unit")
        ),
        names=hashes(
            term.key for term in terms if term.kind == "name" or (term.kind == "symbol" and len(term.key) > 1)
        ),
        negated=hashes(text.wording.negated[:MOST_TERMS]),
        opposed=hashes(sorted({rival for key in keys for rival in rivals.get(key, ())} - keys)[:64]),
        sequence=[key_hash(term.key) for term in terms[:24]],
        echoed=hashes(term.key for term in echoed),
        particulars=hashes(particulars if question else ()),
    )


def is_particular(term: Term) -> bool:
    return is_name(term) or term.kind in ("number", "time", "symbol")


def _is_ordinal(term: Term) -> bool:
    return term.key.endswith(ORDINAL)


def key_hash(key: str) -> int:
    return zlib.crc32(key.encode(errors="replace"))


def hashes(keys: Iterable[str]) -> frozenset[int]:
    return frozenset(map(key_hash, keys))


def _plain(answer: str) -> str:
    return _MARKUP.sub("", answer[:LONGEST_READ])
