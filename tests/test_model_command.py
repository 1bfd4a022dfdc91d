"""`semcached model`, against a stand-in hub that serves a tiny BERT in place of the English model."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import ascii_lowercase

import numpy as np
import pytest
from safetensors.numpy import save

from semcached.encoder.models import built_in
from tests.support import SEMCACHED, Daemon

MODEL = built_in("english")
WEIGHTS = "model.safetensors"
WIDTH = 32
WITHOUT_NETWORK = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"):
        sys.exit(f"{event}: {arguments}")
sys.addaudithook(refuse)
from semcached.cli import main
main()
"""


def tiny_bert():
    vocabulary = ["[PAD]", "[UNK]", *ascii_lowercase, *(f"##{letter}" for letter in ascii_lowercase), "?", "'"]
    dense = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
    dense = [f"encoder.layer.0.{name}" for name in (*dense, "intermediate.dense", "output.dense")]
    norms = [
        f"{name}.LayerNorm" for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output")
    ]
    tables = {"word": len(vocabulary), "position": MODEL.window, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, WIDTH) for name, rows in tables.items()}
    shapes |= {f"{name}.weight": (WIDTH, WIDTH) for name in dense} | {f"{name}.weight": WIDTH for name in norms}
    shapes |= {f"{name}.bias": WIDTH for name in dense + norms}
    random = np.random.default_rng(0)
    pieces = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    pieces |= {"max_input_chars_per_word": 100, "vocab": {token: number for number, token in enumerate(vocabulary)}}
    texts = {
        "config.json": {
            "hidden_size": WIDTH,
            "num_attention_heads": 2,
            "num_hidden_layers": 1,
            "layer_norm_eps": 1e-12,
        },
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Lowercase"},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "model": pieces,
        },
        "tokenizer_config.json": {"pad_token": "[PAD]"},
        "special_tokens_map.json": {"pad_token": "[PAD]", "unk_token": "[UNK]"},
    }
    weights = save({name: random.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()})
    return {name: json.dumps(value).encode() for name, value in texts.items()} | {WEIGHTS: weights}


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.files, self.sent = tiny_bert(), []
        self.breaks = False  # sends half of the weights, waits for `hang_up`, and refuses them from then on
        self.half_sent, self.hang_up = threading.Event(), threading.Event()
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "NO_PROXY": "127.0.0.1"}
        self.env |= {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_HUB_OFFLINE": "0", "SEMCACHED_MODEL": "english"}


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.removeprefix(f"/{MODEL.repository}/resolve/{MODEL.revision}/")
        content = self.server.files.get(name)
        if content is None or (self.server.breaks and self.server.half_sent.is_set()):
            return self.send_error(404)
        self.send_response(200)
        self.send_header("X-Repo-Commit", MODEL.revision)
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return name

    def do_GET(self):
        if not (name := self.do_HEAD()):
            return
        content = self.server.files[name]
        self.server.sent.append(name)
        if name == WEIGHTS and self.server.breaks:
            self.wfile.write(content[: len(content) // 2])
            self.server.half_sent.set()
            self.server.hang_up.wait(120)
        else:
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield hub
        hub.hang_up.set()
        hub.shutdown()


hub = pytest.fixture(serving)
lasting_hub = pytest.fixture(serving, scope="module")


def machine(daemon, hub):
    """Gives the daemon and its commands an empty model directory, and this hub."""
    daemon.models = daemon.folder / "models"
    daemon.env |= hub.env | {"SEMCACHED_MODEL_DIR": str(daemon.models), "HF_HOME": str(daemon.folder / "hub")}
    return daemon


@pytest.fixture
def box(daemon, hub):
    return machine(daemon, hub)


@pytest.fixture(scope="module")
def packed(lasting_hub, tmp_path_factory):
    online = machine(Daemon(tmp_path_factory.mktemp("online")), lasting_hub)
    return json.loads(online.cli("model", "pack", online.folder / "model.zip", "--json").stdout)


def failure(box, *arguments):
    result = box.cli("model", *arguments, check=False)
    assert result.returncode == 1
    assert not MODEL.folder(box.models).exists()
    return result.stderr.splitlines()[-1]


def test_a_cut_download_fails_in_one_line_and_a_rerun_fetches_only_what_is_missing(box, hub):
    hub.breaks = True
    hub.hang_up.set()
    assert failure(box, "fetch").startswith(f"Error: cannot fetch {MODEL.repository}")
    hub.breaks, hub.sent = False, []
    reply = json.loads(box.cli("model", "fetch", "--json").stdout)
    assert reply == {"model": "english", "folder": str(MODEL.folder(box.models))}
    assert hub.sent == [WEIGHTS]


def test_exact_hits_are_served_during_the_first_fetch_and_a_kill_leaves_no_half_model(box, hub):
    hub.breaks = True
    own_group = [sys.executable, "-c", "import os, sys; os.setsid(); os.execv(sys.argv[1], sys.argv[1:])"]
    box.start("", settle=False, command=[*own_group, *SEMCACHED])
    try:
        assert hub.half_sent.wait(120)
        box.client.store("Do you ship abroad?", "Yes, everywhere.")
        assert box.client.lookup("do you ship abroad").status == "exact"
        assert box.client.health().status == "starting"
    finally:
        os.killpg(box.process.pid, signal.SIGKILL)
        box.process.wait()
    assert not MODEL.folder(box.models).exists()
    hub.breaks = False
    box.cli("model", "fetch")
    assert [path for path in box.models.iterdir() if path.is_dir()] == [MODEL.folder(box.models)]


def test_a_packed_model_installs_and_loads_with_no_network(box, hub, packed):
    for arguments in (["install", packed["archive"], "--sha256", packed["sha256"]], ["fetch"]):
        command = [sys.executable, "-c", WITHOUT_NETWORK, "model", *arguments]
        result = subprocess.run(command, env=box.env, capture_output=True, text=True, check=False)
        assert result.stdout == f"The english model is ready in {MODEL.folder(box.models)}\n", result.stderr
    assert hub.sent == []


def test_damaged_weights_are_not_packed_and_an_install_replaces_them(box, packed):
    box.cli("model", "install", packed["archive"])
    weights = MODEL.folder(box.models) / "weights.bin"
    good = weights.read_bytes()
    weights.write_bytes(good[::-1])
    assert "damaged" in box.cli("model", "pack", box.folder / "again.zip", check=False).stderr
    box.cli("model", "install", packed["archive"])
    assert weights.read_bytes() == good


def test_another_checksum_is_refused(box, packed):
    assert "does not have the checksum given" in failure(box, "install", packed["archive"], "--sha256", "0" * 64)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name, data: (name, data[::-1] if name.endswith(".bin") else data), "weights.bin fails its checksum"),
        (lambda name, data: (name.replace("tokenizer.json", "other"), data), "is damaged"),
        (lambda name, data: (name.replace(MODEL.revision[:8], "0" * 8), data), "no model that this version uses"),
        (lambda name, data: (name, data.replace(b"  sem", b"  ../sem") if "SUMS" in name else data), "is missing"),
    ],
    ids=["altered", "incomplete", "another revision", "a path for a name"],
)
def test_a_changed_archive_installs_nothing(box, packed, change, message):
    with zipfile.ZipFile(packed["archive"]) as source, zipfile.ZipFile(box.folder / "changed.zip", "w") as target:
        for name in source.namelist():
            target.writestr(*change(name, source.read(name)))
    assert message in failure(box, "install", box.folder / "changed.zip")
    assert list(box.models.iterdir()) == []


def test_a_file_that_is_no_archive_is_refused(box):
    assert "was not made by" in failure(box, "install", box.config)


def test_only_a_built_in_model_can_be_packed(box):
    assert "only multilingual and english" in failure(box, "pack", box.folder / "model.zip", "--model", "my/own")
