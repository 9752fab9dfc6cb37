import json
import re
import runpy
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, SMALL, WITHOUT_TERCET, close, run_python, small_model
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer

import tercet
from tercet.cli.main import main
from tercet.configuration.parts import REGISTERED
from tercet.configuration.plugins import run_part_file
from tercet.experiments.study import plan_study
from tercet.modeling.backbone.weight_init import build_from_weights, build_on_meta, initialize_weights

OVERRIDES = f"{SMALL},attention_pattern=alibi,feed_forward=scaled,position_encoding=ramp,norm_type=scalenorm"
MORE = """
@tercet.register_part("feed_forward", "scaled")
class Scaled(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.down_proj = nn.Linear(config.hidden_size, config.hidden_size)
        self.gain = nn.Parameter(torch.ones(config.hidden_size))

    def reset_parameters(self):
        nn.init.ones_(self.gain)

    def forward(self, hidden):
        return self.down_proj(hidden.tanh()) * self.gain


@tercet.register_part("position_encoding", "ramp")
class Ramp(nn.Linear):
    def __init__(self, config):
        super().__init__(1, config.hidden_size)

    def forward(self, positions):
        return super().forward(positions[..., None].float().log1p())
"""


@pytest.fixture(autouse=True)
def nothing_registered():
    yield
    for parts in REGISTERED.values():
        parts.clear()


def examples():
    """The manual's attention pattern and its norm."""
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs/parts.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("parts") / "my parts.py").write_text("".join(examples()) + MORE)
    return path


@pytest.fixture(scope="module")
def folder(file, files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tercet.train("gpt", train_file=files.text, output_dir=folder, parts=file, config_overrides=OVERRIDES, max_steps=20)
    for parts in REGISTERED.values():
        parts.clear()
    return folder


def test_the_manuals_examples_are_short_and_pass_their_check(file):
    assert max(len(example.splitlines()) for example in examples()) < 30
    run_part_file(file)
    for field, name in [("attention_pattern", "alibi"), ("feed_forward", "scaled"), ("position_encoding", "ramp")]:
        tercet.check_part(field, name)
    tercet.check_part("norm_type", "scalenorm", qk_norm=True)


def test_the_built_in_patterns_pass_it_too():
    tercet.check_part("attention_pattern", "window", length=101, sliding_window=3, global_tokens=2)
    tercet.check_part("attention_pattern", "lsh", causal=False, lsh_chunk_length=8)


def attend(query, key, value, mask):
    return F.scaled_dot_product_attention(query, key, value, mask)


def mask_of(query, key, visibility):
    return visibility.mask(query.shape[2], key.shape[2], query.device)


FAULTS = {
    "shapes": lambda query, key, value, visibility: attend(query, key, value, None)[..., :-1],
    "padding": lambda query, key, value, visibility: attend(query, key, value, None),
    "causality": lambda query, key, value, visibility: attend(
        query, key, value, mask_of(query, key, type(visibility)(padding=visibility.padding))
    ),
    "cache": lambda query, key, value, visibility: (
        attend(query, key, value, mask_of(query, key, visibility)) + value[:, :, : query.shape[2]]
    ),
}


@pytest.mark.parametrize("check", FAULTS)
def test_each_check_catches_its_fault(check):
    @tercet.register_part("attention_pattern", "faulty")
    class Faulty(nn.Identity):
        def forward(self, *inputs):
            return FAULTS[check](*inputs)

    with pytest.raises(tercet.TercetError, match=f"'faulty' fails the check of {check}"):
        tercet.check_part("attention_pattern", "faulty")


def test_a_weight_that_nothing_fills_is_named():
    @tercet.register_part("feed_forward", "unfilled")
    class Unfilled(nn.Module):
        def __init__(self, config):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(config.hidden_size))

    with pytest.raises(tercet.TercetError, match=r"Unfilled must fill .* reset_parameters"):
        tercet.check_part("feed_forward", "unfilled")


