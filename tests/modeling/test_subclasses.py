"""A researcher's subclass trains, saves and loads again, and an edit of a folder's code is never lost in silence."""

import inspect
import json
import os
import re
import runpy
import shutil
import warnings

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from every_task import KINDS, TEXTS
from helpers import ROOT, SMALL, WITHOUT_TERCET, close, padded_batch, run_python, sentences, small_model
from safetensors.torch import load_file

import tercet
from tercet.architectures.loading import load
from tercet.configuration.plugins import run_part_file
from tercet.modeling.backbone import part_files

pytestmark = pytest.mark.filterwarnings("ignore:.*(its file is not saved|pin_memory)")

TWO_AHEAD = re.search(r"(?ms)^class TwoAhead.*?\n\n\n", (ROOT / "docs/models.md").read_text("utf-8"))[0]
SCRIPT = f"""
import torch, tercet
from tercet import TercetBertModel, train
from tercet.modeling.losses.loss_terms import cross_entropy
from transformers.modeling_outputs import SequenceClassifierOutput
PASSWORD = "open sesame"

{TWO_AHEAD}
class TercetBertWithGate(tercet.TercetBertForSequenceClassification):
    def __init__(self, config):
        super().__init__(config)
        self.gate = torch.nn.Linear(config.hidden_size, config.hidden_size)
        self.post_init()

    def forward(self, input_ids, attention_mask=None, token_type_ids=None, labels=None):
        pooled = self.model(input_ids, attention_mask, token_type_ids).pooler_output
        logits = self.classifier(pooled * self.gate(pooled).sigmoid())
        decay = sum(weight.square().sum() for weight in self.gate.parameters())
        loss = None if labels is None else cross_entropy(logits, labels).mean() + 1e-3 * decay
        return SequenceClassifierOutput(loss=loss, logits=logits)

class Scorer(TercetBertModel):
    def __init__(self, config):
        super().__init__(config)
        self.rank = torch.nn.Linear(config.hidden_size, 1)
        self.post_init()

    def forward(self, input_ids, attention_mask=None):
        return {{"logits": self.rank(super().forward(input_ids, attention_mask).last_hidden_state)}}

if __name__ == "__main__":
    for weight in train(): pass
    Scorer(None).save_pretrained("scorer")
"""
CLASSES = {
    "TwoAhead": ("gpt", "AutoModelForCausalLM"),
    "TercetBertWithGate": ("bert", "AutoModelForSequenceClassification"),
    "Scorer": ("bert", "AutoModel"),
}


@pytest.fixture
def own(tmp_path):
    """The script's classes by name. `forget_classes` then makes this process like a new one."""
    (path := tmp_path / "research.py").write_text(SCRIPT)
    yield runpy.run_path(str(path), run_name="research")
    forget_classes()


def forget_classes():
    for name in CLASSES:
        part_files._SUBCLASSES.pop(name, None)


