"""Each command as a function: it gives what the command prints, for folders and loaded models, rows and DataFrames."""

import inspect
import json
import logging
import re
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from helpers import SMALL, close, run_python, sentences, write_lines
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer

import tercet
from tercet.cli.main import COMMANDS
from tercet.tasks.registry import task_of_model

ROWS = [{"text": " ".join(words), "label": words[1]} for words in sentences(300)]
TEXTS = ["red dog runs here", "blue cat sings today"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    tercet.train("classify", train_file=pd.DataFrame(ROWS), output_dir=folder, config_overrides=SMALL, max_steps=80)
    return folder


def test_predict_takes_texts_rows_frames_and_files(cli, classifier, tmp_path):
    path = write_lines(tmp_path / "new.txt", TEXTS)
    printed = list(map(json.loads, cli("predict", classifier, "--input", path).out.splitlines()))
    assert [result["label"] for result in printed] == ["dog", "cat"]
    frame = pd.DataFrame({"id": [7, 8], "text": TEXTS})
    for inputs in (TEXTS, iter(TEXTS), frame, frame["text"], frame.to_dict("records"), path, Path(path), [Path(path)]):
        assert tercet.predict(classifier, inputs) == printed
    assert tercet.predict(classifier, TEXTS[0])[0]["label"] == "dog"
    assert tercet.predict(classifier, []) == []


def test_a_string_in_a_list_is_never_a_path_and_a_missing_file_is_no_text(classifier, tmp_path):
    path = write_lines(tmp_path / "new.txt", TEXTS)
    assert len(tercet.predict(classifier, [path])) == 1
    with pytest.raises(tercet.TercetError, match=r"Cannot read absent\.csv"):
        tercet.predict(classifier, "absent.csv")


def test_evaluate_gives_what_the_command_prints(cli, classifier, tmp_path):
    rows = [*ROWS[:9], {"text": "red cat runs here", "label": "dog"}]
    path = write_lines(tmp_path / "test.jsonl", rows)
    printed = json.loads(cli("evaluate", classifier, "--validation_file", path).out)
    assert (printed["examples"], printed["accuracy"]) == (10, 0.9)
    assert tercet.evaluate(classifier, pd.DataFrame(rows)) == tercet.evaluate(classifier, path) == printed


def test_a_loaded_model_is_used_without_dropout_and_keeps_its_mode(classifier):
    model = AutoModelForSequenceClassification.from_pretrained(classifier, dropout=0.5).train()
    assert tercet.predict(model, TEXTS) == tercet.predict(classifier, TEXTS)
    assert tercet.evaluate(model, ROWS) == tercet.evaluate(classifier, ROWS)
    assert model.training


@pytest.mark.slow
def test_translate_generate_and_fill_mask(cli, translator, gpt, bert):
    assert tercet.translate(translator.folder, "red cat.") == "红猫。"
    assert tercet.translate(translator.folder, pd.DataFrame({"source": ["dog.", None]}), num_beams=1) == ["狗。", ""]
    text = cli("generate", gpt.folder, "red cat", "--seed", 1, "--max_new_tokens", 9).out.removesuffix("\n")
    assert len(text) > len("red cat")
    assert tercet.generate(gpt.folder, ["red cat", "blue"], seed=1, max_new_tokens=9)[0] == text
    animals, verbs = tercet.fill_mask(bert.folder, "red cat runs here. blue [MASK] [MASK] today.", top_k=3)
    assert {one["token"] for one in animals} == {"cat", "dog", "bird"} != {one["token"] for one in verbs}


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (tercet.predict, {"batch_size": 0}, "batch_size must be at least 1"),
        (tercet.predict, {"colums": "text"}, "Did you mean 'columns'"),
        (tercet.evaluate, {"whole_word_mask": True}, "applies to bert, not to classify"),
        (tercet.translate, {"engine": "onnx"}, "Unknown --engine"),
        (tercet.generate, {"temperature": -1}, "temperature must be at least 0"),
    ],
)
def test_mistakes_in_keywords_are_named(function, options, message, classifier):
    with pytest.raises(tercet.TercetError, match=message):
        function(classifier, ROWS, **options)


def test_compare_takes_a_frame_and_notices_when_its_rows_change(tmp_path):
    options = {"output_dir": tmp_path, "seeds": 1, "max_steps": 1, "config_overrides": SMALL}
    results = tercet.compare("classify", {"dropout": [0, 0.1]}, train_file=pd.DataFrame(ROWS), **options)
    assert list(results) == ["dropout=0", "dropout=0.1"]
    with pytest.raises(tercet.TercetError, match="another train_file"):
        changed = pd.DataFrame([*ROWS[:150], ROWS[0] | {"text": "new"}, *ROWS[151:]])
        tercet.compare("classify", {"dropout": [0, 0.1]}, train_file=changed, **options)


def test_describe_data_plan_and_train_tokenizer(cli, files, tmp_path):
    assert tercet.describe_data("classify", train_file=pd.DataFrame(ROWS))["examples"] == 300
    printed = json.loads(cli("plan", "--config_overrides", "hidden_size=64", "--devices", 2, "--json").out)
    assert tercet.plan(config_overrides={"hidden_size": 64}, devices=2) == printed
    tokenizer = tercet.train_tokenizer(train_file=pd.DataFrame(ROWS), output_dir=tmp_path, vocab_size=300)
    assert tokenizer.get_vocab() == AutoTokenizer.from_pretrained(tmp_path).get_vocab()


