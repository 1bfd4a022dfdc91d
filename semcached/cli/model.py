"""Prepares the encoder ahead of its first use, here or for a machine with no network."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from semcached.cli.common import json_option, say, say_json
from semcached.config import Config, load_config
from semcached.encoder.models import MODELS, Model, built_in
from semcached.errors import InvalidError

ARCHIVE = click.Path(path_type=Path, dir_okay=False)
model_option = click.option("--model", metavar="NAME", help="multilingual or english.  [default: the configured one]")


def with_model_config(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that locate the models, and passes the command a `config` in their place."""

    @click.option("--model-dir", type=click.Path(path_type=Path), metavar="DIR", help="Where models are kept.")
    @click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="The TOML configuration.")
    @functools.wraps(command)
    def run(*, config: Path | None, model_dir: Path | None, model: str | None = None, **options: Any) -> None:
        command(config=load_config(config, model_dir=model_dir, model=model), **options)

    return run


@click.group("model")
def model_command() -> None:
    """Fetch the encoder, or carry it to a machine with no network.

    \b
    Examples:
      semcached model fetch
      semcached model pack model.zip       # on a machine with a network
      semcached model install model.zip    # on the one without
    """


@model_command.command("fetch")
@model_option
@json_option
@with_model_config
def fetch_command(config: Config, as_json: bool) -> None:
    """Download and build the model, and check that it runs.

    \b
    Example:
      semcached model fetch --model english
    """
    from semcached.encoder.embed import Encoder

    Encoder.load(config.model, config.model_dir)
    model = built_in(config.model)
    _say_ready(model.alias if model else config.model, model.folder(config.model_dir) if model else None, as_json)


@model_command.command("pack")
@click.argument("archive", type=ARCHIVE)
@model_option
@json_option
@with_model_config
def pack_command(config: Config, archive: Path, as_json: bool) -> None:
    """Write the built model to one file, and print its checksum.

    \b
    Example:
      semcached model pack model.zip
    """
    from semcached.encoder.pack import checksum, pack

    model = _packable(config.model)
    pack(model, config.model_dir, archive)
    sha256, size = checksum(archive), archive.stat().st_size
    if as_json:
        say_json({"model": model.alias, "archive": str(archive), "bytes": size, "sha256": sha256})
    else:
        say(f"Packed the {model.alias} model, {size / 1e6:.0f} MB. On the other machine, run:")
        say(f"  semcached model install {archive.name} --sha256 {sha256}")


@model_command.command("install")
@click.argument("archive", type=ARCHIVE)
@click.option("--sha256", metavar="HEX", help="What `pack` printed. Each file inside is checked even without it.")
@json_option
@with_model_config
def install_command(config: Config, archive: Path, sha256: str | None, as_json: bool) -> None:
    """Check a packed model and install it, with no network.

    \b
    Example:
      semcached model install model.zip
    """
    from semcached.encoder.pack import install

    model = install(archive, config.model_dir, sha256)
    _say_ready(model.alias, model.folder(config.model_dir), as_json)
    if model != built_in(config.model):
        click.echo(f'To use it, set model = "{model.alias}" in the configuration.', err=True)


def _packable(name: str) -> Model:
    if model := built_in(name):
        return model
    aliases = " and ".join(model.alias for model in MODELS)
    raise InvalidError(f"only {aliases} can be packed; for {name!r}, copy its folder and name that as the model")


def _say_ready(name: str, folder: Path | None, as_json: bool) -> None:
    if as_json:
        say_json({"model": name, "folder": folder and str(folder)})
    else:
        say(f"The {name} model is ready{f' in {folder}' if folder else ''}")
