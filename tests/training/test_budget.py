"""A run ends on time, also on a machine that turns busy. The clock here advances only when a block does work."""

import json
import math
import time
from types import SimpleNamespace

import pytest
import torch
import yaml
from helpers import SMALL, sentences

import tercet
from tercet.modeling.backbone.block import Block
from tercet.tasks.classification.task import ClassificationTask
from tercet.training.budget import SHARES, measure_speed, slices_within

ROWS = [{"text": f"{' '.join(words)} {n}.", "label": words[1]} for n, words in enumerate(sentences(2600))]
DATA = {"train_file": ROWS[:300], "validation_file": ROWS[300:700]}
LATEST = 75  # seconds, for --max_minutes 1


@pytest.fixture
def clock(monkeypatch, tmp_path):
    """A token takes `cost` seconds in a block, thrice that in training, and `slowdown` times more from `busy_at` on."""
    clock = SimpleNamespace(now=0.0, cost=3e-4, busy_at=math.inf, slowdown=8)

    def work(module, inputs, output):
        if isinstance(module, Block):
            seconds = clock.cost * inputs[0].shape[:-1].numel() * (3 if torch.is_grad_enabled() else 1)
            clock.now += seconds * (clock.slowdown if clock.now >= clock.busy_at else 1)

    monkeypatch.setenv("TERCET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    with torch.nn.modules.module.register_module_forward_hook(work):
        yield clock


def train(task, folder, **options):
    return tercet.train(task, output_dir=folder / "run", **{"max_minutes": 1, "precision": "fp32"} | options)


def options_of(folder):
    return yaml.safe_load((folder / "run/run.yaml").read_bytes())


def test_the_shares_add_up_to_one():
    assert sum(SHARES) == pytest.approx(1)


def test_the_speed_is_that_of_real_steps_and_a_busy_moment_does_not_lower_it(clock):
    def speed(cost):
        clock.cost = cost
        return measure_speed(torch.device("cpu"), "fp32", 64)

    usual = 6 * 12 * 64**2 / (3 * 1e-4)  # a block has 12 · width² weights
    assert [speed(1e-4), speed(4e-4), speed(0.95e-4), speed(0.5e-4)] == pytest.approx([usual, usual, usual, 2 * usual])
    tercet.clear_cache()
    assert speed(4e-4) == pytest.approx(usual / 4)


@pytest.mark.parametrize("slowdown", [1, 4])
def test_slices_end_at_the_deadline_and_leave_no_gap(slowdown, clock):
    done = []
    for part in slices_within(20, 10_000):
        done += range(10_000)[part]
        clock.now += 0.01 * (part.stop - part.start) * (slowdown if clock.now > 5 else 1)
    assert done == list(range(len(done)))
    assert 19.5 < clock.now < 20.5


def test_an_idle_machine_uses_the_time_and_scores_every_example(bert, clock, tmp_path):
    metrics = train("classify", tmp_path, model_name_or_path=bert.folder, **DATA)
    assert 55 < clock.now < 63
    assert metrics["validation_examples"] == 400


@pytest.mark.slow
@pytest.mark.parametrize("busy_at", [30, "the last scoring"])
def test_a_machine_that_turns_busy_scores_the_model_and_its_baselines_on_the_same_few(busy_at, bert, clock, tmp_path):
    class TurnBusy(tercet.Callback):
        def on_step_end(self, trainer, step):
            clock.busy_at = busy_at if busy_at == 30 else trainer.schedule.max_seconds + trainer.setup_seconds + 2

    clock.slowdown = 12
    metrics = train("classify", tmp_path, model_name_or_path=bert.folder, callbacks=[TurnBusy()], **DATA)
    assert clock.now < LATEST
    scored = metrics["validation_examples"]
    assert 16 <= scored < 400
    supports = [label["support"] for label in metrics["per_label"].values()]
    assert sum(supports) == scored
    assert round(metrics["baselines"]["majority"]["accuracy"] * scored, 6) in supports
    assert metrics["baselines"]["tfidf"]["accuracy"] == 1


def test_a_start_that_stays_the_best_is_scored_again_on_the_fewer_examples(gpt, files, clock, tmp_path):
    clock.busy_at = 30
    validation = [{"text": " ".join(f"{' '.join(words)}." for words in sentences(3, 999 + n))} for n in range(400)]
    options = {"train_file": files.text, "validation_file": validation, "learning_rate": 1.0, "batch_tokens": 256}
    metrics = train("gpt", tmp_path, model_name_or_path=gpt.folder, **options)
    assert clock.now < LATEST and metrics["validation_examples"] < 400
    assert (metrics["best_step"], metrics["loss_before"]) == (0, metrics["loss"])


def test_the_last_translations_stop_at_the_deadline(translator, files, clock, tmp_path):
    class TurnBusy(tercet.Callback):
        def on_evaluate(self, trainer, step, metrics):
            clock.busy_at = 0

    clock.cost, clock.slowdown = 2e-4, 35
    options = {"train_file": files.pairs, "max_steps": 2, "callbacks": [TurnBusy()]}
    pairs = [{"source": row["text"], "target": "红猫跑今。"} for row in ROWS[:300]]
    metrics = train("seq2seq", tmp_path, model_name_or_path=translator.folder, validation_file=pairs, **options)
    assert clock.now < LATEST
    assert 16 <= metrics["validation_examples"] < metrics["loss_examples"]
    assert "chrf" in metrics


def test_a_frozen_encoder_reads_as_many_examples_as_there_is_time_for(bert, clock, tmp_path):
    clock.busy_at = 5
    metrics = train("classify", tmp_path, model_name_or_path=bert.folder, method="frozen", train_file=ROWS[:1500])
    assert clock.now < LATEST
    assert 100 < metrics["train_examples"] == metrics["validation_examples"] < 1500
    assert metrics["accuracy"] > 0.8 and metrics["baselines"]["tfidf"]["accuracy"] > 0.9


def test_a_frozen_run_on_many_rows_is_not_cross_validated_under_a_time_limit(bert, clock, tmp_path):
    rows = [{"text": f"{row['text']} {again}", "label": row["label"]} for row in ROWS for again in ("a", "b")]
    clock.cost = 1e-5
    metrics = train("classify", tmp_path, model_name_or_path=bert.folder, method="frozen", train_file=rows)
    assert metrics["train_examples"] + metrics["validation_examples"] == len(rows)
    assert metrics["accuracy"] > 0.8


@pytest.mark.slow
def test_a_teacher_labels_for_its_share_of_the_time_and_a_resumed_run_keeps_its_plan(bert, clock, tmp_path):
    train("classify", tmp_path / "teacher", model_name_or_path=bert.folder, max_steps=1, max_minutes=None, **DATA)
    clock.now, clock.cost = 0.0, 1e-3
    options = DATA | {"teacher": tmp_path / "teacher/run", "unlabelled_file": [(row["text"],) for row in ROWS[700:]]}
    train("classify", tmp_path, **options)
    planned = options_of(tmp_path)
    assert clock.now < LATEST and 100 < planned["teacher_examples"] < 1900
    clock.cost = 1e-4
    train("classify", tmp_path, **options, resume_from_checkpoint="latest", max_minutes=1.02)
    assert {name for name, value in options_of(tmp_path).items() if value != planned[name]} == {"max_minutes"}


def test_slow_baselines_learn_from_fewer_examples_and_the_metrics_say_so(clock, tmp_path, monkeypatch):
    fit = ClassificationTask.evaluator.baselines

    def slowly(evaluator, scan):
        clock.now += 0.01 * len(scan.sample)
        return fit(evaluator, scan)

    monkeypatch.setattr(ClassificationTask.evaluator, "baselines", slowly)
    data = {"train_file": ROWS[:2400], "validation_file": ROWS[2400:]}
    train("classify", tmp_path, config_overrides=SMALL, max_steps=1, **data)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["baseline_train_examples"] == 600
