"""Settings, from flags, then the environment, then the TOML file."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from semcached.errors import InvalidError
from semcached.records import Name, Share, Ttl

SYSTEM_SOCKET = Path("/run/semcached.sock")
SMALLEST_SIZE_LIMIT = 2**20
Seconds = Annotated[float, Meta(gt=0)]


def _user_folder(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "semcached"


class Settings(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """What a profile can override."""

    enabled: bool = True
    semantic: bool = True
    ttl: Ttl = 86400
    reviewed_ttl: Ttl = 30 * 86400
    max_wrong_rate: Share = 0.01
    audit_rate: Share = 0.03
    min_similarity: Share = 0
    volatile_fields: tuple[str, ...] = ()
    question_path: str | None = None
    question_pattern: str | None = None
    share_across_credentials: bool = False
    share_across_users: bool = False
    judge: bool = False

    def __post_init__(self) -> None:
        try:
            if self.question_pattern is not None and not re.compile(self.question_pattern).groups:
                raise ValueError("question_pattern needs a group around the question")
        except re.error as error:
            raise ValueError(f"question_pattern: {error}") from error


class ProxySettings(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """The `[proxy]` table."""

    upstream: str | None = None
    listen: str = "127.0.0.1:11435"
    shadow: bool = False
    timeout: Seconds = 300  # the longest that the upstream may be silent, or a miss may queue
    client_timeout: Seconds = 60  # the longest that a client may leave a reply unread
    max_generations: Annotated[int, Meta(ge=1)] = 64
    max_queued: Annotated[int, Meta(ge=0)] = 1000
    max_body: Annotated[int, Meta(ge=1)] = 64 * 2**20
    open_routes: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    credential_headers: tuple[str, ...] = ()
    check_credentials: bool = True
    ignored_fields: tuple[str, ...] = ()
    model_revision: str = ""
    model_check_interval: Seconds = 5


class Config(Settings, frozen=True, kw_only=True):
    data_dir: Path = field(default_factory=lambda: _user_folder("XDG_DATA_HOME", ".local/share"))
    socket: Path | None = None
    socket_group: str | None = None
    model: str = "multilingual"
    model_dir: Path = field(default_factory=lambda: _user_folder("XDG_CACHE_HOME", ".cache") / "models")
    encoder_threads: Annotated[int, Meta(ge=1, le=64)] = min(2, os.cpu_count() or 1)
    size_limit: Annotated[int, Meta(ge=SMALLEST_SIZE_LIMIT)] = 2**30
    max_shards: Annotated[int, Meta(ge=1)] = 50_000
    lookup_deadline: Seconds = 1.5
    log_requests: bool = True
    log_questions: bool = False
    proxy: ProxySettings = ProxySettings()
    profiles: dict[Name, dict[str, Any]] = {}

    def settings(self, profile: str | None = None) -> Settings:
        """A profile's settings; with None, those of any profile that the file does not name."""
        common = {name: getattr(self, name) for name in Settings.__struct_fields__}
        return msgspec.convert(common | self.profiles.get(profile or "", {}), Settings)

    @property
    def own_socket(self) -> Path:
        return self.socket or self.data_dir / "semcached.sock"


def load_config(file: Path | None = None, **flags: Any) -> Config:
    """`flags` are top-level keys, None where not given."""
    file = file or _find_file()
    values = _read_file(file) if file else {}
    for name in ("socket", "data_dir", "model_dir", "model"):
        if value := os.environ.get(f"SEMCACHED_{name.upper()}"):
            values[name] = value
    values |= {name: value for name, value in flags.items() if value is not None}
    where = str(file or "settings")
    try:
        config = msgspec.convert(values, Config, dec_hook=lambda _, path: Path(path).expanduser().absolute())
        for profile in config.profiles:
            where = f"{file}, profile {profile!r}"
            config.settings(profile)
    except msgspec.ValidationError as error:
        raise InvalidError(f"{where}: {error}") from error
    return config


def _find_file() -> Path | None:
    if named := os.environ.get("SEMCACHED_CONFIG"):
        return Path(named)
    own = _user_folder("XDG_CONFIG_HOME", ".config") / "config.toml"
    return own if own.exists() else None


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values: dict[str, Any] = msgspec.toml.decode(file.read_text("utf-8-sig"))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InvalidError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from error
    for name in ("socket", "data_dir", "model_dir"):
        if isinstance(values.get(name), str):
            values[name] = file.parent / Path(values[name]).expanduser()
    return values
