"""A DataFrame or a list gives the same records as a file with the same content."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_python

from tercet.data.readers.inputs import read_unlabelled
from tercet.data.readers.running_text import read_paragraphs
from tercet.data.sources.resolve import content_digest, find_sources, sources_from_rows
from tercet.data.sources.source import Source
from tercet.tasks.classification import reader as classification
from tercet.tasks.forecasting.reader import read_series
from tercet.tasks.question_answering.reader import read_questions
from tercet.tasks.tagging import reader as tagging
from tercet.tasks.translation.reader import read_pairs, read_sources


def source_of(data, columns=()):
    (source,) = find_sources(data, Source("", columns))
    return source


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_a_missing_value_is_an_empty_cell(missing):
    source = source_of(pd.DataFrame({"first": [missing, "cat"], "second": ["狗", "猫"]}, dtype=object))
    assert list(read_pairs(source)) == [("cat", "猫")]
    assert source.counts.skipped == {"pairs with one side empty": 1}


@pytest.mark.parametrize("missing", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT])
@pytest.mark.parametrize("container", [list, tuple, iter, lambda rows: np.array(rows, dtype=object)])
def test_a_missing_value_in_a_list_or_an_array_is_read_as_in_a_series(missing, container):
    (source,) = sources_from_rows(container([missing, "a"]), Source(""))
    assert list(read_unlabelled(source, pairs=False)) == [[""], ["a"]]
    rows = [("a", np.int64(1)), (missing, np.int64(0)), ("b", missing), ("c", 0)]
    for data in (rows, [{"text": text, "label": label} for text, label in rows]):
        records = classification.read_labelled(source_of(container(data), ("1", "2")))
        assert [(*record.texts, record.label) for record in records] == [("a", "1"), ("c", "0")]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (pd.Series([1, None, 0]), ["1", "0"]),
        (pd.Series([1, None, 0], dtype="Int64"), ["1", "0"]),
        (pd.Series([1, None, 0], dtype="category"), ["1", "0"]),
        (pd.Series([1, None, 0.5]), ["1.0", "0.5"]),
        (pd.Series([0.1, 2, 3], dtype="float32"), ["0.1", "2.0", "3.0"]),
        (pd.Series([True, False, True]), ["true", "false", "true"]),
        (pd.Series([np.array([1, 2]), ("a",), []]), [("1", "2"), ("a",), ()]),
    ],
)
def test_labels_of_every_dtype(labels, expected):
    frame = pd.DataFrame({"text": ["a", "b", "c"], "label": labels})
    assert [record.label for record in classification.read_labelled(source_of(frame))] == expected


def test_arrays_inside_cells_become_lists():
    tags = pd.DataFrame({"tokens": [np.array(["Anna", "sings"])], "tags": [np.array(["B-PER", "O"])]})
    assert list(tagging.read_tagged(source_of(tags))) == [("Anna sings", [(0, 4), (5, 10)], ["B-PER", "O"])]
    answers = {"text": np.array(["cat"]), "answer_start": np.array([6])}
    questions = pd.DataFrame([{"question": "what?", "context": "cat & cat", "answers": answers}])
    assert [question.span for question in read_questions(source_of(questions))] == [(6, 9)]


@pytest.mark.parametrize(
    ("columns", "pair"),
    [((), ("cat", "猫")), (("1", "0"), ("猫", "cat")), (("1", "2"), ("cat", "猫")), (("2", "1"), ("猫", "cat"))],
)
def test_integer_column_names(columns, pair):
    assert list(read_pairs(source_of(pd.DataFrame([["cat", "猫"]]), columns))) == [pair]


def test_a_column_may_have_the_name_of_a_datasets_attribute():
    frame = pd.DataFrame({"features": [1], "text": ["a"]})
    assert list(read_paragraphs(source_of(frame))) == [("a", 0)]


def test_an_index_of_times_serves_a_forecast():
    frame = pd.DataFrame({"sales": [1, None, 3.5]}, index=pd.date_range("2020-01-01", periods=3, freq="MS"))
    for data in (frame, frame["sales"], frame.rename_axis("when"), frame.to_period(), frame.reset_index()):
        series = read_series(source_of(data))
        assert (series.channels, series.clock.time(3)) == (["sales"], "2020-04-01")
        np.testing.assert_array_equal(series.values[:, 0], [1, np.nan, 3.5])


def test_the_digest_of_a_frame_follows_its_content():
    frame = pd.DataFrame({"tokens": [np.arange(5000)], "label": ["a"]})
    changed = pd.DataFrame({"tokens": [np.where(np.arange(5000) == 2500, 0, np.arange(5000))], "label": ["a"]})
    first, copy, other = (content_digest([source_of(data)]) for data in (frame, frame.copy(), changed))
    assert first == copy != other


@pytest.mark.slow
def test_other_rows_do_not_import_pandas():
    program = """
import sys
from tercet.data.sources.resolve import find_sources
from tercet.data.sources.source import Source
find_sources([{"text": "a"}], Source(""))
print("pandas" in sys.modules)
"""
    assert run_python("-c", program).stdout == "False\n"


@pytest.mark.parametrize(
    ("rows", "texts"),
    [
        ([], []),
        (__file__, [__file__]),
        ([__file__, "", "*", "-", "a\tb\nc"], [__file__, "", "*", "-", "a\tb\nc"]),
        ([("a",), ("",)], ["a", ""]),
        ([{"id": 1, "text": "a"}], ["a"]),
        (pd.Series(["a", None]), ["a", ""]),
        (pd.DataFrame({"text": ["a", None]}), ["a", ""]),
    ],
    ids=["empty", "string", "strings", "tuples", "dicts", "series", "frame"],
)
def test_each_row_gives_one_input_and_no_string_is_a_path(rows, texts):
    sources = sources_from_rows(rows, Source(""))
    assert [text for source in sources for text in read_sources(source)] == texts
    assert [text for source in sources for (text,) in read_unlabelled(source, pairs=False)] == texts
