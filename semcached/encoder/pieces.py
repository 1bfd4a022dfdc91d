"""The multilingual model's own SentencePiece tokenizer, in the place of fastembed's.

Both give the same tokens, but fastembed's takes 250 MB and over a second to load this vocabulary, and this one 40 MB.
"""

import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sentencepiece import SentencePieceProcessor

from semcached.encoder.models import PIECES_FILE

START, PADDING, END, UNKNOWN = range(4)  # the model's numbering; every other piece is one above SentencePiece's


@lru_cache(maxsize=1)
def _load(file: Path) -> SentencePieceProcessor:
    """Shared by an encoder's two sessions."""
    return SentencePieceProcessor(model_file=str(file))


class Encoding(NamedTuple):
    ids: list[int]
    attention_mask: list[int]


class Pieces:
    """As much of a fastembed tokenizer as embedding needs."""

    padding = None

    def __init__(self, folder: Path) -> None:
        self._pieces = _load(folder / PIECES_FILE)
        self._window = json.loads((folder / "tokenizer_config.json").read_bytes())["model_max_length"]
        self.truncation = {"max_length": self._window}

    def token_to_id(self, token: str) -> int | None:
        return UNKNOWN if token == "<unk>" else None

    def encode(self, text: str) -> Encoding:
        pieces = self._pieces.encode(text)[: self._window - 2]
        ids = [START, *(piece + 1 if piece else UNKNOWN for piece in pieces), END]
        return Encoding(ids, [1] * len(ids))

    def encode_batch(self, texts: Iterable[str]) -> list[Encoding]:
        encodings = list(map(self.encode, texts))
        longest = max(len(encoding.ids) for encoding in encodings)
        for ids, mask in encodings:
            mask += [0] * (longest - len(ids))
            ids += [PADDING] * (longest - len(ids))
        return encodings
