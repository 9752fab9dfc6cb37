import json
from datetime import date, timedelta

import numpy as np
import pytest
import torch
from helpers import WITHOUT_TERCET, close, run_python, snippet_of, write_lines
from safetensors.torch import load_file
from sklearn.linear_model import Ridge
from transformers import AutoModel

import tercet
from tercet.tasks.forecasting.ridge import Moments

DAYS = np.arange(400)
VALUES = np.stack([100 + DAYS / 10 + 5 * np.sin(DAYS * 2 * np.pi / 7), np.cos(DAYS / 5)], axis=1)
VALUES = (VALUES + 0.05 * np.random.default_rng(0).normal(size=VALUES.shape)).astype(np.float32)


def table(path, values, absent=()):
    rows = (
        f"{date(2020, 1, 1) + timedelta(day)},{one},{other}"
        for day, (one, other) in enumerate(values)
        if day not in absent
    )
    return write_lines(path, ["日期,销量,temperature", *rows])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    data = table(folder / "series.csv", VALUES, absent=(50, 51))
    return folder / "model", data, tercet.train("forecast", train_file=data, output_dir=folder / "model", max_steps=40)


def test_it_beats_repeating_the_last_season(trained):
    metrics = trained[2]
    assert (metrics["train_examples"], list(metrics["repaired"].values())) == (320, [4])
    assert metrics["mae"] < metrics["seasonal_naive_mae"] / 3 > metrics["ridge_mae"]
    ahead = np.arange(320, 394)[:, None] + np.arange(7)
    assert metrics["seasonal_naive_mae"] == pytest.approx(np.abs(VALUES[ahead] - VALUES[ahead - 7]).mean(), rel=1e-4)


def test_predict_goes_on_from_the_end_and_shows_the_parts(cli, trained):
    lines = list(map(json.loads, cli("predict", trained[0], "--input", trained[1]).out.splitlines()))
    assert [(line["time"], line["channel"]) for line in lines[:3]] == [
        ("2021-02-04", "销量"),
        ("2021-02-04", "temperature"),
        ("2021-02-05", "销量"),
    ]
    assert lines[0]["prediction"] == pytest.approx(140 + 5 * np.sin(400 * 2 * np.pi / 7), abs=0.5)
    expected = AutoModel.from_pretrained(trained[0])(torch.from_numpy(VALUES)[None]).prediction.flatten().tolist()
    for line, value in zip(lines, expected, strict=True):
        assert line["level"] + line["from_lags"] + line["from_features"] == pytest.approx(value, abs=1e-3)


def test_evaluate_gives_the_runs_figures(cli, trained, tmp_path):
    context = AutoModel.from_pretrained(trained[0]).config.context_length
    tail = table(tmp_path / "tail.csv", VALUES, absent=range(320 - context))
    found = json.loads(cli("evaluate", trained[0], "--validation_file", tail).out)
    for name in ("loss", "mae", "rmse", "ridge_mae", "seasonal_naive_rmse"):
        assert found[name] == pytest.approx(trained[2][name], rel=1e-4)


def test_the_future_reaches_neither_the_encoder_nor_its_statistics(trained, tmp_path):
    other = np.concatenate([VALUES[:320], -7 * VALUES[320:]])
    tercet.train(
        "forecast", train_file=table(tmp_path / "other.csv", other, (50, 51)), output_dir=tmp_path / "run", max_steps=40
    )
    folders = [folder / "checkpoints/step-00000040" for folder in (trained[0], tmp_path / "run")]
    close(*(load_file(folder / "model.safetensors") for folder in folders), 0)
    assert len({(folder / "config.json").read_text() for folder in folders}) == 1


def test_a_missing_value_is_the_last_known_one_and_is_not_scored(trained):
    model, past = AutoModel.from_pretrained(trained[0]), torch.from_numpy(VALUES[None, :100]).clone()
    holed, future = past.clone(), torch.from_numpy(VALUES[None, 100:107]).clone()
    holed[0, -3:-1], past[0, -3:-1], future[0, 1:] = torch.nan, past[0, -4], torch.nan
    close(model(holed).prediction, model(past).prediction, 0)
    assert model(past, future, loss_only=True).terms["future_values"].targets == 2


def test_the_ridge_is_scikit_learns():
    x, y = torch.randn(2, 50, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64) + 1
    weights = Moments.of(zip(x.split(16), y.split(16), strict=True)).solve(torch.tensor([0.5, 0.5, 0.5, torch.inf]))
    stock = Ridge(alpha=0.5 * 50).fit(x[:, :3].numpy(), y.numpy())
    close(weights.numpy(), np.vstack([stock.coef_.T, np.zeros(4), stock.intercept_]))


@pytest.mark.slow
def test_the_cards_snippet_runs_without_the_package(trained, tmp_path):
    snippet = snippet_of((trained[0] / "README.md").read_text())
    result = run_python("-c", WITHOUT_TERCET + snippet, cwd=trained[0].parent, env={"HF_MODULES_CACHE": tmp_path})
    assert result.stdout.startswith("tensor(")


def test_mistakes_are_named(cli, trained, tmp_path):
    weekly = table(tmp_path / "weekly.csv", VALUES, absent=[day for day in range(400) if day % 7])
    assert "steps of 1 days" in cli("predict", trained[0], "--input", weekly, status=2).err
    renamed = write_lines(tmp_path / "renamed.csv", ["t,a,b", "1,1,1", "2,2,2"])
    assert "reads 销量, temperature, but" in cli("predict", trained[0], "--input", renamed, status=2).err
    short = table(tmp_path / "short.csv", VALUES[:5])
    assert "needs 32 steps" in cli("predict", trained[0], "--input", short, status=2).err
    training = "train", "forecast", "--output_dir", tmp_path / "out", "--train_file"
    assert "--horizon" in cli(*training, short, status=2).err
    assert "--vocab_size does not apply" in cli(*training, trained[1], "--vocab_size", 9, status=2).err
