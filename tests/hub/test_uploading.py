"""Uploads with the real huggingface_hub client, to a Hub on the loopback interface."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, SMALL, WITHOUT_TERCET, run_python, snippet_of
from huggingface_hub import ModelCard
from loopback_hub import READ_TOKEN, TOKEN, Repository, published
from transformers import AutoModelForCausalLM, AutoTokenizer


@pytest.fixture
def folder(translator, tmp_path):
    return shutil.copytree(translator.folder, tmp_path / "en zh; 模型")


def training(files, folder):
    return (
        "train",
        "gpt",
        "--train_file",
        files.text,
        "--config_overrides",
        SMALL,
        "--max_steps",
        2,
        "--output_dir",
        folder,
    )


@pytest.mark.slow
def test_one_commit_holds_the_model_and_nothing_local_and_its_cards_snippet_runs(hub, folder, files, tmp_path):
    (folder / "checkpoints/step-1").mkdir()
    (folder / "checkpoints/step-1/model.safetensors").write_text("")
    for name in ("train.txt", "pairs.json", "my_script.py", "errors.csv"):
        (folder / name).write_text("private")
    (folder / "tercet_notes.py").write_text("private")
    assert hub.tercet("push", folder, "en-zh", "--public").split()[-1] == f"{hub.server.url}/owner/en-zh"
    repository = hub.at["owner/en-zh"]
    assert (repository.commits, repository.private) == (1, False)
    assert {name for name in repository.files if not name.startswith("tercet_")} == {
        *("config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"),
        *("README.md", "training_curve.svg", "metrics.json"),
    }
    assert "tercet_notes.py" not in repository.files
    for name, content in repository.files.items():
        assert str(tmp_path.parent).encode() not in content, name
        assert Path(files.pairs).read_bytes().split(b"\t")[0] not in content, name

    card = repository.files["README.md"].decode()
    program = WITHOUT_TERCET + snippet_of(card) + "\nprint(run('red cat.'))"
    empty = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_CACHE": str(tmp_path / "empty")}
    printed = run_python("-c", program, env=os.environ | hub.settings | empty, cwd=tmp_path).stdout
    assert 'MODEL = "owner/en-zh"' in card
    assert printed.splitlines()[-1] == "[{'translation_text': '红猫。'}]"


@pytest.mark.slow
def test_training_uploads_privately(hub, files, tmp_path):
    hub.tercet(*training(files, tmp_path / "plays"), "--max_steps", 60, "--push_to_hub")
    repository = hub.at["owner/plays"]
    assert (repository.commits, repository.private) == (1, True)
    assert repository.files["model.safetensors"] == (tmp_path / "plays/model.safetensors").read_bytes()

    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "plays")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "plays")
    ids = model.generate(**tokenizer("red", return_tensors="pt"), do_sample=False, max_new_tokens=3)
    expected = tokenizer.decode(ids[0], skip_special_tokens=True)
    assert len(set(expected.split())) >= 3  # more than the prompt, and more than an untrained model's repetitions
    printed = hub.tercet("generate", "owner/plays", "red", "--temperature", 0, "--max_new_tokens", 3)
    assert printed.splitlines()[-1] == expected


@pytest.mark.parametrize(
    ("name", "token", "message"),
    [
        ("plays", "", "hf auth login"),
        ("plays", "hf_wrong", "refused the token"),
        ("my plays!", TOKEN, "not a valid name for a Hub repository"),
        ("another/plays", TOKEN, "may not write there"),
        ("another/exists", TOKEN, "may not write there; run `hf auth login`"),
        ("owner/exists", READ_TOKEN, "may not write there; run `hf auth login`"),
    ],
)
def test_what_would_fail_is_found_before_training(name, token, message, hub, files, tmp_path):
    hub.at.update({"another/exists": Repository(private=False), "owner/exists": Repository(private=False)})
    command = *training(files, tmp_path / "out"), "--push_to_hub", "--hub_model_id", name
    assert message in hub.tercet(*command, token=token, status=2).splitlines()[-1]
    assert not (tmp_path / "out/log.jsonl").exists()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["refuse", "hang up"])
def test_a_failed_upload_keeps_the_model_and_prints_the_command_that_finishes_it(fault, hub, files, tmp_path):
    hub.server.fault, folder = fault, tmp_path / "my model; $HOME"
    output = hub.tercet(*training(files, folder), "--push_to_hub", "--hub_model_id", "plays", status=2)
    assert not hub.at["owner/plays"].files
    hub.server.fault = None
    hub.tercet(*shlex.split(output.rpartition("To try again:")[2])[1:])
    assert hub.at["owner/plays"].files["model.safetensors"] == (folder / "model.safetensors").read_bytes()


def test_a_card_edited_on_either_side_is_kept_and_an_old_models_files_go(hub, folder, gpt):
    hub.tercet("push", folder, "model")
    there = hub.at["owner/model"].files
    there |= {"model-00001-of-00002.safetensors": b"old", "notes.md": b"mine"}
    hub.tercet("push", gpt.folder, "model", "--overwrite")
    assert b"GPT decoder" in there["README.md"]
    assert {"model-00001-of-00002.safetensors", "notes.md"} & set(there) == {"notes.md"}
    there["README.md"] = edited = there["README.md"].replace(b"## Use", b"## How to use")
    assert "edited on the Hub" in hub.tercet("push", folder, "model", "--overwrite")
    assert there["README.md"] == edited
    (folder / "README.md").write_text("# Mine\n")
    hub.tercet("push", folder, "model")
    assert there["README.md"] == b"# Mine\n"


@pytest.mark.parametrize("changed", [False, True])
def test_the_stock_push_brings_tokenizer_code_and_card_but_no_stale_results(changed, hub, folder):
    hub.python(
        "import tercet, transformers\n"
        f"model = transformers.AutoModelForSeq2SeqLM.from_pretrained({str(folder)!r})\n"
        f"model.lm_head.weight.data[0, 0] += {int(changed)}\n"
        "model.push_to_hub('en-zh', private=True)\n"
        "assert tercet.pipeline('translation', 'owner/en-zh')('dog.') == [{'translation_text': '狗。'}]"
    )
    repository = hub.at["owner/en-zh"]
    card = ModelCard(repository.files["README.md"].decode())
    assert (repository.commits, repository.private, card.data.pipeline_tag) == (1, True, "translation")
    assert {path.name for path in folder.glob("*.py")} < set(repository.files)
    assert bool(card.data.eval_results) == ('MODEL = "owner/en-zh"' in card.text) == (not changed)
    assert str(folder) not in json.dumps(json.loads(repository.files["config.json"]), ensure_ascii=False)


def test_saving_with_push_to_hub_brings_the_code(hub, folder, tmp_path):
    hub.python(
        "import tercet, transformers\n"
        f"model = transformers.AutoModelForSeq2SeqLM.from_pretrained({str(folder)!r})\n"
        f"model.save_pretrained({str(tmp_path / 'copy')!r}, push_to_hub=True)"
    )
    assert {"tercet_seq2seq.py", "tokenizer.json", "model.safetensors"} < set(hub.at["owner/copy"].files)


PUSH = "from tercet.architectures.loading import load\nfrom tercet.hub.upload import push\n"


@pytest.mark.parametrize("changed", [False, True])
def test_the_function_uploads_a_loaded_model_with_tokenizer_code_and_card_but_no_stale_results(changed, hub, folder):
    printed = hub.python(
        f"{PUSH}model, _ = load({str(folder)!r})\n"
        f"model.lm_head.weight.data[0, 0] += {int(changed)}\n"
        f"assert push(model, 'en-zh', private=True) == '{hub.server.url}/owner/en-zh'\n"
    )
    assert "en-zh" not in printed
    repository = hub.at["owner/en-zh"]
    card = ModelCard(repository.files["README.md"].decode())
    assert (repository.commits, repository.private, card.data.pipeline_tag) == (1, True, "translation")
    assert 'MODEL = "owner/en-zh"' in card.text
    assert bool(card.data.eval_results) == (not changed)
    assert (repository.files["model.safetensors"] == (folder / "model.safetensors").read_bytes()) == (not changed)
    assert {path.name for path in folder.glob("*.py")} < set(repository.files)
    assert not [name for name, content in repository.files.items() if str(folder.parent).encode() in content]
    program = "import tercet; print(tercet.pipeline('translation', 'owner/en-zh')('dog.'))"
    assert hub.python(program).splitlines()[-1] == "[{'translation_text': '狗。'}]"


def test_the_function_uploads_a_folder_with_another_tokenizer_and_leaves_the_folder_alone(hub, folder, gpt):
    before = (folder / "tokenizer.json").read_bytes()
    hub.python(f"{PUSH}import pathlib\npush(pathlib.Path({str(folder)!r}), 'en-zh', tokenizer={gpt.folder!r})")
    uploaded = json.loads(hub.at["owner/en-zh"].files["tokenizer.json"])["model"]
    assert uploaded == json.loads(Path(gpt.folder, "tokenizer.json").read_bytes())["model"]
    assert uploaded != json.loads(before)["model"]
    assert (folder / "tokenizer.json").read_bytes() == before


def test_the_function_uploads_a_forecast_model_without_a_tokenizer(hub):
    hub.python(f"{PUSH}push(load({str(ROOT / 'tests/format_1/bare/forecast')!r})[0], 'series')")
    assert b"pipeline_tag: time-series-forecasting" in hub.at["owner/series"].files["README.md"]


@pytest.mark.parametrize(
    ("model", "token", "message"),
    [
        ("folder", "", "hf auth login"),
        ("folder + '/missing'", TOKEN, "holds no model"),
        ("type(loaded)(type(loaded.config)(vocab_size=8, hidden_size=16))", TOKEN, "pass its tokenizer too"),
        ("loaded.lm_head", TOKEN, "not a Linear"),
    ],
)
def test_the_function_refuses_bad_input_before_it_creates_a_repository(model, token, message, hub, folder):
    program = f"{PUSH}folder = {str(folder)!r}\nloaded, _ = load(folder)\npush({model}, 'en-zh')"
    with pytest.raises(ValueError, match=message):
        hub.python(program, token=token)
    assert not hub.at


def test_the_users_wrong_rows_are_never_uploaded(hub, folder):
    (folder / "errors.csv").write_text("text,label\na patient's record,1\n")
    hub.tercet("push", folder, "command")
    hub.python(
        f"{PUSH}model, _ = load({str(folder)!r})\npush(model, 'function')\nmodel.push_to_hub('stock')\n"
        f"model.save_pretrained({str(folder)!r}, push_to_hub=True, repo_id='saved')"
    )
    assert len(hub.at) == 4
    for name, repository in hub.at.items():
        assert "model.safetensors" in repository.files
        assert not any(b"a patient's record" in content for content in repository.files.values()), name


def test_a_card_that_the_hub_refuses_is_explained(hub, folder):
    (folder / "README.md").write_text("---\nlanguage: [zh-CN]\n---\n")
    assert "zh-CN is not an ISO 639 code. Correct the metadata" in hub.tercet("push", folder, "en-zh", status=2)


def generate(hub, name, offline=False, **options):
    """Run `tercet generate`, without the client's waits between its attempts."""
    return hub.python(
        "from unittest.mock import patch\nfrom tercet.cli.main import main\n"
        f"with patch('time.sleep'), patch('huggingface_hub.constants.HF_HUB_OFFLINE', {offline}):\n"
        f"    main(['generate', {name!r}, 'red', '--temperature', '0', '--max_new_tokens', '2'])",
        **options,
    )


