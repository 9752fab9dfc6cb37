"""The validation loss of a BERT."""

import pytest
from helpers import sentences, write_lines

import tercet


def test_a_validation_set_of_one_word_has_the_loss_of_that_word(tmp_path):
    text = write_lines(tmp_path / "a.txt", map(" ".join, sentences(50)))
    word = write_lines(tmp_path / "b.txt", ["a"])
    metrics = tercet.train("bert", train_file=text, validation_file=word, max_steps=1, output_dir=tmp_path / "a")
    assert metrics["loss"] == pytest.approx(metrics["masked_loss"], rel=1e-3)
    assert metrics["loss"] > 1
