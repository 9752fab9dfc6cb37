"""A tagger gives whole entities under any scheme, and finds those that end inside a word."""

from types import SimpleNamespace

import pytest
import torch
from helpers import write_lines

import tercet
from tercet.tasks.tagging.edges import count_inexact, tokenize
from tercet.tasks.tagging.prediction import find_entities
from tercet.tasks.tagging.tags import Tagged, TagSet
from tercet.tasks.torch_engine import TorchEngine
from tercet.tokenization.trainers import train_tokenizer

TEXT = "张三丰李在京"
IOB2 = ["B-PER", "I-PER", "I-PER", "B-PER", "O", "B-LOC"]
SCHEMES = [
    "B-PER I-PER I-PER B-PER O B-LOC",
    "B-PER I-PER E-PER S-PER O S-LOC",
    "B-PER M-PER E-PER S-PER O S-LOC",
    "B_PER I_PER L_PER U_PER O U_LOC",
    "PER-B PER-I PER-I PER-B O LOC-B",
]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_gives_whole_entities_and_is_scored_on_its_own_tags(scheme):
    names = sorted(set(scheme.split()))
    ids = list(map(names.index, scheme.split()))
    assert TagSet(dict(enumerate(names))).encode(IOB2) == ids

    def model(**batch):
        return SimpleNamespace(logits=torch.eye(len(names))[[0, *ids, 0]][None])

    model.config, model.device = SimpleNamespace(id2label=dict(enumerate(names)), input_length=16), torch.device("cpu")
    (found,) = find_entities(TorchEngine(model, train_tokenizer([TEXT], "wordpiece")), [TEXT])
    assert [(one["word"], one["entity_group"]) for one in found] == [("张三丰", "PER"), ("李", "PER"), ("京", "LOC")]


def test_entities_that_end_inside_a_word_are_learnt_and_predicted_exactly(tmp_path):
    rows = [
        {"tokens": list(f"买{size}ml水"), "tags": ["O", "B-NUM", "I-NUM", "I-NUM", "B-UNIT", "I-UNIT", "O"]}
        for size in [*range(200, 230)] * 3
    ]
    options = {"config_overrides": "hidden_size=32,num_hidden_layers=1,num_attention_heads=2", "max_steps": 40}
    metrics = tercet.train(
        "tag", train_file=write_lines(tmp_path / "a.jsonl", rows), output_dir=tmp_path / "m", **options
    )
    assert (metrics["f1"], metrics["cut"]) == (1, {})
    (result,) = tercet.predict(tmp_path / "m", ["买205ml水"])
    assert [(one["word"], one["start"], one["end"]) for one in result["entities"]] == [("205", 1, 4), ("ml", 4, 6)]


@pytest.mark.parametrize(("kind", "inexact"), [("bpe", 1), ("wordpiece", 0)])
def test_an_entity_inside_a_token_is_counted(kind, inexact):
    record = Tagged("在北京 Tom", [(0, 1), (1, 3), (4, 7)], ["O", "B-LOC", "B-PER"])
    tokenizer = train_tokenizer([record.text] * 9, kind, 400)
    assert count_inexact(record, tokenize(tokenizer, record.text, ())) == inexact
