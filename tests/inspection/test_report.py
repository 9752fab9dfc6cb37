import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from every_task import train_every_task
from helpers import SMALL, close, small_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import tercet
from tercet.inspection.heads import head_scores
from tercet.inspection.trace import token_labels
from tercet.training.callbacks.replay import Replay

TEXTS = ["red cat runs today.", "blue dog sleeps here. green cat sings."]


@pytest.mark.slow
def test_the_weights_and_vectors_are_the_stock_models():
    texts, name = ["I sat on the river bank.", "The bank lent us money."], "distilbert/distilgpt2"
    report, tokenizer = tercet.inspect(name, texts, token="bank"), AutoTokenizer.from_pretrained(name)
    stock = AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager").requires_grad_(False)
    outs = [
        stock(**tokenizer(text, return_tensors="pt"), output_attentions=True, output_hidden_states=True)
        for text in texts
    ]
    assert report._details["name"] == "distilgpt2"
    close(report.attention["self"], torch.cat(outs[0].attentions).numpy(), 1e-4)
    vectors = torch.cat(outs[0].hidden_states)[:, 5], torch.cat(outs[1].hidden_states)[:, 1]
    close(report.cosines, torch.cosine_similarity(*vectors).numpy(), 1e-4)
    assert report.scores["self"]["previous"].max() > 0.9 > report.scores_before["self"]["previous"].max()


def test_byte_pieces_show_their_character():
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    labels = token_labels(tokenizer, tokenizer.encode("an 苹果"))
    assert labels[0] == "an" and labels[-1].startswith("果\u2009")
    assert {sign for label in labels for sign in label if not sign.isascii()} == set("苹果\u2009")


def test_the_scores_of_known_heads():
    def heads(length):
        eye = np.eye(length)
        previous, first, last = eye[np.maximum(0, np.arange(length) - 1)], eye[[0] * length], eye[[-1] * length]
        return np.stack([previous, first, last, np.full_like(eye, 1 / length), eye[[length // 2] * length]])[None]

    scores = head_scores([heads(6), heads(10)], [np.arange(6) == 5, np.arange(10) == 9], causal=False, flagged=True)
    close(scores["entropy"][0], np.array([0, 0, 0, 1, 0.0]))
    assert (scores["previous"][0, 0], scores["first"][0, 1], scores["separators"][0, 2]) == (1, 1, 1)
    assert scores["neighbours"][0, 0] == pytest.approx((5 / 6 + 9 / 10) / 2)
    assert scores["stuck"][0].tolist() == [False, True, True, False, False]
    assert scores["uniform"][0].tolist() == [False, False, False, True, False]


def test_removing_a_head_is_zeroing_its_columns(gpt):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(gpt.folder).train(),
        AutoTokenizer.from_pretrained(gpt.folder),
    )
    costs = tercet.inspect(model, TEXTS[1], tokenizer=tokenizer).scores["self"]["removal"]
    assert model.training
    ids, without = tokenizer(TEXTS[1], return_tensors="pt").input_ids, copy.deepcopy(model.eval())
    without.model.layers[2].self_attn.o_proj.weight.data[:, 16:] = 0
    assert costs[2, 1] == pytest.approx((without(ids, labels=ids).loss - model(ids, labels=ids).loss).item(), abs=1e-5)
    assert np.abs(costs).max() > 1e-3


def test_before_training_is_the_model_that_the_run_started_with(files, tmp_path):
    options = {"train_file": files.text, "config_overrides": SMALL, "max_steps": 1, "seed": 7}
    tercet.train("bert", output_dir=tmp_path, learning_rate=1e-12, **options)
    report = tercet.inspect(tmp_path, TEXTS)
    close(report.attention_before, report.attention)


def test_the_replay_goes_from_noise_to_the_answer_and_is_densest_early(translator):
    replay = [json.loads(line) for line in Path(translator.folder, "replay.jsonl").read_text().splitlines()]
    steps = [snapshot["step"] for snapshot in replay]
    assert steps == sorted(set(steps)) and (steps[0], steps[-1]) == (0, 300)
    assert sum(step < 100 for step in steps) > sum(step > 200 for step in steps)
    assert replay[0]["output"] != replay[-1]["output"] == replay[-1]["expected"]
    close(np.sum(replay[-1]["alignment"]["weights"], axis=1), np.ones(len(replay[-1]["alignment"]["output"])), 0.01)


def test_snapshots_do_not_change_what_is_learnt(files, tmp_path, monkeypatch):
    options = {"train_file": files.text, "config_overrides": SMALL + ",dropout=0.1", "max_steps": 12}
    tercet.train("gpt", output_dir=tmp_path / "with", **options)
    monkeypatch.setattr(Replay, "take", lambda *arguments, **more: None)
    tercet.train("gpt", output_dir=tmp_path / "without", **options)
    assert len((tmp_path / "with/replay.jsonl").read_text().splitlines()) > 2
    close(*(load_file(tmp_path / name / "model.safetensors") for name in ("with", "without")), 0)


@pytest.mark.slow
def test_every_head_is_inspected(cli, tmp_path):
    for folder in train_every_task(tmp_path, ["text-classification", "token-classification", "question-answering"]):
        snapshots = [json.loads(line) for line in Path(folder, "replay.jsonl").read_text().splitlines()]
        assert all(one["input"] and one["expected"] and "→" not in one["output"] for one in snapshots)
        assert tercet.inspect(folder, "Anna likes 北京.").scores["self"]["removal"].any()
        assert cli("inspect", folder, "--text", "Anna", "--output", tmp_path / "new/one.html").out.endswith(
            "one.html\n"
        )


@pytest.mark.parametrize("kind", [tercet.TercetBertModel, tercet.TercetBertForPreTraining, tercet.TercetGPTModel])
def test_bare_and_pretraining_models_too(kind, chinese_tokenizer):
    model = small_model(kind.config_class.family, kind, vocab_size=len(chinese_tokenizer))
    report = tercet.inspect(model, ["我爱吃苹果。", "苹果发布了手机。"], tokenizer=chinese_tokenizer)
    assert report.scores["self"]["removal"].all() and report.vectors.shape == (2, 3, 32)
    assert report._details["token"] == "苹果"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--text", "red " * 200], "up to 128"),
        (["--text", " "], "empty"),
        (["--text", "red cat", "--token", "dog"], "must occur twice"),
        (["--text", "苹果和苹果", "--token", "苹果"], "not in the model's vocabulary"),
        (["--text", "red", "--output", "corpus.txt"], ".html"),
    ],
)
def test_mistakes(cli, bert, flags, message):
    assert message in cli("inspect", bert.folder, *flags, status=2).err


def test_a_missing_value_among_the_texts_is_named(bert):
    with pytest.raises(tercet.TercetError, match="not None"):
        tercet.inspect(bert.folder, ["red cat", None])