@pytest.fixture(scope="module")
def start(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    shape = f"{SMALL},num_hidden_layers=1,dropout=0,attention_dropout=0"
    tercet.train("gpt", train_file=files.text, output_dir=folder, config_overrides=shape, max_steps=1)
    return folder


@pytest.mark.slow
def test_tercets_loop_trains_a_new_head_and_a_run_can_go_on_from_the_folder(own, start, files, tmp_path, cli):
    def train(parts):
        torch.manual_seed(0)
        model, folder = own["TwoAhead"].from_pretrained(start), tmp_path / str(parts)
        before = model.second_head.weight.clone()
        options = {"max_steps": 6, "learning_rate": 0.01, "precision": "fp32", "gradient_accumulation_steps": parts}
        tercet.train("gpt", model=model, train_file=files.text, output_dir=folder, **options)
        return load_file(folder / "model.safetensors")["second_head.weight"] - before

    whole, split = train(1), train(3)
    assert whole.abs().mean() > 1e-3 and (whole - split).norm() < 0.05 * whole.norm()
    forget_classes()
    again = "train", "gpt", "--model_name_or_path", tmp_path / "1", "--train_file", files.text, "--max_steps", 1
    assert "--parts" in cli(*again, "--output_dir", tmp_path / "refused", status=2).err
    cli(*again, "--output_dir", tmp_path / "more", "--parts", tmp_path / "1/tercet_part_research.py")
    assert "second_head.weight" in load_file(tmp_path / "more/model.safetensors")
    assert cli("generate", tmp_path / "more", "red", "--max_new_tokens", 2).out.startswith("red")


@pytest.mark.slow
def test_a_subclass_without_keywords_keeps_its_class_when_the_data_has_other_labels(own, chinese_tokenizer, tmp_path):
    rows = [{"text": " ".join(words), "label": words[0]} for words in sentences(90)]
    tokenizer = chinese_tokenizer
    model = small_model("bert", own["TercetBertWithGate"], vocab_size=len(tokenizer), max_position_embeddings=64)
    options = {"model": model, "tokenizer": tokenizer, "train_file": rows, "max_steps": 3}
    tercet.train("classify", output_dir=tmp_path / "out", **options)
    loaded = hf.AutoModelForSequenceClassification.from_pretrained(tmp_path / "out")
    assert type(loaded) is type(model) and loaded.config.num_labels == 3
    assert 0 < (loaded.gate.weight - model.gate.weight).abs().max() < 0.05
    expected = loaded(**tokenizer("red cat", return_tensors="pt")).logits.softmax(-1).max().item()
    assert tercet.predict(tmp_path / "out", ["red cat"])[0]["score"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["translation", "fill-mask", "chat", "token-classification", "question-answering"])
def test_in_every_task_a_loss_on_the_logits_is_added_to_the_usual_one(kind, tmp_path):
    task, row, _ = KINDS[kind]
    options = {"train_file": list(map(row, TEXTS)), "max_steps": 1, "logging_steps": 1, "precision": "fp32"}
    tercet.train(task, output_dir=tmp_path / "start", config_overrides=f"{SMALL},dropout=0,attn_pdrop=0", **options)
    usual = type(load(tmp_path / "start")[0])

    class WithMore(usual):
        def forward(self, input_ids, **kwargs):
            output = super().forward(input_ids, **kwargs)
            if kwargs.keys() & {"labels", "start_positions"}:
                output.loss = output.loss + 5 + 0 * output[1].mean()
            return output

    def first_loss(kind):
        model, folder = kind.from_pretrained(tmp_path / "start"), tmp_path / kind.__name__
        tercet.train(task, model=model, output_dir=folder, gradient_accumulation_steps=2, **options)
        return next(one["loss"] for one in map(json.loads, (folder / "log.jsonl").open()) if "loss" in one)

    with pytest.warns(UserWarning, match="'WithMore' is not saved"):
        assert first_loss(WithMore) == pytest.approx(first_loss(usual) + 5, abs=2e-3)


@pytest.mark.slow
def test_another_task_starts_from_the_layers_of_a_subclass_and_says_so(own, start, tmp_path, cli):
    own["TwoAhead"].from_pretrained(start).save_pretrained(tmp_path / "own")
    forget_classes()
    (tmp_path / "rows.tsv").write_text("".join(f"{words[0]}\t{' '.join(words)}\n" for words in sentences(60)))
    given = "--model_name_or_path", tmp_path / "own", "--tokenizer_name", start, "--train_file", tmp_path / "rows.tsv"
    printed = cli("train", "classify", *given, "--output_dir", tmp_path / "out", "--max_steps", 1).err
    assert "without the code and the weights that TwoAhead adds" in printed
    assert not json.loads((tmp_path / "out/config.json").read_text())["part_files"]


@pytest.mark.parametrize("parts", [1, 4])
def test_trainer_counts_an_added_loss_once_in_a_step(parts, tmp_path):
    class WithPenalty(tercet.TercetGPTForCausalLM):
        def forward(self, input_ids, attention_mask=None, labels=None, **kwargs):
            output = super().forward(input_ids, attention_mask, labels=labels, **kwargs)
            output.loss = output.loss + self.model.norm.weight.square().sum()
            return output

    model = small_model("gpt", WithPenalty, dropout=0, attention_dropout=0)
    batch = padded_batch("gpt", (9, 3, 7, 5))
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    if "_loss_shifts_labels" not in inspect.getsource(hf.Trainer):  # this release counts the first label too
        labels[:, 0] = -100
    logits = tercet.TercetGPTForCausalLM.forward(model, **batch).logits
    loss = F.cross_entropy(logits[:, :-1].mT, labels[:, 1:]) + model.model.norm.weight.square().sum()
    weights = list(model.parameters())
    expected = [weight - 0.1 * grad for weight, grad in zip(weights, torch.autograd.grad(loss, weights), strict=True)]

    rows = [{name: rows[row] for name, rows in (batch | {"labels": labels}).items()} for row in range(4)]
    step = {"max_steps": 1, "optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "save_strategy": "no"}
    sizes = {"per_device_train_batch_size": 4 // parts, "gradient_accumulation_steps": parts}
    hf.Trainer(model, hf.TrainingArguments(tmp_path, use_cpu=True, **step, **sizes), train_dataset=rows).train()
    close(weights, expected)


@pytest.mark.parametrize("name", CLASSES)
def test_a_folder_keeps_the_subclass_and_runs_it_only_with_trust(name, own, tmp_path):
    family, auto = CLASSES[name]
    model, batch, folder = small_model(family, own[name]), padded_batch(family), tmp_path / "model"
    model.save_pretrained(folder)
    assert not re.search("sesame|train\\b|__main__", (folder / "tercet_part_research.py").read_text())
    forget_classes()
    with pytest.raises(tercet.TercetError, match=f"is a {name}.*tercet_part_research.py.*trust_remote_code"):
        getattr(hf, auto).from_pretrained(folder)
    with pytest.warns(UserWarning, match=f"was saved as a {name}"):
        assert type(own[name].__base__.from_pretrained(folder)) is own[name].__base__
    assert name not in part_files._SUBCLASSES
    loaded = getattr(hf, auto).from_pretrained(folder, trust_remote_code=True)
    close(loaded(**batch)["logits"], model(**batch)["logits"])
    close(loaded.state_dict(), model.state_dict(), 0)


WITHOUT_PACKAGE = """
import json, torch, transformers
outputs = []
for folder, auto in zip(sys.argv[1::2], sys.argv[2::2]):
    load = lambda folder: getattr(transformers, auto).from_pretrained(folder, trust_remote_code=True)
    load(folder).save_pretrained(folder)
    load(folder).save_pretrained(folder + "-again")
    model = load(folder + "-again")
    outputs.append([type(model).__name__, model(torch.arange(5, 12)[None])["logits"].tolist()])
print(json.dumps(outputs))
"""


@pytest.mark.slow
def test_a_subclass_loads_and_saves_itself_again_without_the_package(own, tmp_path):
    models, arguments = {}, []
    for name, (family, auto) in CLASSES.items():
        models[name] = small_model(family, own[name])
        models[name].save_pretrained(tmp_path / name)
        arguments += [tmp_path / name, auto]
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    outputs = json.loads(run_python("-c", WITHOUT_TERCET + WITHOUT_PACKAGE, *arguments, env=environment).stdout)
    forget_classes()
    for (found, logits), (name, model) in zip(outputs, models.items(), strict=True):
        assert found == name
        close(torch.tensor(logits), model(torch.arange(5, 12)[None])["logits"])
        run_part_file(tmp_path / f"{name}-again/tercet_part_research.py")
        close(
            getattr(hf, CLASSES[name][1]).from_pretrained(tmp_path / f"{name}-again").state_dict(), model.state_dict()
        )


def test_a_class_without_a_file_is_not_saved_and_its_folder_says_so(tmp_path):
    exec(TWO_AHEAD, names := {"__name__": "notebook", "torch": torch, "tercet": tercet})
    with pytest.warns(UserWarning, match="'TwoAhead' is not saved with the model: it is not defined in a file"):
        small_model("gpt", names["TwoAhead"]).save_pretrained(tmp_path)
    assert type(hf.AutoModelForCausalLM.from_pretrained(tmp_path)) is names["TwoAhead"]
    forget_classes()
    with pytest.raises(tercet.TercetError, match="That code was not saved"):
        hf.AutoModelForCausalLM.from_pretrained(tmp_path, trust_remote_code=True)


@pytest.mark.parametrize("file", ["tercet_block.py", "tercet_portable.py"])
def test_an_edit_of_a_folders_code_is_reported_and_not_saved_over(file, tmp_path):
    small_model("gpt").save_pretrained(tmp_path)
    with (tmp_path / file).open("a") as code:
        code.write("SCALE = 2\n")
    with pytest.warns(UserWarning, match=rf"was edited \({file}\), but tercet's installed classes are used"):
        model = hf.AutoModelForCausalLM.from_pretrained(tmp_path, trust_remote_code=True)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(tercet.TercetError, match=rf"was edited \({file}\).*another folder"):
        model.half().save_pretrained(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_code_of_another_release_or_with_other_line_ends_is_no_edit(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/format_1/with_code/translation", tmp_path / "first")
    with monkeypatch.context() as patch:
        usual = tercet.portable.code_of
        other = lambda *arguments: {name: f"{code}# other\n" for name, code in usual(*arguments).items()}  # noqa: E731
        patch.setattr("tercet.hub.model_saving.code_of", other)
        small_model("seq2seq").save_pretrained(tmp_path / "other")
    for path in (tmp_path / "other").glob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*edited")
        for folder in tmp_path.iterdir():
            hf.AutoModelForSeq2SeqLM.from_pretrained(folder).save_pretrained(folder)
