import gc
import io
import random
from types import SimpleNamespace

import pytest
from helpers import CHINESE, SMALL, WORDS, sentences, write_lines
from hypothesis import settings
from transformers import AutoTokenizer

import tercet
from tercet.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Each run ends with a collection, which would search the libraries' million objects for a third of a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TERCET_CACHE", str(tmp_path_factory.mktemp("cache")))
        # A process imports `transformers_modules` once, so all its tests must keep a folder's code in one place.
        patch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path_factory.mktemp("modules")))
        patch.setenv("TERCET_DEVICE", "cpu")  # a test that is about a device names it
        yield


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process. Returns its exit status and what it printed."""

    def run(*arguments, stdin="", status=0):
        capsys.readouterr()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            main(list(map(str, arguments)))
            code = 0
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Word-for-word translation into Chinese, and documents of four-word sentences."""
    folder, generator = tmp_path_factory.mktemp("data"), random.Random(0)
    phrases = [generator.sample(WORDS, generator.randint(1, 4)) for _ in range(1500)]
    pairs = [f"{' '.join(words)}.\t{''.join(map(CHINESE.get, words))}。" for words in phrases]
    documents = [" ".join(" ".join(words) + "." for words in sentences(4, seed)) + "\n" for seed in range(300)]
    return SimpleNamespace(
        pairs=write_lines(folder / "pairs.tsv", pairs), text=write_lines(folder / "text.txt", documents)
    )


def trained(factory, task, **options):
    folder = factory.mktemp(task)
    return SimpleNamespace(folder=str(folder), metrics=tercet.train(task, output_dir=folder, **options))


@pytest.fixture(scope="session")
def translator(tmp_path_factory, files):
    shape = "hidden_size=64,encoder_layers=1,decoder_layers=2,dropout=0"
    options = {"config_overrides": shape, "vocab_size": 350, "max_steps": 300}  # too few pieces for Chinese phrases
    return trained(tmp_path_factory, "seq2seq", train_file=files.pairs, **options)


@pytest.fixture(scope="session")
def bert(tmp_path_factory, files):
    return trained(tmp_path_factory, "bert", train_file=files.text, config_overrides=SMALL, max_steps=250)


@pytest.fixture(scope="session")
def gpt(tmp_path_factory, files):
    options = {"config_overrides": SMALL + ",position_encoding=learned", "max_seq_length": 32, "max_steps": 150}
    return trained(tmp_path_factory, "gpt", train_file=files.text, **options)


@pytest.fixture(scope="session")
def chinese_tokenizer():
    return AutoTokenizer.from_pretrained("google-bert/bert-base-chinese")
