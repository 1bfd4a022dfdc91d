"""One client's request on a cached route, and its scope."""

import time
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct, field

from semcached.config import ProxySettings, Settings
from semcached.proxy.formats.base import Completion, Format
from semcached.proxy.formats.chat import Chat
from semcached.proxy.headers import Caller, Controls
from semcached.records import LONGEST_NAME, Context, Count, LookupRequest, StoreRequest, chat_binding


class Exchange(Struct):
    request: web.Request
    wire: Format
    body: bytes
    chat: Chat
    controls: Controls
    caller: Caller
    revision: str = ""
    context: Context | None = None
    began: float = field(default_factory=time.monotonic)

    @property
    def target(self) -> str:
        return self.request.rel_url.raw_path_qs

    def set_context(self, proxy: ProxySettings, settings: Settings, *, accepted: bool) -> None:
        """Everything but the question that may change the answer, or who may see it."""
        chat, caller = self.chat, self.caller
        self.context = {
            "route": self.request.path,
            "model": chat.model,
            "revision": [self.revision, proxy.model_revision],
            "messages": chat.rest["messages"],
            "fields": {name: text for name, text in chat.rest["fields"].items() if name not in proxy.ignored_fields},
            "headers": ascii(caller.options),
            "credential": None if settings.share_across_credentials and accepted else caller.credential,
            "user": None if settings.share_across_users else [chat.user, ascii(caller.user)],
        }

    def warmed_contexts(self) -> list[Context | None]:
        if not self.chat.plain:
            return []
        bound = chat_binding(self.chat.model, self.chat.system)
        return [bound] if bound["system"] else [bound, None]

    def lookup_request(self, *, refresh: bool = False, probe: bool = False) -> LookupRequest:
        return LookupRequest(
            **self._scope(), max_age=self.controls.max_age, refresh=refresh or self.controls.no_cache, probe=probe
        )

    def store_request(self, completion: Completion, request_id: str, seconds: float) -> StoreRequest:
        return StoreRequest(
            **self._scope(),
            answer=completion.text,
            ttl=self.controls.ttl,
            sources=self.controls.sources,
            tokens=msgspec.convert(completion.tokens, Count),
            latency_ms=seconds * 1000,
            request_id=request_id,
            extra=completion.extra,
        )

    def _scope(self) -> dict[str, Any]:
        return {
            "question": self.chat.question,
            "profile": self.controls.profile,
            "kb_version": self.controls.kb_version,
            "context": self.context,
            "model": self.chat.model[:LONGEST_NAME] or None,
        }