@pytest.mark.parametrize(
    ("file", "fault", "message"),
    [
        ("config.json", "hang up", "cannot be reached"),
        ("generation_config.json", 502, "Cannot download generation_config.json"),
        ("model.safetensors", 502, "answered with status 502"),
        ("tokenizer_config.json", 502, "Cannot download tokenizer_config.json"),
    ],
)
def test_a_failed_download_is_not_taken_for_a_missing_file(file, fault, message, hub, gpt):
    published(hub, gpt.folder, name := f"owner/broken-{file}")
    hub.server.broken = {file: fault}
    last_line = generate(hub, name, status=2).splitlines()[-1]
    assert message in last_line and "try again" in last_line
    hub.server.broken = {}
    generate(hub, name)


def test_a_model_in_the_cache_needs_no_hub_and_another_is_not_called_empty(hub, gpt):
    repository = published(hub, gpt.folder, "owner/cached")
    del repository.files["generation_config.json"]
    assert "not in the cache. Unset it" in generate(hub, "owner/cached", offline=True, status=2)
    expected = generate(hub, "owner/cached").splitlines()[-1]
    assert generate(hub, "owner/cached", offline=True).splitlines() == [expected]
    hub.server.broken = dict.fromkeys([*repository.files, "generation_config.json"], 502)
    assert generate(hub, "owner/cached").splitlines()[-1] == expected


