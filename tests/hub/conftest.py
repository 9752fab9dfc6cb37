import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest
from loopback_hub import TOKEN, Hub, as_client


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """Start the Hub, and a process for the client, which reads its endpoint only when it is imported."""
    server = Hub()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path_factory.mktemp("home")), "HF_HUB_DISABLE_XET": "1"}
    settings |= {"HF_HUB_CACHE": settings["HF_HOME"], "no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(name, value)
            client.submit(os.getpid).result()
        yield server, client, settings
    server.shutdown()


@pytest.fixture
def hub(served):
    server, client, settings = served
    server.reset()

    def python(program, status=0, token=TOKEN):
        code, output = client.submit(as_client, program, token).result()
        assert code == status, output
        return output

    def tercet(*arguments, **options):
        return python(f"from tercet.cli.main import main; main({list(map(str, arguments))})", **options)

    return SimpleNamespace(server=server, at=server.repositories, python=python, tercet=tercet, settings=settings)
