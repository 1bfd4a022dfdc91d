"""Runs GPTCache in an environment of its own, so that it can be timed in turns with semcached."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

PACKAGES = ["gptcache==0.1.44", "faiss-cpu", "sqlalchemy", "sentence-transformers"]
SPINNING = 0.3  # seconds for which PyTorch's threads may keep the cores after its turn


class Peer:
    def __init__(self, process):
        self.process = process

    def call(self, method, *arguments):
        """A method of `gptcache_peer.Timed`."""
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        time.sleep(SPINNING)
        return reply


@contextmanager
def gptcache(environment):
    python = environment.absolute() / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
    # GPTCache installs whatever it lacks, with the first pip on the path.
    variables = os.environ | {"PATH": f"{python.parent}:{os.environ['PATH']}"}
    command, pipe = [python, Path(__file__).with_name("gptcache_peer.py")], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=variables) as process:
        yield Peer(process)