def test_a_model_that_cannot_be_had_names_the_cure(hub, gpt):
    published(hub, gpt.folder, "owner/gated", gated=True)
    refusal = generate(hub, "owner/gated", token="", status=2)
    assert f"is gated. Ask for access at {hub.server.url}/owner/gated, and then run `hf auth login`" in refusal
    generate(hub, "owner/gated")
    assert "has no revision 'v9'. Give a branch" in generate(hub, "owner/gated@v9", status=2)
    assert "Check the name. For a private model" in generate(hub, "owner/absent", status=2)


def test_a_pinned_name_gives_every_file_of_its_commit_after_the_branch_has_moved(hub, gpt, translator):
    repository = published(hub, gpt.folder, "owner/moving")
    repository.tag("v1")
    program = "from tercet.hub.files import pin_revision\nprint(pin_revision('owner/moving'))"
    pinned = hub.python(program).splitlines()[-1]
    assert pinned == f"owner/moving@{repository.sha}"

    repository.files = published(hub, translator.folder, "owner/other").files
    expected = generate(hub, gpt.folder).splitlines()[-1]
    assert generate(hub, pinned).splitlines()[-1] == expected
    assert generate(hub, "owner/moving@v1").splitlines()[-1] == expected
    assert hub.python(program).splitlines()[-1] == f"owner/moving@{repository.sha}" != pinned


