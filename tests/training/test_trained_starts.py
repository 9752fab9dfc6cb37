"""For entities and answers, `auto` starts from a published model that does the task, and the run keeps its head."""

import json

import pytest
import torch
from helpers import close, prepared_run
from transformers import AutoTokenizer

import tercet
from tercet.tasks.known_labels import label_fields, label_rows
from tercet.training.budget import Budget
from tercet.training.setup import auto
from tercet.training.setup.workload import Workload

CONLL = ["O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC"]
PEOPLE = ["Mara Lind", "Tom Okafor", "Anna Weber", "John Smith", "Maria Lopez", "David Chen"]
CITIES = ["Lisbon", "Berlin", "Oslo", "Paris", "Madrid"]


def sentences(tags):
    texts = [f"{person} joined Microsoft in {city}" for person in PEOPLE for city in CITIES]
    return [{"tokens": text.split(), "tags": tags.split()} for text in texts]


NAMES = sentences("B-person I-person O O O B-Location")


@pytest.fixture
def published(bert, tmp_path, monkeypatch):
    """Let `auto` choose between a tiny tagger and a tiny bare encoder."""
    model = tercet.TercetBertForTokenClassification.from_pretrained(bert.folder, **label_fields(CONLL))
    del model.config.tercet_task
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(bert.folder).save_pretrained(tmp_path)
    tagger, bare = (auto.PublicModel(str(name), 4, 32, 1, "MIT") for name in (tmp_path, bert.folder))
    monkeypatch.setitem(auto._WITH_SKILL, "names", {None: [tagger]})
    monkeypatch.setattr(auto, "_FOR_TUNING", {None: [bare]})
    return model


def animals(types, spell=str.title):
    tags = [f"B-{name}" for name in types.split()]
    return [
        {"tokens": [*map(spell, ["cat", "dog", "bird"][: len(tags)]), *["runs"] * n], "tags": tags + ["O"] * n}
        for n in range(1, 30)
    ]


def test_a_published_tagger_keeps_its_layers_and_its_rows_under_the_users_names(published):
    run = prepared_run("tag", train_file=animals("person GPE"), model_name_or_path="auto", max_minutes=1e-6)
    assert list(run.model.config.id2label.values()) == ["O", "B-GPE", "I-GPE", "B-person", "I-person"]
    close(run.model.classifier.weight[1:], published.classifier.weight[[5, 6, 1, 2]], 0)
    assert run.run.spec.scores_start and run.run.spec.options.keep_layers is None
    assert run.run.hyper.learning_rate == pytest.approx(2e-5 * 384 / 32)


@pytest.mark.parametrize(
    ("rows", "options"),
    [(animals("PER drug dose"), {}), (animals("PER LOC", str.lower), {}), (animals("PER LOC"), {"keep_layers": 1})],
    ids=["other types", "no capitals", "fewer layers"],
)
def test_a_bare_encoder_is_the_start_where_the_head_would_not_help(rows, options, published, bert):
    run = prepared_run("tag", train_file=rows, model_name_or_path="auto", **options)
    assert run.run.spec.options.model_name_or_path == bert.folder


def test_the_entities_of_a_dropped_type_become_outside():
    """A head that gives each organization a little of a person's logit would otherwise call it a person."""
    old, new = (tercet.TercetBertConfig(**label_fields(names)) for names in (CONLL, ["O", "B-person", "I-person"]))
    logits = 8 * torch.eye(7)  # a column for a token of each tag
    logits[1, 3:] = 1
    rows = label_rows({"classifier.weight": logits}, old, new)["classifier.weight"]
    assert rows.argmax(0).tolist() == [0, 1, 2, 0, 0, 0, 0]


def test_only_a_very_short_limit_takes_the_smaller_reader():
    def layers(minutes):
        budget = Budget(60 * minutes, flops_per_second=100e9)
        return auto.trained_by_fit(auto._WITH_SKILL["answers"]["en"], Workload(190_000, 950), budget)[0].layers

    assert [layers(1), layers(5)] == [6, 12]


@pytest.mark.slow
def test_a_real_tagger_finds_the_users_types_before_any_training(tmp_path):
    options = {"model_name_or_path": "dslim/distilbert-NER", "frozen_layers": 6, "max_steps": 1}
    metrics = tercet.train("tag", train_file=NAMES, output_dir=tmp_path, **options)
    assert metrics["baselines"]["start"]["f1"] == metrics["f1"] == 1
    (found,) = tercet.predict(tmp_path, ["Ｐｅｔｅｒ Miller😡 of Microsoft lives in Rome❤️."])
    entities = [(one["word"], one["entity_group"]) for one in found["entities"]]
    assert entities == [("Ｐｅｔｅｒ Miller", "person"), ("Rome", "Location")]
    assert "B-ORG" not in json.loads((tmp_path / "config.json").read_text())["label2id"]
