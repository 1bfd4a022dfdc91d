"""Fetches a model's weights and builds its int8 graph, once.

Run as a program, so that the gigabyte that building takes never stays in the daemon.
"""

import fcntl
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from semcached.encoder.embed import PROBES, Encoder
from semcached.encoder.graph import bert_graph
from semcached.encoder.models import MANIFEST_FILE, MODEL_FILE, Model, built_in
from semcached.encoder.pack import checksum

TOKENIZER_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
WEIGHTS_FILE = "model.safetensors"
# Seven bits, not eight: without VNNI, x86 sums pairs of products in 16 bits and would overflow.
# It also lets a model built on one processor run on any other.
INT8_PEAK = 63
LEAST_AGREEMENT = 0.97


def build(model: Model, model_dir: Path) -> None:
    """The model's folder appears whole or not at all, and a rerun keeps the files already fetched."""
    folder = model.folder(model_dir)
    downloads, draft = folder.with_suffix(".download"), folder.with_suffix(".draft")
    model_dir.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / MANIFEST_FILE).exists():
            return
        print(f"Fetching {model.repository}, once, into {model_dir}", file=sys.stderr)
        for name in (*TOKENIZER_FILES, *model.extra_files, WEIGHTS_FILE):
            hf_hub_download(model.repository, name, revision=model.revision, local_dir=downloads)
        for leftover in (draft, folder):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        _write_tokenizer(model, downloads, draft)
        _write_checked_graph(model, downloads, draft)
        os.sync()
        draft.rename(folder)
        shutil.rmtree(downloads)


def _write_tokenizer(model: Model, downloads: Path, draft: Path) -> None:
    for name in (*TOKENIZER_FILES, *model.extra_files):
        shutil.copyfile(downloads / name, draft / name)
    settings = draft / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_bytes()) | {"model_max_length": model.window}))


def _write_checked_graph(model: Model, downloads: Path, draft: Path) -> None:
    weights, config = load_file(downloads / WEIGHTS_FILE), json.loads((downloads / "config.json").read_bytes())
    data_file = draft / "weights.bin"

    def write_and_probe(peak: int | None) -> np.ndarray:
        data_file.unlink(missing_ok=True)
        # In a file of their own the weights are mapped, so words never seen cost no memory.
        graph = bert_graph(weights, config, peak)
        onnx.save(graph, draft / MODEL_FILE, save_as_external_data=True, location=data_file.name)
        return Encoder.from_folder(draft, draft.parent, threads=1, built=model).embed(PROBES)

    exact = write_and_probe(None)
    if (exact * write_and_probe(INT8_PEAK)).sum(axis=1).min() < LEAST_AGREEMENT:
        print("int8 is inaccurate on this processor; keeping float weights", file=sys.stderr)
        write_and_probe(None)
    data_file.chmod(0o644)
    (draft / MANIFEST_FILE).write_text(json.dumps({"sha256": checksum(data_file), "probe": exact[0].tolist()}))


if __name__ == "__main__":
    chosen = built_in(sys.argv[1])
    assert chosen
    try:
        build(chosen, Path(sys.argv[2]))
    except Exception as error:  # the hub's client raises many kinds; the parent reports one line
        print(str(error).strip().partition("\n")[0] or type(error).__name__)
        sys.exit(1)
