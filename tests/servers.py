"""Starts the servers of other projects on the loopback interface, for as long as a test needs them."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest
from helpers import ROOT, free_port


def request(port, path, body=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request(
            "POST" if body else "GET", path, body and json.dumps(body), {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        text = response.read()
    finally:
        connection.close()
    if response.status != 200:
        raise ConnectionError(f"{path}: {response.status} {text}")
    return json.loads(text)


@contextmanager
def serving(*command, **environment):
    """Gives a function that posts to the server, once `/health` answers."""
    port = free_port()
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment) as server,
    ):
        try:
            deadline = time.monotonic() + 240
            while not is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"{command[0]} did not start:\n{log.read().decode(errors='replace')[-3000:]}")
                time.sleep(0.1)
            yield lambda path, **body: request(port, path, body)
        finally:
            server.kill()


def is_healthy(port):
    try:
        request(port, "/health")
    except ConnectionError:
        return False
    return True


def llama_server(path):
    program = shutil.which("llama-server") or shutil.which("llama-server", path=ROOT / ".venv/llama.cpp/bin")
    if program is None:
        stop = pytest.fail if os.environ.get("TERCET_REQUIRE_LLAMA_CPP") else pytest.skip
        stop("llama-server is not installed; run tools/install_llama_cpp.sh")
    return serving(program, "--model", path, "--threads", 1, "--parallel", 1, "--ctx-size", 256, "--no-warmup")
