"""Carries a built model to a machine with no network, as a zip file with a checksum for each member."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from semcached.encoder.embed import Encoder, prepare
from semcached.encoder.models import MANIFEST_FILE, MODELS, Model
from semcached.errors import InvalidError, ModelError

CHECKSUMS_FILE = "SHA256SUMS"
_CHECKSUM_LINE = re.compile(r"^([0-9a-f]{64})  (\w[\w.-]*)$", re.MULTILINE)  # plain names only, never a path


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def pack(model: Model, model_dir: Path, archive: Path) -> None:
    """Fetches and builds the model first if need be. The archive appears whole or not at all."""
    if not archive.absolute().parent.is_dir():
        raise InvalidError(f"cannot write {archive}: no such folder")
    folder = prepare(model, model_dir)
    checksums = {file.name: checksum(file) for file in sorted(folder.iterdir())}
    if json.loads((folder / MANIFEST_FILE).read_bytes())["sha256"] not in checksums.values():
        raise ModelError(f"the weights in {folder} are damaged: delete that folder to rebuild it")
    with tempfile.TemporaryDirectory(dir=archive.absolute().parent) as scratch:
        draft = Path(scratch) / "pack.zip"
        with zipfile.ZipFile(draft, "w", strict_timestamps=False) as packed:
            listing = "".join(f"{digest}  {name}\n" for name, digest in checksums.items())
            packed.writestr(f"{folder.name}/{CHECKSUMS_FILE}", listing)
            for name in checksums:
                packed.write(folder / name, f"{folder.name}/{name}")
        draft.replace(archive)


def install(archive: Path, model_dir: Path, sha256: str | None = None) -> Model:
    """Replaces the installed model, if any, only once the new one has passed its checksums and has run here."""
    if sha256 is not None and checksum(archive) != sha256.strip().lower():
        raise InvalidError(f"{archive} does not have the checksum given; copy it again")
    model_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=model_dir, suffix=".unpacking") as name:
        scratch = Path(name)
        try:
            model = _unpack(archive, scratch)
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError, RuntimeError) as error:
            raise InvalidError(f"{archive} is damaged, or was not made by `semcached model pack`: {error}") from error
        Encoder.load(model.alias, scratch)
        os.sync()
        folder = model.folder(model_dir)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # a daemon may be trying to build the same model
            if folder.exists():
                folder.rename(scratch / "replaced")
            model.folder(scratch).rename(folder)
    return model


def _unpack(archive: Path, scratch: Path) -> Model:
    with zipfile.ZipFile(archive) as packed:
        names = packed.namelist()
        model = next((model for model in MODELS if f"{model.folder(scratch).name}/{CHECKSUMS_FILE}" in names), None)
        if model is None:
            raise InvalidError(f"{archive} holds no model that this version uses; pack it with the same version")
        folder = model.folder(scratch)
        folder.mkdir()
        for digest, name in _CHECKSUM_LINE.findall(packed.read(f"{folder.name}/{CHECKSUMS_FILE}").decode()):
            with packed.open(f"{folder.name}/{name}") as source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target)
            if checksum(folder / name) != digest:
                raise ValueError(f"{name} fails its checksum")
    if not (folder / MANIFEST_FILE).exists():  # or loading would try to fetch the model
        raise ValueError(f"{MANIFEST_FILE} is missing")
    return model