@pytest.mark.slow
def test_the_parts_travel_and_run_without_the_package(folder, file, tmp_path):
    classes = [re.findall(r"class (\w+)", path.read_text()) for path in (folder / "tercet_part_my_parts.py", file)]
    assert classes[0] == classes[1] != []
    code = f"""{WITHOUT_TERCET}import torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained({str(folder)!r}, trust_remote_code=True)
model.save_pretrained({str(tmp_path / "again")!r})
print(model(torch.arange(9)[None]).logits.tolist())"""
    elsewhere = torch.tensor(json.loads(run_python("-c", code, env={"HF_MODULES_CACHE": tmp_path / "modules"}).stdout))
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "again", trust_remote_code=True)
    close(model(torch.arange(9)[None]).logits, elsewhere)
    assert (model.model.layers[0].mlp.gain != 1).any()
    assert 1e-4 < abs(model.model.norm.length.item() - 32**0.5) < 1  # it started at √width, and has learned


def test_a_folders_code_is_not_run_unasked(cli, folder, files, tmp_path):
    needs = r"needs the position_encoding 'ramp'.*tercet_part_my_parts\.py.*--parts"
    with pytest.raises(tercet.TercetError, match=needs):
        AutoModelForCausalLM.from_pretrained(folder)
    assert re.search(needs, cli("generate", folder, "red", status=2).err)
    again = "--resume_from_checkpoint", folder, "--max_steps", 21, "--output_dir", tmp_path
    assert re.search(needs, cli("train", "gpt", *again, status=2).err)


def test_the_command_generates_with_the_parts_that_it_is_given(cli, folder):
    flags = "--parts", folder / "tercet_part_my_parts.py", "--top_k", 1, "--max_new_tokens", 2
    printed = cli("generate", folder, "red cat", *flags).out
    model = AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = model.generate(**tokenizer("red cat", return_tensors="pt"), do_sample=False, max_new_tokens=2)
    expected = tokenizer.decode(ids[0], skip_special_tokens=True)
    assert len(expected.strip()) > len("red cat")
    assert printed == expected + "\n"


def test_a_folder_whose_part_is_missing_says_which(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("tercet_part_*"))
    with pytest.raises(tercet.TercetError, match=r"lacks tercet_part_my_parts\.py, the code of its part 'alibi'"):
        AutoModelForCausalLM.from_pretrained(tmp_path / "copy", trust_remote_code=True)


def test_a_part_is_compared_and_inspected(cli, file, files, tmp_path):
    given = "--train_file", files.text, "--config_overrides", SMALL, "--max_steps", 3, "--parts", file, "--seeds", 1
    table = cli("compare", "gpt", *given, "--vary", "attention_pattern=full,alibi", "--output_dir", tmp_path).out
    assert "attention_pattern=alibi" in table
    weights = tercet.inspect(tmp_path / "variants/attention_pattern=alibi/seed-42", "red cat runs").attention["self"]
    close(weights.sum(-1), weights[..., 0] * 0 + 1)
    assert not torch.tensor(weights).triu(1).any()


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(tercet.TercetError, match="built-in"):
        tercet.register_part("feed_forward", "gated")


@pytest.mark.parametrize("family", ["bert", "gpt", "seq2seq"])
def test_a_norm_replaces_every_norm_except_those_of_qk_norm(family, file):
    run_part_file(file)
    fields = {"qk_norm": True, "embedding_norm": True, "norm_placement": "pre"}
    built_in, own = (small_model(family, norm_type=name, **fields) for name in ("layernorm", "scalenorm"))
    expected = [type(module).__name__.replace("LayerNorm", "ScaleNorm") for module in built_in.modules()]
    assert [type(module).__name__ for module in own.modules()] == expected
    assert {"ScaleNorm", "RMSNorm"} <= set(expected)


