"""The roles stay small, and code outside a task gets its facts as data."""

import pytest
from helpers import ROOT

import tercet
from tercet.architectures.loading import load
from tercet.configuration.saved_facts import AnswerFacts
from tercet.tasks.base import Evaluator, Processor, Task
from tercet.tasks.prediction import Predictor
from tercet.tasks.registry import TASKS, options_of, task_of_model
from tercet.tasks.torch_engine import TorchEngine

ROLES = (Task, Processor, Evaluator, Predictor)


def test_the_four_roles_have_at_most_24_methods():
    members = [member for role in ROLES for name, member in vars(role).items() if not name.startswith("_")]
    assert sum(callable(member) or isinstance(member, classmethod | property) for member in members) <= 24


@pytest.mark.parametrize("spec", TASKS.values(), ids=TASKS)
def test_a_specs_facts_decide_its_shared_options(spec):
    assert ("frozen_layers" in options_of(spec)) == (spec.name in ("classify", "tag", "qa", "embed"))
    assert ("sampled_softmax" in options_of(spec)) == (spec.name in ("seq2seq", "bert", "gpt"))


def test_saved_facts_are_plain_keys_of_a_config_and_have_defaults():
    config = tercet.TercetBertConfig(**AnswerFacts(True).to_fields())
    assert "max_windows" not in config.to_dict()
    assert AnswerFacts.read(config) == AnswerFacts.read(config.to_dict()) == AnswerFacts(True, None)
    assert AnswerFacts.read({}) == AnswerFacts(False, None)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("SequenceClassification", {"problem_type": "single_label_classification"}),
        ("SequenceClassification", {"problem_type": "multi_label_classification", "text_pairs": True}),
        ("SequenceClassification", {"problem_type": "regression", "num_labels": 1}),
        ("TokenClassification", {"id2label": {0: "O", 1: "B-X"}}),
        ("QuestionAnswering", {}),
    ],
)
def test_the_empty_result_has_the_fields_and_columns_of_a_real_one(kind, fields):
    encoder, tokenizer = load(ROOT / "tests/format_1/fill-mask")
    encoder.config.update(fields)
    model = getattr(tercet, f"TercetBertFor{kind}")(encoder.config).eval()
    spec = task_of_model(model)
    predictor = spec.predictor(TorchEngine(model, tokenizer), spec.options())
    (result,), _ = predictor.predict([["Anna likes tea."] * predictor.texts_per_input], 1)
    assert list(predictor.empty_result) == list(result)
    assert list(predictor.columns(predictor.empty_result)) == list(predictor.columns(result))
    assert not any(predictor.empty_result.values())
