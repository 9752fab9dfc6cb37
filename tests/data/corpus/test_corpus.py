"""The cache of ids, and streams."""

import json
import multiprocessing
import os
import signal
import time
from itertools import count
from pathlib import Path

import datasets
import numpy as np
import pytest
from every_task import KINDS, TEXTS
from helpers import SMALL, close, prepared_run, write_lines
from safetensors.torch import load_file

import tercet
from tercet.data.batching.ragged import Ragged
from tercet.storage.cache import cached_entry, hash_code
from tercet.tasks.base import Task
from tercet.tasks.translation.task import TranslationProcessor

QUICK = {"config_overrides": SMALL, "max_steps": 3}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def ids(task, **options):
    corpus = prepared_run(task, **{"config_overrides": SMALL, "fused_kernels": False, **options}).corpus
    table = {name: [column[row].tolist() for row in range(len(column))] for name, column in corpus.first_table.items()}
    return table, corpus.counts.to_dict(), corpus.validation_table["input_ids"].values.tolist()


CASES = {name: (task, row, options) for name, (task, row, options) in KINDS.items()}
CASES["several labels"] = "classify", lambda text: {"text": text, "labels": text.split()[:2]}, {}
CASES["sentence pairs"] = (
    "bert",
    lambda text: {"text": f"{text} {text} 北京。"},
    {"next_sentence": True, "whole_word_mask": True},
)


@pytest.mark.parametrize(("task", "row", "options"), CASES.values(), ids=CASES)
def test_ids_are_the_same_in_memory_in_parts_and_from_the_cache(task, row, options, cache, tmp_path, monkeypatch):
    options = options | {"train_file": write_lines(tmp_path / "a.jsonl", map(row, TEXTS)), "max_seq_length": 32}
    expected = ids(task, cache=False, **options)
    assert not cache.exists()
    monkeypatch.setattr("tercet.data.corpus.corpus._CHUNK_CHARACTERS", 100)
    monkeypatch.setattr("tercet.data.corpus.corpus._AUGMENTED_CHUNK_CHARACTERS", 100)
    assert ids(task, **options) == expected
    for task_class in Task.__subclasses__():
        monkeypatch.setattr(task_class, "read", None)
    monkeypatch.setattr("tercet.training.setup.tokenizer.train_tokenizer", None)
    assert ids(task, **options) == expected


def test_the_key_is_the_content_the_tokenizer_and_the_options(cli, cache, files, tmp_path):
    def entries(**options):
        ids("seq2seq", **{"train_file": files.pairs, **options})
        return len(list(cache.glob("ids-*/ids.arrow")))

    lines = Path(files.pairs).read_text("utf-8").splitlines()
    copy = write_lines(tmp_path / "copy.tsv", lines)
    assert entries() == entries(train_file=copy, seed=1, learning_rate=0.1) == 1
    times = os.stat(copy)
    write_lines(tmp_path / "copy.tsv", [lines[1], lines[0], *lines[2:]])
    os.utime(copy, ns=(times.st_atime_ns, times.st_mtime_ns))
    changes = {"train_file": copy}, {"vocab_size": 300}, {"max_seq_length": 8}, {"columns": "2,1"}
    assert [entries(**change) for change in changes] == [2, 3, 4, 5]

    (cache / "mine.txt").write_text("")
    assert sum("1,4" in line and "pairs.tsv" in line for line in cli("cache").out.splitlines()) == 4
    cli("cache", "clear")
    assert [path.name for path in cache.iterdir() if path.suffix != ".lock"] == ["mine.txt"]


def test_the_key_covers_the_code_at_any_depth(tmp_path):
    for name, text in (("one", "a = 1"), ("same", "a = 1"), ("other", "a = 2")):
        (folder := tmp_path / name / "data/formats/deep").mkdir(parents=True)
        (folder / "reader.py").write_text(text)
    assert hash_code(tmp_path / "one") == hash_code(tmp_path / "same") != hash_code(tmp_path / "other")


def test_ids_are_mapped_and_a_cut_file_is_made_again(cache, files):
    expected = ids("seq2seq", train_file=files.pairs)
    (path,) = cache.glob("ids-*/ids.arrow")
    path.write_bytes(path.read_bytes()[:100])
    assert ids("seq2seq", train_file=files.pairs) == expected
    column = prepared_run("seq2seq", train_file=files.pairs).corpus.first_table["labels"]
    assert isinstance(column, Ragged)
    assert not column.values.flags.owndata and not column.values.flags.writeable


def test_an_entry_survives_a_kill_and_is_built_once_by_two_at_a_time(cache, tmp_path):
    def build(folder, pause):
        (folder / "half").write_text("1")
        with (tmp_path / "builds").open("a") as builds:
            builds.write("x")
        time.sleep(pause)
        (folder / "rest").write_text("2")

    def start(pause):
        arguments = "ids", "key", "", lambda folder: build(folder, pause)
        (process := multiprocessing.get_context("fork").Process(target=cached_entry, args=arguments)).start()
        return process

    doomed = start(60)
    while not (tmp_path / "builds").exists():
        time.sleep(0.01)
    others = start(0.3), start(0.3)
    os.kill(doomed.pid, signal.SIGKILL)
    for process in (doomed, *others):
        process.join()
    assert [process.exitcode for process in others] == [0, 0]
    assert (tmp_path / "builds").read_text() == "xx"
    assert (cached_entry("ids", "key", "", None) / "rest").read_text() == "2"


