"""The official clients against real Ollama and llama.cpp servers, which these tests start on loopback.

Needs `ollama` and `llama-server` on the PATH, and downloads a 270 MB model:

    SEMCACHED_TEST_REAL_SERVERS=1 pytest tests/proxy/test_real_servers.py
"""

import os
import re
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
import pytest

from semcached.proxy.formats import FORMATS
from semcached.records import chat_binding
from tests.proxy import upstream
from tests.proxy.sdks import ask_with_sdk
from tests.proxy.support import start_sidecar
from tests.support import Daemon, wait_for

pytestmark = pytest.mark.skipif(not os.environ.get("SEMCACHED_TEST_REAL_SERVERS"), reason="needs real model servers")

QUESTION = "What is the capital of France?"
KEY = "sk-real"
MODELFILE = '''FROM {weights}
TEMPLATE """{{{{- range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
'''


@contextmanager
def serving(command, health, env=None):
    def answers():
        assert process.poll() is None, f"{command[0]} has stopped"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(health):
                return True
        except OSError:
            return False

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(answers)
            yield
        finally:
            process.terminate()


@contextmanager
def sidecar(url):
    config = "audit_rate = 0\nproxy.model_check_interval = 0.2\nprofiles.judged = {judge = true, max_wrong_rate = 0}"
    with tempfile.TemporaryDirectory(prefix="sc-") as path, Daemon(Path(path)) as daemon:
        yield start_sidecar(daemon, url, config, settle=True)
        assert "Traceback" not in daemon.log.read_text()


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Yields the server's URL, and a function that runs the `ollama` command in its folder."""
    home, url = tmp_path_factory.mktemp("ollama"), f"http://127.0.0.1:{upstream.free_port()}"
    env = os.environ | {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_HOST": url}
    env |= {"OLLAMA_NO_CLOUD": "1"}
    wanted = ["config.json", "model.safetensors", "tokenizer*", "special_tokens_map.json"]
    huggingface_hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=wanted, local_dir=home / "w"
    )
    (home / "Modelfile").write_text(MODELFILE.format(weights=home / "w"))
    (home / "Terse").write_text("FROM m\nPARAMETER top_k 1\n")

    def run(*arguments):
        return subprocess.run(["ollama", *arguments], cwd=home, env=env, check=True, capture_output=True, text=True)

    with serving(["ollama", "serve"], url, env):
        run("create", "m")
        yield url, run


@pytest.fixture(scope="module")
def before_ollama(ollama):
    with sidecar(ollama[0]) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def before_llama(ollama):
    weights = re.search(r"^FROM (/.*)", ollama[1]("show", "m", "--modelfile").stdout, re.MULTILINE)[1]
    port = upstream.free_port()
    url = f"http://127.0.0.1:{port}"
    command = ["llama-server", "-m", weights, "--port", str(port), "--api-key", KEY, "-t", "1"]
    with serving([*command, "--chat-template", "chatml"], f"{url}/health"), sidecar(url) as proxy:
        yield proxy


@pytest.fixture(
    params=[
        *(("ollama", kind) for kind in ("openai", "anthropic", "chat", "generate")),
        *(("llama", kind) for kind in ("openai", "anthropic")),
    ],
    ids="-".join,
)
def route(request):
    server, kind = request.param
    return request.getfixturevalue(f"before_{server}").fresh(), kind


def test_a_miss_and_then_hits(route, stream):
    proxy, kind = route
    text, headers = ask_with_sdk(kind, proxy, QUESTION, stream=stream, key=KEY)
    assert "Paris" in text
    assert "fwd=miss" in headers["Cache-Status"]
    proxy.daemon.client.settle()
    for question, form, detail in ((QUESTION, stream, "exact"), (f"Hi, {QUESTION.lower()}", not stream, "semantic")):
        again, headers = ask_with_sdk(kind, proxy, question, stream=form, key=KEY)
        assert (again, headers["Cache-Status"].rpartition("=")[2]) == (text, detail)


def test_an_answer_cut_at_the_token_limit_is_not_stored(route, stream):
    proxy, kind = route
    limit = {"options": {"num_predict": 3}} if kind in ("chat", "generate") else {"max_tokens": 3}
    for _ in range(2):
        reply = proxy.ask("Why is the sky blue?", kind, stream=stream, key=KEY, **limit)
        assert (reply.status, reply.broken, reply.outcome) == (200, False, "miss")


def test_a_warmed_answer_serves_the_first_request_of_a_credential(route):
    proxy, kind = route
    proxy.daemon.client.store(
        QUESTION, "Paris, warmed.", profile=proxy.profile, context=chat_binding("m"), reviewed=True
    )
    assert proxy.ask(QUESTION, kind, key=KEY, headers={"X-Tenant": proxy.profile}).text == "Paris, warmed."


def test_the_credential_probe_is_refused_as_invalid(route, request):
    proxy, kind = route
    path = upstream.FORMATS[kind]
    reply = proxy.send("POST", path, FORMATS[path].invalid_request, {"Authorization": f"Bearer {KEY}"})
    # Where llama.cpp says 500, the request for one token settles it.
    assert reply.status in ((400, 500) if request.node.callspec.id == "llama-anthropic" else (400,)), reply.raw


def test_a_tiny_model_fails_the_judges_exam(before_llama):
    proxy = before_llama.fresh("judged")
    for question in (QUESTION, f"Hi, {QUESTION.lower()}"):
        ask_with_sdk("openai", proxy, question, stream=False, key=KEY)
        proxy.daemon.client.settle()
    wait_for(lambda: "failed the judge's exam" in proxy.daemon.log.read_text())


def test_llama_cpp_refuses_a_wrong_key_before_a_warmed_answer_is_served(before_llama):
    proxy = before_llama.fresh()
    proxy.daemon.client.store(QUESTION, "Paris, warmed.", profile=proxy.profile, reviewed=True)
    assert proxy.send("GET", "/v1/models").status == 200
    assert [proxy.ask(QUESTION, key=key).status for key in (None, "wrong", KEY)] == [401, 401, 200]
    assert "n_params" in (proxy.daemon.data_dir / "proxy.json").read_text()


def test_a_name_that_ollama_repoints_misses(before_ollama, ollama):
    proxy, run = before_ollama.fresh(), ollama[1]
    run("cp", "m", "moving")

    def outcome():
        return ask_with_sdk("chat", proxy, QUESTION, stream=False, model="moving")[1]["Cache-Status"]

    wait_for(lambda: "hit" in outcome() and "moving" in (proxy.daemon.data_dir / "proxy.json").read_text())
    wait_for(lambda: "hit" in outcome())
    run("create", "moving", "-f", "Terse")
    wait_for(lambda: "miss" in outcome(), 20)


def test_ollamas_other_routes(before_ollama):
    assert before_ollama.send("GET", "/api/tags").events[0]["models"]
    assert before_ollama.send("POST", "/api/show", {"model": "m"}).events[0]["template"]
    assert before_ollama.send("POST", "/api/generate", {"model": "m"}).events[0]["done_reason"] == "load"
    assert before_ollama.send("DELETE", "/api/delete", {"model": "m"}).status == 403
    assert before_ollama.ask(QUESTION, "chat", model="absent").status == 404
    assert before_ollama.ask(QUESTION, headers={"Origin": "https://other.example"}).status == 403
