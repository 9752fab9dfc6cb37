"""A model in the cache is used without the Hub, within seconds, and never without a file that it may have."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest
from every_task import TEXTS
from helpers import ROOT, run_python, write_lines
from loopback_hub import published

CHAT, ENCODER = ROOT / "tests/format_1/chat", ROOT / "tests/format_1/fill-mask"
NOTICE = "does not answer, so the copy of"


@pytest.fixture
def name(request):
    """A name that no other test has put into the client's cache."""
    return "owner/" + "".join(filter(str.isalnum, request.node.name))[-80:]


@pytest.fixture
def silent():
    """A socket that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def address(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def connections(listener):
    listener.setblocking(False)
    count = 0
    while True:
        try:
            listener.accept()[0].close()
        except BlockingIOError:
            return count
        count += 1


def run(hub, code, endpoint=None, offline=False):
    """Run `code` as if in a new process, with shorter waits. Returns the lines that it printed."""
    endpoint = endpoint or hub.server.url
    settings = {"ENDPOINT": endpoint, "HF_HUB_OFFLINE": offline, "HF_HUB_ETAG_TIMEOUT": 30}
    settings["HUGGINGFACE_CO_URL_TEMPLATE"] = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    waits = "SHORT_WAIT=0.5, LONG_WAIT=0.5, " if endpoint != hub.server.url or hub.server.delay else ""
    return hub.python(
        "import tercet\nfrom unittest.mock import patch\n"
        f"with patch.multiple('huggingface_hub.constants', **{settings}), "
        f"patch.multiple('tercet.hub.offline', {waits}_silent=set(), _announced=set()):\n    {code}"
    ).splitlines()


def chat(name):
    return f"print(tercet.generate({name!r}, [[{{'role': 'user', 'content': 'Hi'}}]], temperature=0, max_new_tokens=4))"


def download(hub, name, *files):
    """Fill the cache as another library does, which asks only for the files that it needs."""
    hub.python(f"import huggingface_hub\nfor file in {files}: huggingface_hub.hf_hub_download({name!r}, file)")


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_model_that_was_used_once_needs_no_hub(is_mirror, hub, name, silent):
    hub.server.is_mirror = is_mirror
    published(hub, CHAT, name)
    expected = run(hub, chat(name))[-1]
    assert run(hub, chat(name), offline=True) == [expected]
    notice, result = run(hub, chat(name), address(silent))
    assert NOTICE in notice and result == expected
    assert connections(silent) == 1
    closed = address(silent)
    silent.close()
    assert run(hub, chat(name), closed) == [notice, expected]


def test_other_commands_need_no_hub_either(hub, name, silent, tmp_path):
    text = write_lines(tmp_path / "text.txt", TEXTS)
    published(hub, ENCODER, name)
    run(hub, f"tercet.fill_mask({name!r}, 'a [MASK]')")
    commands = [
        f"tercet.pipeline('fill-mask', {name!r})('a [MASK]')",
        f"tercet.plan({name!r})",
        f"tercet.convert({name!r}, {str(tmp_path / 'copy')!r}, to='tercet')",
        f"tercet.train('bert', model_name_or_path={name!r}, train_file={text!r}, max_steps=1, "
        f"output_dir={str(tmp_path / 'run')!r})",
    ]
    hub.server.requests.clear()
    printed = run(hub, "; ".join(commands), address(silent))
    assert sum(NOTICE in line for line in printed) == 1
    assert connections(silent) == 1 and not hub.server.requests


@pytest.mark.parametrize(("folder", "file"), [(CHAT, "chat_template.jinja"), (ENCODER, "modules.json")])
def test_a_file_that_the_cache_knows_nothing_of_does_not_count_as_absent(folder, file, hub, name, silent):
    repository = published(hub, folder, name)
    repository.files.setdefault(file, b"[]")
    download(hub, name, *(set(repository.files) - {file}))
    cache = Path(hub.settings["HF_HUB_CACHE"], "models--" + name.replace("/", "--"))
    for absent in {"special_tokens_map.json", "added_tokens.json", "chat_template.jinja"} - set(repository.files):
        (cache / ".no_exist" / repository.sha).mkdir(parents=True, exist_ok=True)
        (cache / ".no_exist" / repository.sha / absent).touch()
    load = "from tercet.architectures.loading import load; load({!r})".format
    with pytest.raises(ValueError, match=f"does not show whether {name} has a {file}, and HF_HUB_OFFLINE is set"):
        run(hub, load(name), offline=True)
    with pytest.raises(ValueError, match=f"has a {file}, and .* does not answer") as refusal:
        run(hub, load(name), address(silent))
    run(hub, load(str(refusal.value).rpartition("as the model: ")[2]), offline=True)
    run(hub, load(name))
    run(hub, load(name), offline=True)

    (cache / "snapshots" / repository.sha / file).unlink()
    with pytest.raises(ValueError, match=f"{file} of {name} is not in the cache"):
        run(hub, load(name), offline=True)


def test_a_model_from_hf_download_needs_no_hub(hub, name):
    published(hub, CHAT, name)
    hub.python(f"import huggingface_hub\nhuggingface_hub.snapshot_download({name!r})")
    assert run(hub, chat(name), offline=True) == run(hub, chat(str(CHAT)))


def test_a_tokenizer_alone_and_without_its_json_file_needs_no_hub(hub, name, silent):
    settings = b'{"tokenizer_class": "BertTokenizer"}'
    published(hub, CHAT, name).files = {"vocab.txt": b"[UNK]\n[CLS]\n[SEP]\ncat\n", "tokenizer_config.json": settings}
    code = f"from tercet.hub.download import load_tokenizer; print(load_tokenizer({name!r}).encode('cat'))"
    assert run(hub, code)[-1] == run(hub, code, address(silent))[-1] == "[1, 3, 2]"


def test_a_mirrors_404_is_not_final(hub, name):
    hub.server.is_mirror = True
    published(hub, CHAT, name)
    hub.server.broken = {"model.safetensors": 404}
    with pytest.raises(ValueError, match="has no weights"):
        run(hub, chat(name))
    hub.server.broken = {}
    run(hub, chat(name))


def test_a_listed_file_that_is_not_served_does_not_count_as_absent(hub, name):
    published(hub, CHAT, name)
    hub.server.broken = {"chat_template.jinja": 404}
    with pytest.raises(ValueError, match=r"has a chat_template\.jinja, but .* lacks it"):
        run(hub, chat(name))


@pytest.mark.slow
def test_a_model_that_is_not_cached_arrives_over_a_slow_link(hub, name):
    published(hub, CHAT, name)
    published(hub, CHAT, name + "-new")
    run(hub, chat(name))
    hub.server.delay = 0.6
    code = f"from tercet.hub.download import weight_files; print(weight_files({name!r}), weight_files('{name}-new'))"
    printed = run(hub, code)
    assert NOTICE in printed[0] and "-new/snapshots" in printed[-1]


def test_auto_takes_a_cached_second_choice_only_while_the_hub_is_silent(hub, name, silent):
    for one in (name, name + "-first"):
        published(hub, ENCODER, one)
    run(hub, f"tercet.fill_mask({name!r}, 'a [MASK]')")
    code = (
        "from types import SimpleNamespace as Model; "
        "from tercet.training.setup.auto import _first_available; "
        f"print(_first_available([Model(name=one, million_parameters=1, licence='') "
        f"for one in {[name + '-first', name]}]))"
    )
    assert run(hub, code, address(silent))[-1] == name
    assert connections(silent) == 1
    assert run(hub, code)[-1] == name + "-first"


@pytest.mark.slow
def test_the_command_ends_within_seconds_whatever_the_clients_timeout(hub, name, silent, tmp_path):
    published(hub, CHAT, name)
    run(hub, chat(name))
    cache = shutil.copytree(hub.settings["HF_HUB_CACHE"], tmp_path / "moved", symlinks=True)
    settings = hub.settings | {"HF_ENDPOINT": address(silent), "HF_HUB_ETAG_TIMEOUT": "1000000", "HF_HUB_CACHE": cache}
    command = "-m", "tercet", "generate", name, "Hi", "--max_new_tokens", 2
    started = time.monotonic()
    assert run_python(*command, env=os.environ | settings).stderr.count(NOTICE) == 1
    assert time.monotonic() - started < 90  # most of which is for importing torch on a busy machine
    assert connections(silent) == 1
