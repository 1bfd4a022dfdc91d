"""Each official client, asking one question. All return the reply's text and headers.

They ask for one sentence, since a small real model runs on to its token limit otherwise.
"""

import anthropic
import ollama
import openai


def _openai(url, headers, model, question, stream, key):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=key, default_headers=headers, max_retries=0) as client:
        messages = [{"role": "user", "content": question}]
        raw = client.chat.completions.with_raw_response.create(
            model=model, messages=messages, stream=stream, temperature=0, max_tokens=20, stop=["."]
        )
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in raw.parse() if chunk.choices), raw.headers
        return raw.parse().choices[0].message.content, raw.headers


def _anthropic(url, headers, model, question, stream, key):
    with anthropic.Anthropic(base_url=url, api_key=key, default_headers=headers, max_retries=0) as client:
        messages = [{"role": "user", "content": question}]
        request = {"model": model, "max_tokens": 20, "messages": messages}
        request |= {"stop_sequences": ["."], "extra_body": {"temperature": 0}}
        if stream:
            with client.messages.stream(**request) as events:
                return events.get_final_text(), events.response.headers
        raw = client.messages.with_raw_response.create(**request)
        return raw.parse().content[-1].text, raw.headers


def _ollama(route):
    def ask(url, headers, model, question, stream, key):
        replies = []
        with ollama.Client(url, headers=headers, event_hooks={"response": [replies.append]}) as client:
            request = {
                "model": model,
                "stream": stream,
                "options": {"temperature": 0, "num_predict": 20, "stop": ["."]},
            }
            if route == "chat":
                parts = client.chat(messages=[{"role": "user", "content": question}], **request)
            else:
                parts = client.generate(prompt=question, **request)
            parts = list(parts) if stream else [parts]
        assert parts[-1].done
        return "".join(part.message.content if route == "chat" else part.response for part in parts), replies[0].headers

    return ask


_CLIENTS = {"openai": _openai, "anthropic": _anthropic, "chat": _ollama("chat"), "generate": _ollama("generate")}


def ask_with_sdk(kind, proxy, question, *, stream, model="m", key="unused"):
    return _CLIENTS[kind](proxy.url, proxy.headers, model, question, stream, key)
