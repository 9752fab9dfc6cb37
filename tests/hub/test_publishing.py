"""Nothing is published or replaced unasked. The real client talks to a Hub on the loopback interface."""

import json
import os
import shlex
import shutil

import pytest
from every_task import KINDS, TEXTS
from helpers import ROOT, SMALL, WITHOUT_TERCET, run_python, small_model, write_lines
from loopback_hub import TOKEN, Repository, published

STORED = ROOT / "tests/format_1"
LOAD = "import tercet, transformers\nmodel = transformers.AutoModelForCausalLM.from_pretrained({!r})\n"
CHANGE = "model.lm_head.weight.data[0, 0] += 1\n"
FOREIGN = "holds a model that is not an earlier version of this one"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "chat", tmp_path / "plays")


@pytest.fixture
def train(hub, files):
    def run(folder, *flags, **options):
        shape = () if "--model_name_or_path" in flags else ("--config_overrides", SMALL, "--tokenizer_type", "char")
        common = "--train_file", files.text, "--max_steps", 1, "--output_dir", folder, "--overwrite_output_dir"
        return hub.tercet("train", "gpt", "--max_eval_samples", 2, *common, *shape, *flags, **options)

    return run


def holds(repository, folder):
    return repository.files["model.safetensors"] == (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize(("flags", "private"), [([], True), (["--private"], True), (["--public"], False)])
def test_the_command_publishes_only_on_request(flags, private, hub, folder):
    hub.tercet("push", folder, "plays", *flags)
    assert hub.at["owner/plays"].private is private


@pytest.mark.parametrize(
    "call",
    [
        "tercet.push(model, 'plays', {})",
        "model.push_to_hub('plays', {})",
        "model.save_pretrained(copy, push_to_hub=True, repo_id='plays', {})",
        "tokenizer.push_to_hub('plays', {})",
        "tokenizer.save_pretrained(copy, push_to_hub=True, repo_id='plays', {})",
        "wordpiece.push_to_hub('plays', {})",
        "model.config.push_to_hub('plays', {})",
    ],
)
def test_python_publishes_only_on_request(call, hub, folder, tmp_path):
    start = LOAD.format(str(folder)) + f"copy = {str(tmp_path / 'copy')!r}\n"
    start += f"tokenizer = tercet.TercetTokenizer.from_pretrained({str(folder)!r})\n"
    start += f"wordpiece = tercet.TercetWordPieceTokenizer.from_pretrained({str(STORED / 'fill-mask')!r})\n"
    for given, private in [("", True), ("private=None", True), ("private=True", True), ("private=False", False)]:
        hub.at.clear()
        hub.python(start + call.format(given))
        assert (hub.at["owner/plays"].private, hub.at["owner/plays"].commits) == (private, 1), given
    with pytest.raises(ValueError, match=r"is public\. To publish this there, pass .*private=False"):
        hub.python(start + call.format(""))
    assert hub.at["owner/plays"].commits == 1


@pytest.mark.slow
def test_a_model_that_runs_as_remote_code_uploads_itself_privately_with_its_code(hub, tmp_path):
    small_model("bert").save_pretrained(tmp_path / "bert")
    program = f"""{WITHOUT_TERCET}import transformers
model = transformers.AutoModelForMaskedLM.from_pretrained("bert", trust_remote_code=True)
model.push_to_hub("pushed")
model.save_pretrained("saved", push_to_hub=True)
model.push_to_hub("public", private=False)
transformers.AutoModelForMaskedLM.from_pretrained("owner/pushed", trust_remote_code=True).save_pretrained("again")"""
    run_python("-c", program, env=os.environ | hub.settings | {"HF_TOKEN": TOKEN}, cwd=tmp_path)
    assert [one.private for one in hub.at.values()] == [True, True, False]
    names = set(os.listdir(tmp_path / "bert"))
    assert all(names < set(one.files) for one in hub.at.values()) and set(os.listdir(tmp_path / "again")) == names


@pytest.mark.slow
def test_a_published_model_is_updated_only_on_request(hub, train, tmp_path):
    folder = tmp_path / "plays"
    train(folder, "--push_to_hub", "--hub_private_repo", "false")
    repository = hub.at["owner/plays"]
    assert not repository.private
    assert "pass --hub_private_repo false" in train(folder, "--push_to_hub", "--seed", 1, status=2)
    assert holds(repository, folder)  # nothing was trained
    train(folder, "--seed", 1)
    assert "pass --public" in hub.tercet("push", folder, "plays", status=2)
    assert repository.commits == 1
    hub.tercet("push", folder, "plays", "--public")
    assert repository.commits == 2 and holds(repository, folder)


def test_a_private_repository_is_never_made_public(hub, folder):
    hub.tercet("push", folder, "plays")
    assert "stays private" in hub.tercet("push", folder, "plays", "--public")
    assert hub.at["owner/plays"].private


@pytest.mark.slow
def test_a_stored_false_publishes_nothing(hub, train, files, tmp_path):
    train(tmp_path / "first", "--hub_private_repo", "false", "--save_steps", 1)
    assert "hub_private_repo: false" in (tmp_path / "first/run.yaml").read_text()
    assert not json.loads(next(tmp_path.glob("first/checkpoints/*/state.json")).read_text())["options"][
        "hub_private_repo"
    ]
    again = "train", "gpt", "--push_to_hub", "--output_dir"
    hub.tercet(*again, tmp_path / "repeated", "--options", tmp_path / "first/run.yaml")
    hub.tercet(*again, tmp_path / "resumed", "--resume_from_checkpoint", tmp_path / "first", "--max_steps", 2)
    assert {name: one.private for name, one in hub.at.items()} == {"owner/repeated": True, "owner/resumed": True}


def test_another_model_is_found_before_training_and_the_cure_replaces_it(hub, train, folder, tmp_path):
    hub.tercet("push", folder, "new")
    refusal = train(tmp_path / "new", "--push_to_hub", status=2)
    assert FOREIGN in refusal and not (tmp_path / "new/log.jsonl").exists()
    train(tmp_path / "new")
    assert FOREIGN in hub.tercet("push", tmp_path / "new", "new", status=2)
    assert holds(hub.at["owner/new"], folder)
    hub.tercet(*shlex.split(refusal.rpartition("and then run:")[2])[1:])
    assert holds(hub.at["owner/new"], tmp_path / "new")


@pytest.mark.parametrize("name", ["pytorch_model.bin", "adapter_model.safetensors", "plays-q4.gguf", "onnx/model.onnx"])
def test_a_model_in_any_format_is_not_replaced(name, hub, folder):
    hub.at["owner/plays"] = Repository(private=True, files={name: b"weights"})
    assert FOREIGN in hub.tercet("push", folder, "plays", status=2)
    with pytest.raises(ValueError, match="pass overwrite=True"):
        hub.python(LOAD.format(str(folder)) + "model.push_to_hub('plays')")
    assert hub.at["owner/plays"].files == {name: b"weights"}


def test_a_folder_that_was_trained_again_replaces_what_an_earlier_release_uploaded(hub, train, folder):
    repository = published(hub, folder, "owner/plays")
    train(folder, "--seed", 1)
    train(folder, "--seed", 2)
    hub.tercet("push", folder, "plays", "--public")
    assert holds(repository, folder)
    train(folder, "--seed", 3, "--push_to_hub", "--hub_private_repo", "false")
    assert holds(repository, folder) and repository.commits == 2


@pytest.mark.parametrize("from_hub", [False, True])
def test_a_model_replaces_the_one_that_it_was_trained_from(from_hub, hub, train, folder, tmp_path):
    hub.tercet("push", folder, "plays")
    start = "owner/plays" if from_hub else folder
    train(tmp_path / "more", "--model_name_or_path", start, "--push_to_hub", "--hub_model_id", "plays")
    assert holds(hub.at["owner/plays"], tmp_path / "more")


def test_a_model_with_another_head_is_another_model(hub, folder, tmp_path):
    hub.tercet("push", folder, "plays")
    rows = write_lines(tmp_path / "rows.jsonl", map(KINDS["text-classification"][1], TEXTS))
    flags = "--train_file", rows, "--model_name_or_path", folder, "--max_steps", 1, "--hub_model_id", "plays"
    assert FOREIGN in hub.tercet("train", "classify", *flags, "--output_dir", tmp_path / "a", "--push_to_hub", status=2)


@pytest.mark.parametrize("call", ["tercet.push(model, 'plays')\n", "model.push_to_hub('plays')\n"])
def test_a_model_object_replaces_its_own_uploads(call, hub, folder):
    hub.python(LOAD.format(str(folder)) + (CHANGE + call) * 2)
    assert hub.at["owner/plays"].commits == 2
    with pytest.raises(ValueError, match=FOREIGN):
        hub.python(LOAD.format(str(folder)) + call)


@pytest.mark.parametrize("push", ["tercet.push", "type(model).push_to_hub"])
def test_nothing_stays_that_would_be_loaded_in_place_of_the_new_model(push, hub, folder):
    old = ["adapter_config.json", "adapter_model.safetensors", "pytorch_model.bin", "model.safetensors.index.json"]
    old += ["modules.json", "2_Dense/config.json", "onnx/model.onnx", "spiece.model", "chat_template.json"]
    own = ["LICENSE", "notes.md", "data/train.csv"]
    hub.at["owner/plays"] = Repository(private=True, files=dict.fromkeys(old + own, b"{}"))
    hub.python(LOAD.format(str(folder)) + f"{push}(model, 'plays', overwrite=True)")
    assert set(hub.at["owner/plays"].files) & {*old, *own} == set(own)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_no_upload_holds_a_row_of_the_data_or_a_local_path(kind, hub, tmp_path):
    task, row, _ = KINDS[kind]
    file = write_lines(tmp_path / "private-file.jsonl", map(row, TEXTS))
    start = "translation" if task == "seq2seq" else "chat" if task == "gpt" else "fill-mask"
    base = shutil.copytree(STORED / start, tmp_path / "private-base")
    flags = "--model_name_or_path", base, "--max_steps", 2, "--max_seq_length", 40, "--output_dir", tmp_path / "model"
    hub.tercet("train", task, "--train_file", file, *flags, "--add_tokens", "Who,?", "--push_to_hub")
    for name, content in hub.at["owner/model"].files.items():
        for secret in (str(tmp_path), "private-file", "private-base", *TEXTS):
            assert secret.encode() not in content, (name, secret)
