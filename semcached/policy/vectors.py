"""Vectors of words and sentences that recur."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Vector]


class VectorCache:
    """Least recently used first out. May be shared between threads."""

    def __init__(self, embed: Embed, capacity: int) -> None:
        self._embed, self._capacity = embed, capacity
        self._vectors: OrderedDict[str, NDArray[np.float16]] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, texts: Sequence[str]) -> Vector:
        with self._lock:
            found = {text: self._vectors[text] for text in texts if text in self._vectors}
        if missing := [text for text in dict.fromkeys(texts) if text not in found]:
            found |= {text: row.astype(np.float16) for text, row in zip(missing, self._embed(missing), strict=True)}
        with self._lock:
            for text, vector in found.items():
                self._vectors[text] = vector
                self._vectors.move_to_end(text)
            while len(self._vectors) > self._capacity:
                self._vectors.popitem(last=False)
        return np.array([found[text] for text in texts], np.float32)


def unit(vectors: Vector) -> Vector:
    """A zero row stays zero."""
    scaled: Vector = vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-9)
    return scaled
