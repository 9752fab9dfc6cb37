"""`auto`, the methods that it chooses from, the verdict, and students."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import SMALL, close, prepared_run, sentences
from safetensors.torch import load_file
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from transformers import AutoTokenizer, pipeline

import tercet
from tercet.configuration.heads import SINGLE_LABEL
from tercet.metrics.label_metrics import Judgement, break_down, wilson_interval
from tercet.tasks.classification import fitted_head
from tercet.tasks.classification.encoding import encode_for_classifier
from tercet.training.report.verdict_tables import as_markdown
from tercet.training.setup import auto

ROWS = [{"text": f"{' '.join(words)} {n}.", "label": words[1]} for n, words in enumerate(sentences(300))]
TAGGED = [{"tokens": words, "tags": ["O", "B-ANIMAL", "O", "O"]} for words in sentences(200)]


def read(folder, name):
    return yaml.safe_load(Path(folder, name).read_text("utf-8"))


# The start


def test_auto_fits_a_real_encoder_to_a_few_rows_and_the_stock_pipeline_runs_it(cli, tmp_path):
    things = {"food": ["pizza", "soup", "bread", "cheese", "rice"], "weather": ["rain", "snow", "wind", "fog", "storm"]}
    frames = ["I was thinking about the {} today.", "Have you seen the {}?", "We talked about the {} for an hour."]
    rows = [
        {"text": frame.format(word), "label": label} for label in things for word in things[label] for frame in frames
    ]
    metrics = tercet.train("classify", train_file=rows, model_name_or_path="auto", output_dir=tmp_path)
    run = read(tmp_path, "run.yaml")
    assert (run["model_name_or_path"], run["method"]) == ("intfloat/e5-small-v2", "frozen")
    assert (metrics["steps"], metrics["train_examples"], metrics["validation_examples"]) == (0, 30, 30)
    found = pipeline("text-classification", str(tmp_path))(["The noodles were tasty.", "It will be sunny and cold."])
    assert [result["label"] for result in found] == ["food", "weather"]


def test_auto_takes_the_next_checkpoint_if_one_fails_and_resumes(bert, cli, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    models = [auto.PublicModel(name, 4, 32, 1, "MIT") for name in (str(tmp_path / "empty"), bert.folder)]
    monkeypatch.setattr(auto, "_FOR_TUNING", {None: models})
    options = {"train_file": TAGGED, "model_name_or_path": "auto", "output_dir": tmp_path / "run"}
    tercet.train("tag", max_steps=2, **options)
    assert read(tmp_path / "run", "run.yaml")["model_name_or_path"] == bert.folder
    assert tercet.train("tag", max_steps=3, resume_from_checkpoint="latest", **options)["resumed_from_step"] == 2
    monkeypatch.setattr(auto, "_FOR_TUNING", {None: models[:1]})
    with pytest.raises(tercet.TercetError, match="could be downloaded"):
        tercet.train("tag", **options | {"output_dir": tmp_path / "other"})


@pytest.mark.parametrize(
    ("options", "is_random"),
    [({}, False), ({"skip_dropout": False}, True), ({"config_overrides": "attention_dropout=0.2"}, True)],
)
def test_a_short_run_skips_dropout_unless_the_user_asks_for_it(options, is_random, bert, tmp_path):
    tercet.TercetBertModel.from_pretrained(bert.folder, dropout=0.3).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(bert.folder).save_pretrained(tmp_path)
    model = prepared_run(
        "classify", train_file=ROWS, model_name_or_path=tmp_path, max_minutes=1e-7, **options
    ).strategy.model
    ids = torch.tensor([[5, 6, 7, 8]], device=model.device)
    assert model.train()(ids).logits.equal(model(ids).logits) != is_random
    assert model.config.dropout == 0.3


def test_the_kept_layers_are_the_lowest_ones(bert):
    run = prepared_run("classify", train_file=ROWS, model_name_or_path=bert.folder, keep_layers=2)
    stored = load_file(Path(bert.folder, "model.safetensors"))
    kept = {name: weight for name, weight in run.strategy.model.state_dict().items() if ".layers." in name}
    assert {name.split(".")[2] for name in kept} == {"0", "1"}
    close({name: weight.cpu() for name, weight in kept.items()}, {name: stored[name] for name in kept})
    with pytest.raises(tercet.TercetError, match="the model has 4 layers"):
        prepared_run("classify", train_file=ROWS, model_name_or_path=bert.folder, keep_layers=5)


def test_the_fitted_head_is_a_logistic_regression_on_standardized_vectors(monkeypatch):
    generator = np.random.default_rng(0)
    vectors = generator.normal(5, [1, 10, 0.1, 3], (90, 4)).astype(np.float32)
    standardized = (vectors - vectors.mean(0)) / vectors.std(0)
    labels = (standardized[:, :3] + generator.normal(size=(90, 3))).argmax(1)
    monkeypatch.setattr(fitted_head, "_PENALTIES", (2.0,))
    folds = np.arange(90) % 5
    config = tercet.TercetBertConfig(num_labels=3, problem_type=SINGLE_LABEL)
    head, held_out_logits = fitted_head.fit_head(torch.tensor(vectors), torch.tensor(labels), folds, config)
    expected = LogisticRegression(C=0.5).fit(standardized, labels).predict_proba(standardized)
    close((torch.tensor(vectors) @ head.weight.T + head.bias).softmax(1).numpy(), expected.astype(np.float32), 5e-3)
    unseen = LogisticRegression(C=0.5).fit(standardized[folds > 0], labels[folds > 0]).predict_proba(standardized[::5])
    close(held_out_logits[::5].softmax(1).numpy(), unseen.astype(np.float32), 5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["several labels", "regression", "head first"])
def test_a_head_is_fitted_for_every_problem_type(kind, bert, tmp_path):
    labels = {"several labels": lambda text: text.split()[:2], "regression": lambda text: 0.5 + ("cat" in text)}
    rows = [row | {"label": labels[kind](row["text"])} for row in ROWS] if kind in labels else ROWS
    options = {"method": "frozen"} if kind in labels else {"method": "head_first", "max_steps": 1}
    metrics = tercet.train("classify", train_file=rows, model_name_or_path=bert.folder, output_dir=tmp_path, **options)
    assert metrics["pearson" if kind == "regression" else "f1"] > 0.8
    with pytest.raises(tercet.TercetError, match="needs a pretrained encoder"):
        prepared_run("classify", train_file=rows, **options)


# Rare labels, long texts and long contexts


def test_a_rare_label_is_held_out_and_predicted(tmp_path):
    rows = [row | {"label": "rare" if row["text"].startswith("red cat") else "usual"} for row in ROWS]
    options = {"train_file": rows, "config_overrides": SMALL, "max_steps": 3, "precision": "fp32", "ngrams": False}
    plain = tercet.train("classify", output_dir=tmp_path / "plain", balance=False, **options)
    balanced = tercet.train("classify", output_dir=tmp_path / "balanced", **options)
    assert balanced["per_label"]["rare"]["support"] == round(sum(row["label"] == "rare" for row in rows) / 5)
    assert plain["per_label"]["rare"]["recall"] == 0 < balanced["per_label"]["rare"]["recall"]
    assert "does not beat" in plain["verdict"] and "--model_name_or_path auto" in plain["verdict"]
    assert "rare" in {result["label"] for result in tercet.predict(tmp_path / "balanced", rows)}


def test_a_long_text_keeps_its_ends_or_is_read_in_windows(chinese_tokenizer):
    config = tercet.TercetBertConfig(trained_length=8)

    def windows(long_texts):
        (features,), _ = encode_for_classifier(chinese_tokenizer, config, [["一二三四五六七八九十"]], long_texts)
        return ["".join(chinese_tokenizer.convert_ids_to_tokens(window["input_ids"])) for window in features]

    assert windows("head") == ["[CLS]一二三四五六[SEP]"]
    assert windows("head_and_tail") == ["[CLS]一二三八九十[SEP]"]
    assert windows("windows") == ["[CLS]一二三四五六[SEP]", "[CLS]五六七八九十[SEP]"]


def test_a_crop_shortens_the_training_texts_alone(tmp_path):
    rows = [{"text": f"{row['text']} " * 4, "label": row["label"]} for row in ROWS]
    options = {"train_file": rows, "config_overrides": SMALL}
    whole, cropped = (prepared_run("classify", crop_length=length, **options).corpus for length in (None, 8))
    for full, short in ((whole.first_table["input_ids"][n], cropped.first_table["input_ids"][n]) for n in range(20)):
        assert len(full) > 8
        assert list(short) == [*full[:4], *full[-4:]]
    assert np.array_equal(whole.validation_table["input_ids"].lengths, cropped.validation_table["input_ids"].lengths)
    metrics = tercet.train("classify", crop_length=8, max_steps=1, output_dir=tmp_path, **options)
    assert metrics["cut"] == {"texts longer than 8 tokens (--crop_length, in training only)": metrics["train_examples"]}
    assert read(tmp_path, "config.json")["trained_length"] == read(tmp_path, "run.yaml")["max_seq_length"] > 8


def test_only_the_likeliest_windows_are_trained_on_and_read_unless_all_are_asked_for(tmp_path):
    filler = "blue dog sleeps here. " * 12
    rows = [
        {"question": f"red cat {n}?", "context": f"{filler}red cat {n} sings. {filler}", "answer": "sings"}
        for n in range(40)
    ]
    options = {"train_file": rows, "config_overrides": SMALL, "max_seq_length": 32, "max_windows": 1}
    run = prepared_run("qa", **options)
    positions = run.corpus.first_table["start_positions"]
    assert np.count_nonzero(positions) == run.corpus.scan.examples < len(positions) < 2 * run.corpus.scan.examples
    tercet.train("qa", output_dir=tmp_path, max_steps=1, **options)
    read_all = tercet.pipeline("question-answering", str(tmp_path))
    assert all(abs(result["start"] - len(filler)) < 120 for result in tercet.predict(tmp_path, rows))
    read_rows = []
    model = read_all.model
    model.register_forward_hook(lambda model, inputs, output: read_rows.append(len(output.start_logits)))
    for max_windows in (None, 0):
        tercet.predict(model, rows[:1], max_windows=max_windows)
    read_all(rows[:1])
    read_all(rows[:1], max_windows=0)
    assert read_rows[0] == 1 < read_rows[1]
    assert read_rows[2:] == read_rows[:2]


def test_a_step_counts_the_tokens_that_a_tagger_reads_and_not_their_tags_too(tmp_path):
    counted = []

    class Count(tercet.Callback):
        def on_step_end(self, trainer, step):
            counted.append(step.tokens)

    rows = [{"tokens": ["red", "cat", str(n)], "tags": ["O", "B-ANIMAL", "O"]} for n in range(60)]
    options = {"train_file": rows, "config_overrides": SMALL, "num_train_epochs": 1}
    tercet.train("tag", output_dir=tmp_path, callbacks=[Count()], **options)
    assert sum(counted) == prepared_run("tag", **options).corpus.first_table["input_ids"].lengths.sum()


def test_an_answer_that_no_short_window_holds_whole_is_learnt_in_part():
    filler = "green dog sleeps here. " * 12
    answer = " ".join(["red cat sings"] * 12)
    rows = [{"question": f"who {n}?", "context": f"{filler}{answer}. {filler}{n}", "answer": answer} for n in range(40)]
    run = prepared_run("qa", train_file=rows, config_overrides=SMALL, max_seq_length=32, max_windows=1)
    table = run.corpus.first_table
    answers, negatives = [], []
    for row, (start, end) in enumerate(zip(table["start_positions"], table["end_positions"], strict=True)):
        ids = table["input_ids"][row]
        (answers if start else negatives).append(run.processor.tokenizer.decode(ids[start : end + 1] if start else ids))
    assert len(answers) == run.corpus.scan.examples
    assert all(text in answer and len(text.split()) > 12 for text in answers)
    assert negatives and not any("cat" in text for text in negatives)


def test_a_time_limit_keeps_time_for_scoring_and_may_score_a_sample(bert, tmp_path, monkeypatch):
    class Watch(tercet.Callback):
        def on_train_begin(self, trainer, step):
            assert trainer.reserved_seconds > 0
            assert trainer.schedule.max_seconds == pytest.approx(600 - trainer.setup_seconds - trainer.reserved_seconds)

    monkeypatch.setattr("tercet.training.budget.measure_speed", lambda *machine: 1e3)
    options = {"model_name_or_path": bert.folder, "max_minutes": 10, "max_steps": 1, "callbacks": [Watch()]}
    metrics = tercet.train("classify", train_file=ROWS[:50], validation_file=ROWS[50:], output_dir=tmp_path, **options)
    assert metrics["validation_examples"] == read(tmp_path, "run.yaml")["max_eval_samples"] == 200


# The verdict


def test_the_figures_for_each_label_are_scikit_learns():
    generator = random.Random(0)
    true = generator.choices("abc", k=200)
    predicted = [label if generator.random() < 0.7 else generator.choice("abd") for label in true]
    found = break_down([Judgement("", {0: a}, {0: b}, 1.0) for a, b in zip(true, predicted, strict=True)], "macro")
    expected = reference.classification_report(true, predicted, output_dict=True, zero_division=0)
    for label, scores in found["per_label"].items():
        assert list(scores.values()) == pytest.approx(list(expected[label].values()))
    assert found["confusion"] == {
        "labels": list("abcd"),
        "matrix": reference.confusion_matrix(true, predicted).tolist(),
    }
    low, high = found["interval"]["f1"]
    assert low < expected["macro avg"]["f1-score"] < high < low + 0.15
    assert wilson_interval(0.5, 100) == pytest.approx([0.4038, 0.5962], abs=1e-4)


def test_the_verdict_is_on_screen_in_the_card_and_in_its_files(bert, cli, tmp_path):
    rows = [row | {"label": "cat", "text": "=" + row["text"]} if n % 25 == 0 else row for n, row in enumerate(ROWS)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = "--model_name_or_path", bert.folder, "--method", "frozen", "--output_dir", tmp_path / "m"
    run = cli("train", "classify", "--train_file", tmp_path / "a.jsonl", *flags)
    metrics = json.loads(run.out)
    assert metrics["baselines"]["majority"]["accuracy"] < 0.5 < 0.9 < metrics["baselines"]["tfidf"]["accuracy"]
    for text in (run.err, (tmp_path / "m/README.md").read_text(), (tmp_path / "m/report.html").read_text()):
        assert metrics["verdict"] in text and "the weakest first" in text
    with (tmp_path / "m/errors.csv").open(encoding="utf-8-sig") as file:
        errors = list(csv.DictReader(file))
    assert len(errors) == round(300 * (1 - metrics["accuracy"])) > 0
    assert errors == sorted(errors, key=lambda row: -float(row["predicted_score"]))
    assert errors[0]["text"].startswith("'=") and errors[0]["label"] == "cat" != errors[0]["predicted_label"]


def test_a_taggers_verdict_counts_entities(tmp_path):
    metrics = tercet.train("tag", train_file=TAGGED, output_dir=tmp_path, config_overrides=SMALL, max_steps=2)
    assert metrics["baselines"]["lookup"]["f1"] == 1
    assert metrics["per_label"]["ANIMAL"]["f1"] == pytest.approx(metrics["f1"])
    assert metrics["per_label"]["ANIMAL"]["support"] == metrics["validation_examples"]
    assert "does not beat looking up" in metrics["verdict"]


def test_a_label_stays_text_in_the_card():
    label = "<script>x</script> | [a](b)"
    metrics = break_down([Judgement("", {0: label}, {0: label}, 1.0)], "macro")
    metrics |= {"f1": 1.0, "baselines": {}, "verdict": "", "validation_examples": 1}
    assert not set("<[") & set(as_markdown(metrics))


# Students


@pytest.mark.slow
@pytest.mark.parametrize(("task", "rows"), [("classify", ROWS), ("tag", TAGGED)])
def test_a_student_learns_from_texts_that_only_its_teacher_labels(task, rows, bert, tmp_path):
    fast = {"learning_rate": 3e-3, "max_steps": 80}
    tercet.train(task, train_file=rows, model_name_or_path=bert.folder, output_dir=tmp_path / "teacher", **fast)
    texts = [" ".join(words) + " now" for words in sentences(300, seed=1)]
    options = {"train_file": rows[:12], "validation_file": rows[100:], "teacher": tmp_path / "teacher"}

    class Watch(tercet.Callback):
        def on_train_begin(self, trainer, step):
            assert trainer.model.config.num_hidden_layers == 1
            assert len(trainer.corpus.first_table["labels"]) == 12 + len(set(texts))

    options["callbacks"] = [Watch()]
    student = tercet.train(
        task, unlabelled_file=[(text,) for text in texts], output_dir=tmp_path / "student", **options, **fast
    )
    assert student["f1"] > 0.9
    with pytest.raises(tercet.TercetError, match=f"--teacher must be a model for {task}"):
        tercet.train(task, output_dir=tmp_path / "other", **options | {"teacher": bert.folder})


def test_a_students_target_is_the_mean_of_the_teachers_scores_and_the_label():
    run = prepared_run("classify", train_file=ROWS, config_overrides=SMALL)
    record = next(record for record in run.corpus.scan.sample if record.label == "cat")
    result = {"scores": {"dog": 0.6, "cat": 0.4, "bird": 0.0}}
    student = run.run.task.student(run.processor)
    assert student.record(record.texts, record, result).label.tolist() == pytest.approx([0, 0.7, 0.3])
    assert student.record(record.texts, None, result).label.tolist() == pytest.approx([0, 0.4, 0.6])
