"""A plain HTTP client for the sidecar, and readers of each format that share no code with it."""

import http.client
import json
import os
from contextlib import closing, contextmanager
from dataclasses import dataclass

from tests.proxy.upstream import FORMATS, free_port


def start_sidecar(daemon, upstream, config="", *arguments, settle=False, **options):
    """Starts the daemon in front of the URL `upstream`, and returns a client."""
    port = free_port()
    daemon.start(config, "--upstream", upstream, "--listen", f"127.0.0.1:{port}", *arguments, settle=settle, **options)
    return Proxy(daemon, port)


def body_of(kind, question, *, stream=False, system=None, **fields):
    body = {"model": "m", "stream": stream} | ({"max_tokens": 100} if kind == "anthropic" else {})
    messages = [{"role": "user", "content": question}]
    if system and kind in ("anthropic", "generate"):
        body["system"] = system
    elif system:
        messages.insert(0, {"role": "system", "content": system})
    return body | ({"prompt": question} if kind == "generate" else {"messages": messages}) | fields


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    raw: bytes
    broken: bool = False  # the connection closed before the body's end

    @property
    def cache(self):
        """Cache-Status, as a dict."""
        name, *parameters = self.headers.get_all("Cache-Status")[-1].split("; ")
        assert name == "semcached"
        return {key: value or True for key, _, value in (part.partition("=") for part in parameters)}

    @property
    def outcome(self):
        return self.cache["detail"] if "hit" in self.cache else self.cache["fwd"]

    @property
    def events(self):
        lines = (line.removeprefix(b"data: ") for line in self.raw.split(b"\n"))
        return [json.loads(line) for line in lines if line.startswith(b"{")]

    @property
    def text(self):
        return self._said("content", "text", "response")

    @property
    def reasoning(self):
        return self._said("reasoning_content", "reasoning", "thinking")

    def _said(self, *names):
        def walk(value):
            items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
            return "".join(item if key in names and isinstance(item, str) else walk(item) for key, item in items)

        return walk(self.events)


class Pending:
    """A request that has been sent, and whose reply is read when the test chooses."""

    def __init__(self, connection):
        self.connection, self._response, self._raw = connection, None, b""

    def first_line(self):
        self._response = self._response or self.connection.getresponse()
        self._raw += self._response.readline()
        return self._raw

    def finish(self):
        response = self._response or self.connection.getresponse()
        try:
            return Reply(response.status, response.headers, self._raw + response.read())
        except http.client.IncompleteRead as error:
            return Reply(response.status, response.headers, self._raw + error.partial, broken=True)

    def leave(self):
        if self._response:
            self._response.close()
        self.connection.close()


class Proxy:
    def __init__(self, daemon, port, **controls):
        self.daemon, self.port, self.url = daemon, port, f"http://127.0.0.1:{port}"
        self.headers = {f"Semcached-{name.replace('_', '-')}": value for name, value in controls.items()}

    def fresh(self, profile=None):
        """A client whose requests share nothing with earlier ones."""
        name = os.urandom(6).hex()
        if profile:
            return Proxy(self.daemon, self.port, profile=profile, kb_version=name)
        return Proxy(self.daemon, self.port, profile=name)

    @property
    def profile(self):
        return self.headers.get("Semcached-profile", "default")

    def traffic(self):
        return self.daemon.client.stats()

    @contextmanager
    def sending(self, method, target, body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            data = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request(method, target, data, self.headers | (headers or {}))
            yield Pending(connection)

    def send(self, method, target, body=None, headers=None):
        with self.sending(method, target, body, headers) as pending:
            return pending.finish()

    def asking(self, question, kind="openai", *, headers=None, key=None, **fields):
        credential = {"Authorization": f"Bearer {key}"} if key else {}
        return self.sending("POST", FORMATS[kind], body_of(kind, question, **fields), credential | (headers or {}))

    def ask(self, question, kind="openai", **options):
        with self.asking(question, kind, **options) as pending:
            return pending.finish()
