"""A stand-in for a model's server, in every format that the sidecar caches. It shares no code with the sidecar.

with Upstream() as upstream:
    upstream.plan("Why?", text="Because.", ending="length")
    ...  # call upstream.url
    assert upstream.count("Why?") == 1
"""

import asyncio
import itertools
import json
import re
import socket
import threading
from dataclasses import dataclass, field

from aiohttp import web

FORMATS = {
    "openai": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "chat": "/api/chat",
    "generate": "/api/generate",
}
PROMPT_TOKENS = 37
CONTEXT = [7, 8, 9]


@dataclass
class Plan:
    """How to answer a question."""

    text: str | None = None  # None takes the upstream's `answer`
    reasoning: str = ""
    reasoning_field: str = "reasoning_content"
    ending: str = "stop"  # or length, tool, error (an event), cut (the body ends), drop (the connection does)
    status: int = 200
    gate: threading.Event | None = None  # a stream waits for it after its first word, a whole reply before it starts
    pause: float = 0  # seconds between a stream's first word and the rest
    silent: bool = False  # never sends even a status
    chunks: list[bytes] | None = None  # the body, verbatim
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    method: str
    target: str
    headers: object
    raw: bytes
    question: str | None = None  # set on a generation
    abandoned: bool = False  # the caller hung up first

    @property
    def body(self):
        return json.loads(self.raw)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Upstream:
    def __init__(self, answer=None, port=0):
        """`answer` maps a question to its answer. By default each generation's is different."""
        self.answer = answer or (lambda _: f"Open the settings page and follow guide {self._word()} to the end.")
        self.port = port
        self.seen = []
        self.keys = None  # a set makes generation need one of them; listings stay open, as llama.cpp's do
        self.key_refusal = 401
        self.invalid_status = 400  # at 422 the body is checked before the key, as in a FastAPI handler
        self.digests = {"m:latest": "first"}
        self.running = self.most_running = 0
        self._plans = {}
        self._numbers = itertools.count()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._runner = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def plan(self, question, **how):
        self._plans[question] = Plan(**how)

    def generations(self, question=None):
        return [seen for seen in self.seen if seen.question is not None and question in (None, seen.question)]

    def count(self, question=None):
        return len(self.generations(question))

    def reset(self):
        self.seen, self._plans, self.keys, self.most_running = [], {}, None, 0
        self.key_refusal, self.invalid_status = 401, 400
        self.start()

    def start(self):
        """Comes back on the same port after `stop`."""
        if not self._runner:
            asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def stop(self):
        if runner := self._runner:
            self._runner = None
            asyncio.run_coroutine_threadsafe(runner.cleanup(), self._loop).result()

    def __enter__(self):
        self._thread.start()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=1024).start()
        self.port = self._runner.addresses[0][1]

    def _word(self):
        return "".join(chr(ord("a") + int(digit)) for digit in f"{next(self._numbers):04}")

    async def _handle(self, request):
        seen = Seen(request.method, request.raw_path, request.headers, await request.read())
        self.seen.append(seen)
        if request.path == "/api/tags":
            models = [{"name": name, "model": name, "digest": digest} for name, digest in self.digests.items()]
            return web.json_response({"models": models})
        if request.path == "/v1/models":
            return web.json_response({"object": "list", "data": [{"id": name} for name in self.digests]})
        key = request.headers.get("X-Api-Key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.keys is not None and key not in self.keys and (self.invalid_status != 422 or b"model" in seen.raw):
            return web.json_response({"error": {"message": "Invalid API Key"}}, status=self.key_refusal)
        kind = next((kind for kind, path in FORMATS.items() if path == request.path), None)
        if not kind or request.method != "POST":
            return web.json_response({"method": seen.method, "target": seen.target, "length": len(seen.raw)})
        try:
            seen.question = _question(seen.body)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return web.json_response({"error": {"message": "bad request"}}, status=self.invalid_status)
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            return await self._generate(request, kind, seen)
        except (asyncio.CancelledError, ConnectionError):
            seen.abandoned = True
            raise
        finally:
            self.running -= 1

    async def _generate(self, request, kind, seen):
        plan, body = self._plans.get(seen.question) or self._plans.get(None, Plan()), seen.body
        headers = dict(plan.headers)
        if origin := request.headers.get("Origin"):
            headers["Access-Control-Allow-Origin"] = origin
        streamed = body.get("stream", kind in ("chat", "generate"))
        if plan.silent:
            await asyncio.Event().wait()
        if not streamed or plan.status != 200:
            await _opened(plan.gate)
        if plan.status != 200:
            return web.json_response({"error": {"message": "planned"}}, status=plan.status, headers=headers)
        words = re.findall(r"\s*\S+|\s+", self.answer(seen.question) if plan.text is None else plan.text)
        speak = {"openai": _openai, "anthropic": _anthropic}.get(kind, _ollama)
        whole, opening, middle, closing, error = speak(body, plan, words, f"reply-{next(self._numbers)}")
        if not streamed and plan.chunks is None and plan.ending not in ("error", "cut", "drop"):
            return web.json_response(whole, headers=headers)
        if streamed:
            ending = {"error": error, "cut": [], "drop": []}.get(plan.ending, closing)
            chunks = [b"".join(opening + middle[:1]), *middle[1:], *ending]
        else:
            chunks = [b'{"error": "failed"}' if plan.ending == "error" else json.dumps(whole).encode()[:-20]]
        stream_type = "application/x-ndjson" if speak is _ollama else "text/event-stream"
        response = web.StreamResponse(
            headers={"Content-Type": stream_type if streamed else "application/json"} | headers
        )
        await response.prepare(request)
        for index, chunk in enumerate(plan.chunks or chunks):
            await response.write(chunk)
            if plan.pause and not index:
                await asyncio.sleep(plan.pause)
            await _opened(plan.gate)
        if plan.ending == "drop":
            request.transport.close()
        return response


async def _opened(gate):
    while gate and not gate.is_set():  # noqa: ASYNC110 (another thread sets it)
        await asyncio.sleep(0.005)


def _question(body):
    content = body["prompt"] if "prompt" in body else body["messages"][-1]["content"]
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _sse(data, event=None):
    return (f"event: {event}\n" * bool(event) + f"data: {json.dumps(data, ensure_ascii=False)}\n\n").encode()


def _openai(body, plan, words, name):
    head = {"id": name, "created": 1, "model": body.get("model"), "system_fingerprint": "fp"}
    usage = {
        "prompt_tokens": PROMPT_TOKENS,
        "completion_tokens": len(words),
        "total_tokens": PROMPT_TOKENS + len(words),
    }
    reason = {"tool": "tool_calls"}.get(plan.ending, plan.ending)
    more = {plan.reasoning_field: plan.reasoning} if plan.reasoning else {}
    if plan.ending == "tool":
        more["tool_calls"] = [{"index": 0, "id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}]

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return _sse(head | {"object": "chat.completion.chunk", "choices": [choice]})

    choice = {"index": 0, "message": {"role": "assistant", "content": "".join(words)} | more, "finish_reason": reason}
    counted = [_sse(head | {"object": "chat.completion.chunk", "choices": [], "usage": usage})] * bool(
        (body.get("stream_options") or {}).get("include_usage")
    )
    return (
        head | {"object": "chat.completion", "choices": [choice], "usage": usage},
        [chunk({"role": "assistant", "content": None} | more)],
        [chunk({"content": word}) for word in words],
        [chunk({}, reason), *counted, b"data: [DONE]\n\n"],
        [_sse({"error": {"message": "failed"}}), b"data: [DONE]\n\n"],
    )


def _anthropic(body, plan, words, name):
    def event(kind, **fields):
        return _sse({"type": kind} | fields, kind)

    def delta(index, **fields):
        return event("content_block_delta", index=index, delta={"type": f"{next(iter(fields))}_delta"} | fields)

    head = {"id": name, "type": "message", "role": "assistant", "model": body.get("model"), "stop_sequence": None}
    reason = {"stop": "end_turn", "length": "max_tokens", "tool": "tool_use"}.get(plan.ending, plan.ending)
    usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": len(words)}
    blocks = [{"type": "thinking", "thinking": plan.reasoning, "signature": "signed"}] * bool(plan.reasoning)
    start = head | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    opening, index = [event("message_start", message=start), event("ping")], len(blocks)
    if blocks:
        opening += [
            event("content_block_start", index=0, content_block={"type": "thinking", "thinking": "", "signature": ""}),
            delta(0, thinking=plan.reasoning),
            delta(0, signature="signed"),
            event("content_block_stop", index=0),
        ]
    return (
        head | {"content": [*blocks, {"type": "text", "text": "".join(words)}], "stop_reason": reason, "usage": usage},
        [*opening, event("content_block_start", index=index, content_block={"type": "text", "text": ""})],
        [delta(index, text=word) for word in words],
        [
            event("content_block_stop", index=index),
            event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": len(words)}),
            event("message_stop"),
        ],
        [event("error", error={"type": "overloaded_error", "message": "failed"})],
    )


def _ollama(body, plan, words, _):
    def said(text, thinking="", **more):
        extra = {"thinking": thinking} if thinking else {}
        if plan.ending == "tool":
            extra["tool_calls"] = [{"function": {"name": "f", "arguments": {}}}]
        what = (
            {"response": text} | extra
            if "prompt" in body
            else {"message": {"role": "assistant", "content": text} | extra}
        )
        return {"model": body.get("model"), "created_at": "2001-01-01T00:00:00Z", "done": False} | what | more

    def line(data):
        return json.dumps(data, ensure_ascii=False).encode() + b"\n"

    end = {"done": True, "done_reason": "stop" if plan.ending == "tool" else plan.ending, "eval_duration": 5000}
    end |= {"prompt_eval_count": PROMPT_TOKENS, "eval_count": len(words)} | (
        {"context": CONTEXT} if "prompt" in body else {}
    )
    return (
        said("".join(words), plan.reasoning, **end),
        [line(said("", plan.reasoning))] * bool(plan.reasoning),
        [line(said(word)) for word in words],
        [line(said("", **end))],
        [line({"error": "failed"})],
    )
