import hashlib

import pytest
from helpers import write_lines

from tercet.data.formats import registry
from tercet.data.formats.base import Format, Layout
from tercet.data.readers.inputs import read_unlabelled
from tercet.data.sources.lines import read_lines
from tercet.data.sources.resolve import content_digest
from tercet.data.sources.source import Source
from tercet.tasks.classification import reader as classification
from tercet.tasks.tagging import reader as tagging
from tercet.tasks.translation.reader import read_pairs


def test_a_registered_format_serves_every_reader(monkeypatch, tmp_path):
    def read_bars(source):
        return ((number, line.split("|")) for number, line in read_lines(source))

    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, Format("bars", (".bars",), Layout.TABLE, read_bars)])
    source = Source(write_lines(tmp_path / "a.bars", ["Anna|B-PER", "sings|O"]))
    assert list(read_pairs(source)) == [("Anna", "B-PER"), ("sings", "O")]
    assert [record.label for record in classification.read_labelled(source)] == ["B-PER", "O"]
    assert [record.text for record in tagging.read_tagged(source)] == ["Anna sings"]


def test_known_extensions():
    assert all(map(registry.has_known_extension, ["a.txt", "A.TSV.GZ", "folder/a.conll", "a.ndjson", "a.xlsx"]))
    assert not any(map(registry.has_known_extension, ["Good morning.", "see example.com", "a.gz", "csv", ""]))


@pytest.mark.parametrize(("name", "extension"), [("A.TSV.gz", b".tsv"), ("a.en", b".en"), ("a", b"")])
def test_the_digest_is_the_one_that_checkpoints_hold(name, extension, tmp_path):
    expected = hashlib.sha256(extension + hashlib.sha256(b"a\n").digest() + b".dataset('a', 'b')").hexdigest()
    sources = [Source(write_lines(tmp_path / name, ["a"])), Source("rows.csv", objects=lambda: [("a", "b")])]
    assert content_digest(sources) == expected


def test_inputs_to_predict_for(tmp_path):
    conll = Source(write_lines(tmp_path / "a.conll", ["北 B-LOC", "京 I-LOC", "", "A O", "B O"]))
    assert list(read_unlabelled(conll, pairs=False)) == [["北京"], ["AB"]]
    plain = Source(write_lines(tmp_path / "a.txt", ["a\tb", "", {"tokens": ["two", "words"]}]))
    assert list(read_unlabelled(plain, pairs=True)) == [["a", "b"], [""], ["two words"]]
    assert list(read_unlabelled(plain, pairs=False)) == [["a\tb"], [""], ["two words"]]