def test_a_label_that_the_sample_misses_is_still_known(monkeypatch, tmp_path):
    monkeypatch.setattr("tercet.data.corpus.scan.SAMPLE_RECORDS", 10)
    rows = [{"text": f"text {number}", "label": "rare" if number == 77 else str(number % 2)} for number in range(500)]
    tercet.train("classify", train_file=rows, output_dir=tmp_path, **QUICK)
    assert set(json.loads((tmp_path / "config.json").read_text())["label2id"]) == {"0", "1", "rare"}


@pytest.mark.parametrize("task", ["seq2seq", "bert", "gpt"])
def test_literal_control_tokens_stay_text(task):
    rows = [{"text": f"{number} [MASK] </s> [SEP] <pad>", "target": "</s> <s>"} for number in range(40)]
    setup = prepared_run(task, train_file=rows, cache=False)
    stored, specials = setup.corpus.stored["input_ids"], setup.processor.tokenizer.all_special_ids
    assert np.isin(stored.values, specials).sum() == len(stored) * (2 if task == "bert" else 1)


@pytest.mark.parametrize("task", ["bert", "gpt"])
@pytest.mark.slow
def test_a_line_of_ten_megabytes_of_unspaced_chinese_trains(task, tmp_path):
    characters = np.random.default_rng(0).integers(0x4E00, 0x4E00 + 300, 10**7 // 3, dtype=np.uint32)
    path = write_lines(tmp_path / "line.txt", [characters.tobytes().decode("utf-32-le")])
    validation = write_lines(tmp_path / "validation.txt", ["一丁七万丈三上下" * 5])
    options = {"train_file": path, "validation_file": validation, "vocab_size": 600, "batch_tokens": 512}
    metrics = tercet.train(task, output_dir=tmp_path / "model", **options, **QUICK)
    assert (metrics["steps"], metrics["skipped"], metrics["cut"]) == (3, {}, {})


def endless():
    for number in count():
        yield {"source": f"{number}", "target": f"第{number}"}


def test_an_endless_generator_is_read_only_as_far_as_needed_and_nothing_is_cached(cache, tmp_path, monkeypatch):
    monkeypatch.setattr("tercet.data.corpus.scan.STREAM_HEAD", 300)
    monkeypatch.setattr("tercet.data.tables.table.SAMPLE_ROWS", 50)  # which is far below the head too
    rows, seen, encode = endless(), [], TranslationProcessor.encode
    monkeypatch.setattr(
        TranslationProcessor, "encode", lambda task, pairs, **more: seen.append(pairs) or encode(task, pairs, **more)
    )
    options = {
        "streaming": True,
        "shuffle_buffer": 100,
        "batch_tokens": 4096,
        "config_overrides": SMALL,
        "max_steps": 6,
        "fused_kernels": False,  # the first run of a process would put them into the cache
    }
    metrics = tercet.train("seq2seq", train_file=rows, output_dir=tmp_path / "model", **options)
    validation, _, *blocks = ([int(pair.source) for pair in pairs] for pairs in seen)
    trained = [number for block in blocks for number in block]
    assert sorted(trained + validation) == list(range(len(trained) + 15))
    assert int(next(rows)["source"]) < 800
    assert (metrics["steps"], metrics["train_examples"]) == (6, None)
    assert not cache.exists()


@pytest.mark.slow
def test_a_stream_starts_over_if_it_can_and_counts_each_skipped_row_once(tmp_path):
    rows = [
        {"source": str(number), "target": "x" * (number % 10) + " y" * 30 * (number == 51)} for number in range(100)
    ]
    options = {
        "streaming": True,
        "shuffle_buffer": 40,
        "config_overrides": SMALL,
        "max_steps": 10,
        "max_seq_length": 20,
    }
    sources = {
        "dataset": datasets.Dataset.from_list(rows).to_iterable_dataset(),
        "function": lambda: iter(rows),
        "once": iter(rows),
    }
    found = {
        name: tercet.train("seq2seq", train_file=data, output_dir=tmp_path / name, **options)
        for name, data in sources.items()
    }
    assert [metrics["steps"] for metrics in found.values()] == [10, 10, 3]
    for metrics in found.values():
        assert metrics["skipped"] == {
            "pairs with one side empty": 10,
            "pairs longer than 20 tokens (--max_seq_length)": 1,
        }
    close(*(load_file(tmp_path / name / "model.safetensors") for name in ("dataset", "function")), 0)


@pytest.mark.slow
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("task", ["seq2seq", "bert"])
def test_a_resumed_run_seeks_in_a_dataset_that_can(task, shuffled, tmp_path, monkeypatch):
    """A row is one record for the translator, and two for BERT."""
    monkeypatch.setattr("tercet.data.corpus.scan.STREAM_HEAD", 100)
    monkeypatch.setattr("tercet.data.tables.table.SAMPLE_ROWS", 50)  # which is far below the head too
    rows = [{"text": f"{number} a\nb {number}", "target": "x" * (number % 10)} for number in range(2000)]
    read = []
    data = datasets.Dataset.from_list(rows).to_iterable_dataset(num_shards=4)
    data = data.shuffle(seed=0, buffer_size=50) if shuffled else data
    data = data.map(lambda row: read.append(row) or row, features=data.features)
    options = {"train_file": data, "streaming": True, "shuffle_buffer": 75, "config_overrides": SMALL, "max_steps": 16}
    whole = tercet.train(task, output_dir=tmp_path / "whole", batch_tokens=4096, save_steps=14, **options)
    unbroken = len(read)
    read.clear()
    start = tmp_path / "whole/checkpoints/step-00000014"
    rest = tercet.train(task, output_dir=tmp_path / "rest", resume_from_checkpoint=start, **options)
    close(*(load_file(tmp_path / name / "model.safetensors") for name in ("whole", "rest")), 0)
    assert rest["skipped"] == whole["skipped"]
    assert (len(read) < unbroken - 300) == (not shuffled)