def test_a_program_can_silence_everything_or_take_the_messages(files, tmp_path, capfd, caplog):
    options = {"train_file": files.text, "config_overrides": SMALL, "max_steps": 2}
    tercet.train("gpt", output_dir=tmp_path / "loud", **options)
    out, err = capfd.readouterr()
    assert out == "" and "training examples" in err and "training examples" in caplog.text
    with caplog.at_level(logging.ERROR, "tercet"):
        tercet.train("gpt", output_dir=tmp_path / "quiet", **options)
        tercet.evaluate(tmp_path / "quiet", files.text)
        tercet.generate(tmp_path / "quiet", "red", max_new_tokens=2)
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.slow
def test_a_message_is_shown_once_when_the_program_has_set_up_logging():
    program = "import logging, tercet; logging.basicConfig(); logging.getLogger('tercet').info('hello')"
    assert run_python("-c", program).stderr == "INFO:tercet:hello\n"


class Recorder(tercet.Callback):
    def __init__(self, stop_at=None):
        self.stop_at, self.events = stop_at, []

    def on_train_begin(self, trainer, step):
        self.events.append(("begin", step.number))

    def on_step_end(self, trainer, step):
        self.events.append(("step", step.number))
        if step.number == self.stop_at:
            trainer.stop()

    def on_evaluate(self, trainer, step, metrics):
        assert not trainer.model.training and trainer.tokenizer.eos_token
        self.events.append(("loss", metrics["loss"]))
        torch.rand(5)

    def on_train_end(self, trainer, step):
        self.events.append(("end", step.number))


@pytest.mark.slow
def test_callbacks_see_the_run_and_can_stop_it_without_changing_it(files, tmp_path):
    options = {"train_file": files.text, "config_overrides": SMALL + ",dropout=0.1", "eval_steps": 2, "max_steps": 5}
    plain = tercet.train("gpt", output_dir=tmp_path / "plain", **options)
    assert tercet.train("gpt", output_dir=tmp_path / "seen", callbacks=[Recorder()], **options)["loss"] == plain["loss"]
    metrics = tercet.train("gpt", output_dir=tmp_path / "stopped", callbacks=[recorder := Recorder(2)], **options)
    assert [name for name, _ in recorder.events] == ["begin", "step", "loss", "step", "loss", "step", "end"]
    assert (metrics["steps"], metrics["loss"]) == (3, recorder.events[-3][1])
    with pytest.raises(tercet.TercetError, match=r"subclass of tercet\.Callback"):
        tercet.train("gpt", output_dir=tmp_path / "wrong", callbacks=[print], **options)


def new_gpt():
    torch.manual_seed(0)
    shape = {"vocab_size": 400, "hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    return tercet.TercetGPTForCausalLM(tercet.TercetGPTConfig(**shape, max_position_embeddings=32))


@pytest.mark.slow
def test_a_new_model_object_is_the_one_that_is_trained_and_it_resumes(files, tmp_path):
    options = {"train_file": files.text, "max_steps": 60, "save_steps": 30}
    model = new_gpt()
    assert tercet.train("gpt", model=model, output_dir=tmp_path / "whole", **options)["perplexity"] < 12
    close(AutoModelForCausalLM.from_pretrained(tmp_path / "whole").state_dict(), model.state_dict(), 0)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "whole")
    assert model.generation_config.eos_token_id == tokenizer.eos_token_id
    assert yaml.safe_load((tmp_path / "whole/run.yaml").read_text())["optimizer"] == "muon"
    halfway = tmp_path / "whole/checkpoints/step-00000030"
    for name, again in (("object", new_gpt()), ("plain", None)):
        tercet.train("gpt", model=again, output_dir=tmp_path / name, resume_from_checkpoint=halfway)
        close(*(load_file(tmp_path / run / "model.safetensors") for run in ("whole", name)), 0)


def test_a_loaded_model_is_fine_tuned_as_its_folder_would_be(bert, tmp_path):
    options = {"train_file": ROWS, "max_steps": 3, "frozen_layers": 1}
    encoder = AutoModelForMaskedLM.from_pretrained(bert.folder)
    tercet.train("classify", model=encoder, output_dir=tmp_path / "object", **options)
    tercet.train("classify", model_name_or_path=bert.folder, output_dir=tmp_path / "folder", **options)
    close(*(load_file(tmp_path / name / "model.safetensors") for name in ("object", "folder")), 0)
    close(encoder.state_dict(), AutoModelForMaskedLM.from_pretrained(bert.folder).state_dict(), 0)
    with pytest.raises(tercet.TercetError, match="preset cannot be combined with a model object"):
        tercet.train("classify", model=encoder, output_dir=tmp_path / "wrong", preset="tiny", **options)


def test_a_folder_records_its_task_unless_it_was_given_another_head(bert):
    encoder = AutoModelForMaskedLM.from_pretrained(bert.folder)
    assert (encoder.config.tercet_task, task_of_model(encoder).name) == ("bert", "bert")
    assert task_of_model(AutoModelForSequenceClassification.from_pretrained(bert.folder)).name == "classify"


@pytest.mark.parametrize("name", ["predict", "evaluate", "translate", "embed", "search", "generate", "fill-mask"])
def test_each_flag_of_a_command_is_a_documented_keyword_of_its_function(name):
    function = getattr(tercet, name.replace("-", "_"))
    keywords = inspect.signature(function).parameters
    only_in_the_command = {"--parts", "--input", "--chat", *(["--output"] if name == "embed" else [])}
    flags = {flag[2:] for flag in COMMANDS[name].arguments.keys() - only_in_the_command if flag.startswith("--")}
    assert flags <= keywords.keys() <= set(re.findall(r"(\w+)[,:]", function.__doc__))