def test_a_run_records_the_commit_of_its_revision_and_uploads_regional_languages(hub, gpt, files, tmp_path):
    repository = published(hub, gpt.folder, "owner/base")
    repository.tag("v1")
    commit = repository.sha
    repository.files = {"README.md": b"moved on"}
    start = "--model_name_or_path", "owner/base", "--revision", "v1", "--max_steps", 1, "--languages", "zh-CN"
    hub.tercet("train", "gpt", "--train_file", files.text, "--output_dir", tmp_path / "tuned", *start, "--push_to_hub")
    assert f"revision: {commit}" in (tmp_path / "tuned/run.yaml").read_text().replace("'", "")
    card = ModelCard(hub.at["owner/tuned"].files["README.md"].decode()).data
    assert (card.base_model, card.language, card.language_bcp47) == ("owner/base", ["zh"], ["zh-CN"])
    hub.tercet("generate", "owner/base", "red", "--revision", "v1", "--max_new_tokens", 2)


@pytest.mark.slow
def test_the_adapter_of_a_lora_run_is_uploaded_and_goes_with_its_model(hub, gpt, files, tmp_path):
    flags = "--model_name_or_path", gpt.folder, "--lora_r", 2, "--max_steps", 1, "--output_dir", tmp_path / "tuned"
    hub.tercet("train", "gpt", "--train_file", files.text, *flags, "--push_to_hub")
    uploaded = hub.at["owner/tuned"].files
    assert {"adapter/adapter_config.json", "adapter/adapter_model.safetensors"} < set(uploaded)
    assert not any(gpt.folder.encode() in content for content in uploaded.values())
    hub.tercet("push", gpt.folder, "tuned", "--overwrite")
    assert not [name for name in hub.at["owner/tuned"].files if name.startswith("adapter")]
