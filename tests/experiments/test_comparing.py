import json
import shutil
import statistics
from xml.etree import ElementTree

import pytest
import yaml
from helpers import ROOT, SMALL

import tercet
from tercet.experiments.study import plan_study
from tercet.training.loop import train_steps


@pytest.fixture
def base(files):
    return "--train_file", files.text, "--config_overrides", SMALL + ",num_hidden_layers=1", "--max_steps", 12


def results(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.mark.slow
def test_the_table_is_of_ordinary_runs_on_an_equal_budget(cli, base, files, tmp_path):
    table = cli(
        "compare", "gpt", *base, "--vary", "hidden_size=32,128", "--seeds", 2, "--output_dir", tmp_path / "all"
    ).out
    runs = results(tmp_path / "all")["hidden_size=32"]["runs"]
    losses = [run["metrics"]["loss"] for run in runs]
    assert f"| hidden_size=32 | 2 | 0 | {statistics.mean(losses):.3f} ± {statistics.stdev(losses):.3f} |" in table
    alone = cli("train", "gpt", *base, "--seed", runs[1]["seed"], "--output_dir", tmp_path / "one").out
    assert json.loads(alone)["loss"] == losses[1] != losses[0]
    assert json.loads((tmp_path / "all" / runs[1]["folder"] / "metrics.json").read_text())["loss"] == losses[1]
    settled = [yaml.safe_load(path.read_text()) for path in tmp_path.glob("all/variants/*/*/run.yaml")]
    assert len(settled) == 4 and len({(one["batch_tokens"], one["max_steps"]) for one in settled}) == 1
    assert len(ElementTree.parse(tmp_path / "all/curves.svg").findall("{*}polyline")) == 4


def test_a_run_that_diverges_is_a_result(cli, base, tmp_path):
    varied = "--vary", "learning_rate=0.01,1e30", "--seeds", 1, "--max_steps", 20
    assert "| learning_rate=1e30 | 1 | 1 | – |" in cli("compare", "gpt", *base, *varied, "--output_dir", tmp_path).out
    assert [one["runs"][0]["diverged"] for one in results(tmp_path).values()] == [False, True]


@pytest.mark.slow
def test_an_interrupted_study_goes_on_and_repeats_nothing(cli, base, tmp_path, monkeypatch):
    command = "compare", "gpt", *base, "--vary", "position_encoding=rotary,none", "--seeds", 1, "--save_steps", 4
    expected, taken = cli(*command, "--output_dir", tmp_path / "whole").out, []

    def counted(*arguments):
        for step in train_steps(*arguments):
            taken.append(step.number)
            if len(taken) == 12 + 6:
                raise KeyboardInterrupt
            yield step

    monkeypatch.setattr("tercet.training.trainer.train_steps", counted)
    cli(*command, "--output_dir", tmp_path / "broken", status=130)
    assert cli(*command, "--output_dir", tmp_path / "broken").out == expected
    assert taken == [*range(1, 13), *range(1, 7), *range(5, 13)]
    refused = cli(*command, "--learning_rate", 0.5, "--output_dir", tmp_path / "broken", status=2)
    assert "another learning_rate" in refused.err


@pytest.mark.slow
def test_a_file_names_variants_and_a_run_to_follow_each(files, tmp_path):
    rows = tmp_path / "labels.tsv"
    rows.write_text(
        "".join(f"{number % 2}\t{'red cat' if number % 2 else 'blue dog'} {number}\n" for number in range(40))
    )
    study = {
        **{"train_file": files.text, "config_overrides": SMALL, "max_steps": 2, "seeds": 1},
        "variants": {"<b>ERT|": {"task": "bert"}, "GPT": {"task": "gpt", "num_hidden_layers": 1}},
        "then": {"task": "classify", "train_file": str(rows), "max_steps": 2, "max_minutes": 5, "frozen_layers": 1},
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    assert tercet.compare(tmp_path / "study.yaml", output_dir=tmp_path / "out") == results(tmp_path / "out")
    table = (tmp_path / "out/results.md").read_text()
    assert "then_accuracy" in table and r"| \<b\>ERT\| |" in table
    kinds = [json.loads(path.read_text())["architectures"][0] for path in tmp_path.glob("out/*/*/*-then/config.json")]
    assert sorted(kinds) == ["TercetBertForSequenceClassification", "TercetGPTForSequenceClassification"]
    ElementTree.parse(tmp_path / "out/curves.svg")


def test_a_finished_run_is_a_base(gpt):
    study = plan_study(gpt.folder, ["dropout=0,0.2", "adam-beta2=0.9,0.999"], 2, {"output_dir": "unused"})
    assert (len(study.variants), study.seeds) == (4, [42, 43])
    last = study.variants["dropout=0.2 adam_beta2=0.999"]
    assert (last["task"], last["max_steps"], last["adam_beta2"]) == ("gpt", 150, "0.999")
    assert {"dropout": 0.2, "hidden_size": 32}.items() <= last["config_overrides"].items()


@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/studies/*.yaml")), ids=lambda path: path.stem)
def test_the_studies_are_well_formed(path):
    flags = {"output_dir": "unused", "parts": path.with_name("one_way.py")}
    assert len(plan_study(str(path), [], None, flags).seeds) == 3


@pytest.mark.parametrize(
    ("vary", "flags", "message"),
    [
        ([], {}, "nothing to compare"),
        (["dropuot=0,0.1"], {}, "Did you mean 'dropout'"),
        (["max_steps=1,2"], {}, "same budget"),
        (["learning_rate=1,-1"], {}, "must be above 0"),
        (["position_encoding=rotary,rotery"], {}, "Unknown position_encoding 'rotery'"),
        (["dropout=0,0.1"], {"max_steps": None}, "equal budget"),
    ],
)
def test_mistakes_are_found_before_the_first_run(vary, flags, message):
    with pytest.raises(tercet.TercetError, match=message):
        plan_study("gpt", vary, None, {"train_file": "absent", "output_dir": "unused", "max_steps": 5} | flags)


@pytest.mark.parametrize(
    ("then", "message"),
    [
        ("classify", "`then` must map options"),
        ({"output_dir": "elsewhere"}, "cannot set output_dir"),
        ({"model_name_or_path": "another"}, "cannot set model_name_or_path"),
        ({"preset": "tiny"}, "--preset cannot be combined"),
        ({"learning_rat": 1}, "Did you mean 'learning_rate'"),
    ],
)
def test_mistakes_in_the_second_run_are_found_before_the_first(then, message, tmp_path):
    run = {"train_file": "absent", "max_steps": 5}
    then = run | {"task": "classify"} | then if isinstance(then, dict) else then
    (tmp_path / "study.json").write_text(json.dumps(run | {"task": "gpt", "then": then}))
    with pytest.raises(tercet.TercetError, match=message):
        plan_study(str(tmp_path / "study.json"), ["dropout=0,0.1"], None, {"output_dir": "unused"})


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["train_file", "parts"])
def test_a_study_does_not_mix_runs_from_before_and_after_an_edit(edited, files, tmp_path, caplog):
    inputs = {"train_file": shutil.copy(files.text, tmp_path / "text.txt"), "parts": tmp_path / "part.py"}
    inputs["parts"].touch()
    options = inputs | {"config_overrides": SMALL, "max_steps": 1, "seeds": 1, "output_dir": tmp_path / "study"}
    tercet.compare("gpt", "dropout=0,0.1", save_steps=1, **options)
    assert "You can delete" not in caplog.text  # the study has deleted them itself
    with inputs[edited].open("a") as file:
        file.write("# one more line\n")
    with pytest.raises(tercet.TercetError, match=f"What --{edited} names has changed"):
        tercet.compare("gpt", "dropout=0,0.1,0.2", save_steps=1, **options)
