"""The encoders that semcached builds itself, and for which the verifier's weights were fitted."""

from pathlib import Path
from typing import NamedTuple

MODEL_FILE = "model.onnx"
PIECES_FILE = "sentencepiece.bpe.model"
MANIFEST_FILE = "semcached.json"


class Model(NamedTuple):
    alias: str
    repository: str
    revision: str
    window: int  # tokens, as trained; the tokenizer's own files claim more
    extra_files: tuple[str, ...] = ()

    def folder(self, model_dir: Path) -> Path:
        return model_dir / f"{self.alias}-{self.revision[:8]}"


MODELS = (
    Model(
        "multilingual",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        128,
        (PIECES_FILE,),
    ),
    Model("english", "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 256),
)


def built_in(name: str) -> Model | None:
    return next((model for model in MODELS if name in (model.alias, model.repository)), None)
