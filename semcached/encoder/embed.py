"""Runs an encoder through fastembed."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from fastembed.text.custom_text_embedding import CustomTextEmbedding
from fastembed.text.text_embedding_base import TextEmbeddingBase
from numpy.typing import NDArray

from semcached.encoder.models import MANIFEST_FILE, MODEL_FILE, PIECES_FILE, Model, built_in
from semcached.encoder.pieces import Pieces
from semcached.errors import ModelError

Vector = NDArray[np.float32]

PROBES = (
    "How long does delivery take?",
    "Posso cancelar depois de 30 dias?",
    "Comment changer mon mot de passe si je n'ai plus accès à ma messagerie ?",
    "refund",
)
_CORES = os.cpu_count() or 1
BATCH = 4  # texts in one run; more no longer fit the processor's cache
UNKNOWN_TOKENS = ("<unk>", "[UNK]")
LONGEST_TEXT = 4000  # characters; tokenising costs time even where the window then cuts the text


class _Embedding(CustomTextEmbedding):
    @classmethod
    def add_extra_session_options(cls, session_options: Any, extra_options: dict[str, Any]) -> None:
        # Helper threads would otherwise spin on after each run, on cores that the language model wants.
        session_options.add_session_config_entry("session.force_spinning_stop", "1")

    def _pool(self, embeddings: Any, attention_mask: Any = None) -> Any:
        """The sum, which points the way that the mean does, and costs a fraction of fastembed's."""
        return (attention_mask[:, None].astype(embeddings.dtype) @ embeddings)[:, 0]


class _PieceEmbedding(_Embedding):
    def _load_tokenizer(self, model_dir: Path) -> None:
        self.tokenizer = Pieces(model_dir)  # type: ignore[assignment]

    def _batch_tokenizer(self, **kwargs: Any) -> None:
        return None

    def _token_counts(self, texts: Iterable[str], batch_size: int = 256) -> list[int]:
        return [len(self.tokenize([text])[0].ids) for text in texts]


class Encoder:
    """May be shared between threads."""

    def __init__(self, open_model: Callable[[int], TextEmbeddingBase], name: str, threads: int) -> None:
        self.name, self._narrow = name, open_model(1)
        # Threads halve the time on an idle processor, but on a busy one they only wait for each other.
        self._wide = open_model(threads) if threads > 1 else None
        self._spare_cores_needed = threads - 1
        self._tokenizer: Any = self._narrow.tokenizer  # type: ignore[attr-defined]
        self._window: int = self._tokenizer.truncation["max_length"]
        self._unknown = {self._tokenizer.token_to_id(token) for token in UNKNOWN_TOKENS}
        self.probe: Vector = self.embed(PROBES[:1])[0]

    @classmethod
    def load(cls, name: str, model_dir: Path, threads: int = 1) -> Self:
        """`name` is a built-in model, a folder, or any model that fastembed knows."""
        try:
            if model := built_in(name):
                return cls._from_built(model, model_dir, threads)
            if Path(name).is_dir():
                return cls.from_folder(Path(name), model_dir, threads)
            return cls(lambda count: TextEmbedding(name, cache_dir=str(model_dir), threads=count).model, name, threads)
        except ModelError:
            raise
        except Exception as error:  # onnxruntime and tokenizers raise bare Exceptions
            raise ModelError(f"cannot load the model {name!r}: {' '.join(str(error).split())}") from error

    @classmethod
    def from_folder(cls, folder: Path, model_dir: Path, threads: int, built: Model | None = None) -> Self:
        """A mean-pooled ONNX encoder, beside its tokenizer's files."""
        name = f"local/{os.urandom(8).hex()}"  # fastembed's registry is process-wide and refuses repeats
        TextEmbedding.add_custom_model(
            name,
            pooling=PoolingType.MEAN,
            normalization=False,
            sources=ModelSource(hf=name),
            dim=json.loads((folder / "config.json").read_bytes())["hidden_size"],
            model_file=MODEL_FILE if (folder / MODEL_FILE).exists() else f"onnx/{MODEL_FILE}",
        )
        kind = _PieceEmbedding if built and PIECES_FILE in built.extra_files else _Embedding
        places: dict[str, Any] = {"cache_dir": str(model_dir), "specific_model_path": str(folder)}
        return cls(lambda count: kind(name, threads=count, **places), built.alias if built else str(folder), threads)

    @classmethod
    def _from_built(cls, model: Model, model_dir: Path, threads: int) -> Self:
        folder = prepare(model, model_dir)
        encoder = cls.from_folder(folder, model_dir, threads, model)
        if not encoder.probe @ json.loads((folder / MANIFEST_FILE).read_bytes())["probe"] > 0.97:
            raise ModelError(f"the model in {folder} gives wrong vectors here: delete that folder to rebuild it")
        return encoder

    def count_tokens(self, text: str) -> int | None:
        """None if the vector would miss part of the text: it overflows the window or has unknown tokens."""
        if not 0 < len(text) <= LONGEST_TEXT:
            return None
        tokens = self._tokenizer.encode(text).ids
        return len(tokens) if len(tokens) < self._window and self._unknown.isdisjoint(tokens) else None

    def embed(self, texts: Sequence[str]) -> Vector:
        """One unit vector a row."""
        model = self._wide if self._wide and _idle_cores() >= self._spare_cores_needed else self._narrow
        vectors = np.array(list(model.embed([text[:LONGEST_TEXT] for text in texts], batch_size=BATCH)), np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            raise ModelError("the encoder gave a zero or non-finite vector")
        unit: Vector = vectors / lengths
        return unit


def _idle_cores() -> int:
    """At this instant, by Linux's count of runnable threads."""
    try:
        with open("/proc/loadavg", "rb", buffering=0) as load:  # noqa: PTH123
            return _CORES - int(load.read(100).split()[3].partition(b"/")[0])
    except OSError:
        return 0


def prepare(model: Model, model_dir: Path) -> Path:
    """The model's folder, fetched and built first if need be."""
    folder = model.folder(model_dir)
    if not (folder / MANIFEST_FILE).exists():
        command = [sys.executable, "-m", "semcached.encoder.build", model.alias, str(model_dir)]
        environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        builder = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment, check=False)
        if builder.returncode:
            cause = builder.stdout.strip() or "interrupted"
            raise ModelError(f"cannot fetch {model.repository} ({cause}); see `semcached model --help`")
    return folder