def test_a_norm_that_extends_torchs_starts_as_it_says_and_keeps_loaded_weights(tmp_path):
    @tercet.register_part("norm_type", "centred")
    class Centred(nn.RMSNorm):
        def __init__(self, config):
            super().__init__(config.hidden_size)
            self.register_buffer("offset", torch.empty(1), persistent=False)

        def reset_parameters(self):
            nn.init.zeros_(self.weight)
            if hasattr(self, "offset"):
                nn.init.ones_(self.offset)

        def forward(self, hidden):
            return F.rms_norm(hidden, self.normalized_shape, self.offset + self.weight)

    trained = small_model("gpt", norm_type="centred")
    fresh = build_on_meta(type(trained), trained.config)
    initialize_weights(fresh, seed=0)
    assert not fresh.model.norm.weight.any() and fresh.model.norm.offset == 1

    trained.save_pretrained(tmp_path)
    weights = {name: weight.clone() for name, weight in trained.state_dict().items()}
    for loaded in (type(trained).from_pretrained(tmp_path), build_from_weights(type(trained), trained.config, weights)):
        close(loaded(torch.arange(9)[None]).logits, trained(torch.arange(9)[None]).logits)


def test_a_norm_over_the_positions_fails_the_check():
    @tercet.register_part("norm_type", "across")
    class Across(nn.Identity):
        def forward(self, hidden):
            return hidden - hidden.mean(-2, keepdim=True)

    with pytest.raises(tercet.TercetError, match="norm_type 'across' fails the check of padding"):
        tercet.check_part("norm_type", "across")


@pytest.mark.parametrize("target", ["transformers", "ctranslate2"])
def test_a_format_that_cannot_hold_a_norm_refuses_it_by_name(target, cli, file, files, tmp_path):
    options = {"train_file": files.text, "parts": file, "config_overrides": f"{SMALL},norm_type=scalenorm"}
    tercet.train("gpt", output_dir=tmp_path / "ours", max_steps=1, **options)
    refusal = cli("convert", tmp_path / "ours", tmp_path / "out", "--to", target, "--parts", file, status=2)
    assert re.search("norm_type.*scalenorm", refusal.err)


SCRIPT = """
import math, sys
import torch, tercet
from torch import nn
PASSWORD = "open sesame"
SCALE = {scale}

@tercet.register_part("norm_type", "mine")
class Mine(nn.Identity):
    def forward(self, hidden):
        return nn.functional.normalize(hidden, dim=-1) * SCALE

hidden = print("training")
shape = "{shape},norm_type=mine"
tercet.train("gpt", train_file=sys.argv[1], output_dir=sys.argv[2], config_overrides=shape, max_steps=1)
"""


def run_script(scale, files, tmp_path, monkeypatch):
    (script := tmp_path / "script.py").write_text(SCRIPT.format(scale=scale, shape=SMALL))
    monkeypatch.setattr("sys.argv", ["script.py", files.text, str(tmp_path / "model")])
    runpy.run_path(str(script), run_name="__main__")
    REGISTERED["norm_type"].clear()
    return tmp_path / "model"


def test_of_a_script_that_trains_only_the_part_is_shipped(files, tmp_path, monkeypatch, capsys):
    with pytest.warns(UserWarning, match="The rest of its file is not saved"):
        folder = run_script("math.sqrt(32)", files, tmp_path, monkeypatch)
    code = (folder / "tercet_part_script.py").read_text()
    assert "SCALE = math.sqrt(32)" in code and "sesame" not in code and "train" not in code
    capsys.readouterr()
    model = AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=True)
    assert (type(model.model.norm).__name__, capsys.readouterr().out) == ("Mine", "")


