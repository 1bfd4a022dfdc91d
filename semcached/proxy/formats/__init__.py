"""The cached routes, one module a wire format. Nothing here does I/O or reads the clock."""

from semcached.proxy.formats.anthropic import AnthropicMessages
from semcached.proxy.formats.base import Format
from semcached.proxy.formats.ollama import OllamaChat, OllamaGenerate
from semcached.proxy.formats.openai import OpenAIChat

FORMATS: dict[str, Format] = {
    "/v1/chat/completions": OpenAIChat(),
    "/chat/completions": OpenAIChat(),
    "/v1/messages": AnthropicMessages(),
    "/api/chat": OllamaChat(),
    "/api/generate": OllamaGenerate(),
}


def error_format(path: str) -> Format:
    """The format whose errors a client of this path, cached or not, can read."""
    if path.startswith("/api/"):
        return FORMATS["/api/chat"]
    return FORMATS["/v1/messages" if path.startswith("/v1/messages") else "/v1/chat/completions"]
