"""A checkpoint finds its data by these hashes and this split, so they never change."""

import hashlib

import pytest
from every_task import KINDS, TEXTS
from helpers import write_lines

from tercet.data.corpus.fingerprint import scan_or_load
from tercet.data.corpus.run_sources import resolve_sources
from tercet.training.setup.request import parse_request

CASES = {name: (task, row) for name, (task, row, _) in KINDS.items()}
CASES["embed"] = "embed", lambda text: {"anchor": text, "positive": f"{text} Yes."}
# As the code of commit ad03540 computes them.
STORED = {
    "translation": ["afc1f88b1f69", "3c36f91587ad"],
    "summarization": ["3fb0a45527f5", "d15b2b3798c6"],
    "fill-mask": ["39b1c4c6eafb", "c9c586886e1c"],
    "text-generation": ["39b1c4c6eafb", "c9c586886e1c"],
    "chat": ["ff55855d06ce", "7fa43bb15f9e"],
    "text-classification": ["e6001c5fedd6", "2fb36d7cbf00"],
    "token-classification": ["a547f4a91780", "995d39ae3df5"],
    "question-answering": ["5f0e17e68da1", "6aa3fb8f0573"],
    "embed": ["c5f0d74ade1b", "b6875225f861"],
}


def summary(name, streaming, folder):
    task, row = CASES[name]
    options = {"train_file": write_lines(folder / "a.jsonl", map(row, TEXTS)), "streaming": streaming, "cache": False}
    request = parse_request(task, {"output_dir": "unused", "max_steps": 1, **options})
    sources = resolve_sources(request.data)
    reader = request.task_spec.load().from_data(request.task, sources, request.model)
    scan = scan_or_load(reader, reader.scan, sources, request.data)
    return hashlib.sha256(ascii((scan.digests, scan.held_out_keys)).encode()).hexdigest()[:12]


@pytest.mark.parametrize("name", CASES)
def test_the_digests_and_the_split_of_a_file_and_of_a_stream_stay_the_same(name, tmp_path):
    assert [summary(name, streaming, tmp_path) for streaming in (False, True)] == STORED[name]