@pytest.mark.parametrize("scale", ["float(open(__file__).read().count('S'))", "torch.ones(1); SCALE.mul_(2)"])
def test_a_part_that_needs_its_script_to_run_is_not_shipped_and_the_card_says_so(scale, files, tmp_path, monkeypatch):
    with pytest.warns(UserWarning, match="'mine' is not saved with the model: .*line 6"):
        folder = run_script(scale, files, tmp_path, monkeypatch)
    assert (
        not list(folder.glob("tercet_part_s*")) and not json.loads((folder / "config.json").read_text())["part_files"]
    )
    assert "lacks the code of the model's own parts (`mine`)" in (folder / "README.md").read_text()


@pytest.fixture
def options_with_part(files, tmp_path):
    """Gives a function that writes run.yaml. Its argument gets the name of a file that leaves a mark when it is run."""
    part = tmp_path / "part.py"
    part.write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    common = {"task": "gpt", "train_file": files.text, "config_overrides": SMALL, "max_steps": 1, "max_eval_samples": 2}

    def write(more):
        (tmp_path / "run.yaml").write_text(json.dumps(common | more(str(part))))
        return tmp_path / "run.yaml"

    return write


@pytest.mark.parametrize(
    "command", [["train", "gpt", "--options"], ["compare", "--vary", "dropout=0,0.1", "--seeds", 1]]
)
@pytest.mark.parametrize(("answer", "rank"), [(None, None), ("y\n", None), ("\n", None), ("y\n", "0")])
def test_the_files_that_options_name_are_run_only_after_a_yes_at_a_terminal(
    command, answer, rank, options_with_part, tmp_path, monkeypatch, capsys
):
    file = options_with_part(lambda part: {"parts": [part]})
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: bool(answer), readline=lambda: answer))
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    if rank:
        monkeypatch.setenv("RANK", rank)
    agreed = answer == "y\n" and not rank
    with nullcontext() if agreed else pytest.raises(SystemExit, match="2"):
        main([*map(str, command), str(file), "--output_dir", str(tmp_path / "out")])
    assert "names Python files to run" in capsys.readouterr().err
    assert (tmp_path / "ran").exists() == agreed


@pytest.mark.parametrize(
    "place",
    [
        lambda part: {"variants": {"a": {}, "b": {"parts": part}}},
        lambda part: {"variants": {"a": {}, "parts": {"parts": {part: None}}}},
        lambda part: {
            "variants": {"a": {}, "b": {}},
            "then": {"task": "gpt", "parts": [part], "max_steps": 1, "train_file": part},
        },
    ],
    ids=["variant", "mapping", "then"],
)
def test_a_study_runs_only_the_files_that_the_user_names(place, options_with_part, tmp_path, monkeypatch):
    file = options_with_part(place)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").touch()
    for named in (None, "mine.py"):
        with pytest.raises(tercet.TercetError, match=r"Nothing was run\. If you trust them, pass --parts .*part\.py"):
            tercet.compare(file, output_dir="out", parts=named)
    assert not (tmp_path / "ran").exists()
    plan_study(str(file), (), 1, {"output_dir": "out", "parts": "mine.py,./part.py"})
    assert (tmp_path / "ran").exists()


def test_the_parts_that_a_run_has_stored_are_not_run_again_unasked(cli, options_with_part, tmp_path):
    file, run, mark = options_with_part(lambda part: {"parts": part}), tmp_path / "run", tmp_path / "ran"
    tercet.train("gpt", options=file, parts=tmp_path / "part.py", output_dir=run, save_steps=1)
    mark.unlink()
    with pytest.raises(tercet.TercetError, match="Nothing was run"):
        tercet.train("gpt", options=run / "run.yaml", output_dir=tmp_path / "again")
    assert (
        "Nothing was run"
        in cli("compare", run, "--vary", "dropout=0,0.1", "--output_dir", tmp_path / "a", status=2).err
    )
    cli("plan", run)
    cli("train", "gpt", "--resume_from_checkpoint", run, "--max_steps", 2, "--output_dir", tmp_path / "resumed")
    assert not mark.exists()
