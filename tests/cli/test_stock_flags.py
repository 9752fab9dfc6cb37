"""Commands in the pattern of transformers' example scripts run, and each flag means what it does there."""

import json
import math
import os
import shlex
import subprocess
import sys

import datasets
import pytest
import yaml
from helpers import CHINESE, LOOPBACK, ROOT, SMALL, WORDS, close, free_port, sentences, write_lines
from safetensors.torch import load_file
from transformers import AutoTokenizer

import tercet
from tercet.cli.main import parse
from tercet.options.stock_flags import ADVICE, STOCK_FLAGS, flags_of
from tercet.tasks.registry import ALL_OPTIONS, TASKS
from tercet.training import trainer
from tercet.training.setup.request import parse_request

SENTENCES = list(dict.fromkeys(map(" ".join, sentences(400))))  # all 81, so that none is in two splits
SPLITS = {"train": SENTENCES[:50], "validation": SENTENCES[50:60], "test": SENTENCES[60:67]}


@pytest.fixture
def updates(monkeypatch):
    """The micro-batches of each update that the loop took."""
    seen, train_steps = [], trainer.train_steps

    def watched(strategy, optimizers, batches, *rest):
        return train_steps(strategy, optimizers, (seen.append(one.micro_batches) or one for one in batches), *rest)

    monkeypatch.setattr(trainer, "train_steps", watched)
    return seen


def sizes(updates):
    return [[len(micro_batch["input_ids"]) for micro_batch in update] for update in updates]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a command in a folder that holds train.jsonl, validation.jsonl and test.jsonl, whose rows `row` makes."""
    monkeypatch.chdir(tmp_path)

    def run(task, flags, row=lambda text: {"text": text}, status=0):
        for split, texts in SPLITS.items():
            write_lines(tmp_path / f"{split}.jsonl", map(row, texts))
        flags = flags.replace("FILES", "--train_file train.jsonl --validation_file validation.jsonl")
        return cli("train", task, "--output_dir", "out", *shlex.split(flags), status=status)

    return run


def read(path):
    with open(path, encoding="utf-8") as file:
        return yaml.safe_load(file) if path.endswith("yaml") else json.load(file)


def lines_of(path):
    with open(path, encoding="utf-8") as file:
        return file.read().splitlines()


def labelled(text):
    return {"sentence1": text, "sentence2": text.split()[1], "label": int("red" in text), "idx": SENTENCES.index(text)}


def translated(text):
    return {"translation": {"en": text, "zh": "".join(map(CHINESE.get, text.split()))}}


def test_run_glue_takes_batches_of_examples_and_predicts(run, bert, updates):
    flags = f"--model_name_or_path {bert.folder} --task_name mrpc FILES --test_file test.jsonl --do_train --do_eval "
    flags += "--do_predict --max_seq_length 128 --per_device_train_batch_size 8 --gradient_accumulation_steps 2 "
    said = run("classify", flags + "--learning_rate 2e-5 --num_train_epochs 2", labelled)
    assert sizes(updates) == [[8, 8], [8, 8], [8, 8], [1, 1]] * 2
    assert json.loads(said.out)["steps"] == 8
    predicted = [json.loads(line)["label"] for line in lines_of("out/predictions.jsonl")]
    assert predicted == [result["label"] for result in tercet.predict("out", "test.jsonl")]
    right = [label == str(labelled(text)["label"]) for label, text in zip(predicted, SPLITS["test"], strict=True)]
    assert read("out/predict_results.json")["accuracy"] == pytest.approx(sum(right) / 7)


def test_a_dataset_with_the_splits_of_mnli_and_no_test_labels(run, bert):
    features = {"premise": datasets.Value("string"), "label": datasets.ClassLabel(names=["other", "red"])}

    def split(name):
        labels = [-1 if name == "test" else int("red" in text) for text in SPLITS[name]]
        return datasets.Dataset.from_dict({"premise": SPLITS[name], "label": labels}, datasets.Features(features))

    splits = {"train": split("train"), "validation_matched": split("validation"), "test_matched": split("test")}
    datasets.DatasetDict(splits).save_to_disk("mnli")
    flags = f"--model_name_or_path {bert.folder} --dataset_name mnli --do_train --do_predict --max_train_steps 1"
    said = run("classify", flags)
    assert json.loads(said.out)["validation_examples"] == 10
    assert len(lines_of("out/predictions.jsonl")) == 7
    assert "not scored" in said.err and not os.path.exists("out/predict_results.json")


@pytest.mark.slow
def test_run_clm_takes_the_first_blocks_and_its_run_yaml_repeats_and_resumes(run, cli, gpt, updates):
    flags = f"--model_name_or_path {gpt.folder} FILES --per_device_train_batch_size=4 --per_device_eval_batch_size=4 "
    flags += "--do_train --do_eval --block_size 16 --max_train_samples 10 --num_train_epochs 2 --save_steps 4 "
    assert json.loads(run("gpt", flags + "--low_cpu_mem_usage --bf16 false").out)["train_examples"] == 10
    assert sizes(updates) == [[4], [4], [2]] * 2
    assert {update[0]["input_ids"].shape[1] for update in updates} == {16}
    assert not read("out/run.yaml").keys() & STOCK_FLAGS.keys()
    cli("train", "gpt", "--options", "out/run.yaml", "--output_dir", "repeated")
    resume = "--resume_from_checkpoint", "out/checkpoints/step-00000004"
    cli("train", "gpt", *resume, "--output_dir", "resumed")
    cli("train", "gpt", *resume, "--output_dir", "resumed with the flags", *shlex.split(flags.replace("FILES", "")))
    last = "checkpoints/step-00000006/model.safetensors"
    for folder in ("repeated", "resumed", "resumed with the flags"):
        close(load_file(f"{folder}/{last}"), load_file(f"out/{last}"), 0)
    refused = cli("train", "gpt", *resume, "--output_dir", "other", "--per_device_train_batch_size", 5, status=2)
    assert "--batch_examples was 4" in refused.err
    assert parse_request("gpt", {"options": "out/run.yaml", "batch_tokens": 64}).optimization.batch_examples is None


def test_run_clm_makes_a_gpt2_from_its_stock_fields(run, gpt):
    flags = f"--model_type gpt2 --tokenizer_name {gpt.folder} FILES --do_train --max_steps 2 --num_train_epochs 0.01 "
    said = run("gpt", flags + '--config_overrides="n_embd=16,n_head=2,n_layer=1,n_positions=102"')
    config = tercet.TercetGPTConfig.from_pretrained("out")
    assert (config.hidden_size, config.num_hidden_layers, config.max_position_embeddings) == (16, 1, 102)
    assert (config.position_encoding, config.norm_type, config.hidden_act) == ("learned", "layernorm", "gelu_new")
    assert json.loads(said.out)["steps"] == 2


@pytest.mark.parametrize("flag", ["", "--line_by_line --pad_to_max_length"])
def test_run_mlm_joins_the_lines_unless_it_is_told_not_to(flag, run, bert, updates):
    flags = f"--model_name_or_path {bert.folder} FILES --per_device_train_batch_size 64 --do_train --do_eval "
    run("bert", flags + f"--max_seq_length 22 --num_train_epochs 1 {flag}")
    ((batch,),) = updates
    assert batch["input_ids"].shape == ((50, 6) if flag else (10, 22))  # 50 lines of four words, in [CLS] and [SEP]


def test_run_translation_puts_the_prefix_before_each_source_in_training_and_in_use(run, translator, updates):
    flags = f"--model_name_or_path {translator.folder} --do_train --do_eval --source_lang en_XX --target_lang zh_CN "
    flags += '--source_prefix "blue bird: " FILES --per_device_train_batch_size=4 --per_device_eval_batch_size=4 '
    flags += "--overwrite_output_dir --predict_with_generate --max_train_samples 6 --num_train_epochs 1 --num_beams 2 "
    said = run("seq2seq", flags + "--do_predict --test_file test.jsonl --teach_placeholders false", translated)
    tokenizer = AutoTokenizer.from_pretrained("out")
    sources = [tokenizer.decode(row, skip_special_tokens=True) for (one,) in updates for row in one["input_ids"]]
    assert sorted(sources) == sorted(f"blue bird: {text}" for text in SENTENCES[:6])
    assert json.loads(said.out)["train_examples"] == 6 and "bleu" in json.loads(said.out)
    assert lines_of("out/generated_predictions.txt") == tercet.translate("out", SPLITS["test"])
    assert "bleu" in read("out/predict_results.json")

    model, read_ids = tercet.TercetSeq2SeqForConditionalGeneration.from_pretrained("out"), []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: read_ids.append(inputs[0][0].tolist()))
    tercet.translate(model, ["red cat"], tokenizer=tokenizer)
    assert read_ids[0] == tokenizer.encode("blue bird: red cat")
    assert model.generation_config.num_beams == 2
    read_ids.clear()
    tercet.inspect(model, "red cat", tokenizer=tokenizer)
    assert read_ids[0] == tokenizer.encode("blue bird: red cat")


def test_run_summarization_reads_the_named_columns_and_cuts_both_sides(run, translator, updates):
    flags = f"--model_name_or_path {translator.folder} --do_train --do_eval FILES --text_column b --summary_column a "
    flags += "--max_source_length 12 --max_target_length 3 --per_device_train_batch_size=64 --num_train_epochs 1"
    said = run("seq2seq", flags, lambda text: {"a": text, "b": f"{text} " * 9, "text": "a decoy"})
    ((batch,),) = updates
    assert (batch["input_ids"].shape, batch["labels"].shape) == ((50, 12), (50, 3))
    assert "rougeL" in json.loads(said.out)


def tagged(text):
    tags = {"ner_tags": ["O", "B-ANIMAL", "O", "O"], "chunk_tags": ["B-NP", "I-NP", "B-VP", "I-VP"]}
    return {"tokens": text.split(), **tags}


@pytest.mark.parametrize(
    ("flag", "tag"), [("--task_name ner", "B-ANIMAL"), ("--task_name chunk", "B-VP"), ("--label_column_name 3", "B-VP")]
)
def test_run_ner_learns_the_column_that_is_named(flag, tag, run, bert):
    flags = f"--model_name_or_path {bert.folder} FILES --max_length 64 --per_device_train_batch_size 32 {flag} "
    run("tag", flags + "--num_train_epochs 1 --do_train --do_predict --test_file test.jsonl", tagged)
    assert tag in read("out/config.json")["label2id"]
    assert read("out/run.yaml")["max_seq_length"] == 64
    assert len(lines_of("out/predictions.jsonl")) == 7


def asked(text):
    context = f"{text} {' '.join(WORDS * 2)}"  # 28 tokens
    return {"question": "cat", "context": context, "answers": {"text": [text.split()[0]], "answer_start": [0]}}


@pytest.mark.parametrize(("stride", "windows"), [(0, 2), (12, 4)])
def test_run_qa_overlaps_its_windows_by_the_stride_and_scores_in_small_batches(
    stride, windows, run, bert, updates, monkeypatch
):
    scored, forward = [], tercet.TercetBertForQuestionAnswering.forward

    def counting(model, *arguments, **options):
        output = forward(model, *arguments, **options)
        scored.extend([] if model.training else [len(output.start_logits)])
        return output

    monkeypatch.setattr(tercet.TercetBertForQuestionAnswering, "forward", counting)
    flags = f"--model_name_or_path {bert.folder} FILES --do_train --do_eval --per_device_train_batch_size 500 "
    flags += f"--num_train_epochs 1 --max_seq_length 20 --doc_stride {stride} --version_2_with_negative "
    run("qa", flags + "--per_device_eval_batch_size 5", asked)
    assert sizes(updates) == [[50 * windows]]  # a window has room for 16 tokens of the context
    assert scored.count(5) >= 2 * windows  # the ten validation questions
    scored.clear()
    tercet.predict("out", [asked(SENTENCES[0])])
    assert sum(scored) == windows


@pytest.mark.parametrize(
    ("flags", "optimizer", "is_warned"),
    [("--do_train", "adamw", False), ("", "muon", True), ("--do_train --optimizer muon", "muon", False)],
)
def test_a_rate_does_not_reach_muon_unnoticed(flags, optimizer, is_warned, run):
    said = run("gpt", f"FILES --config_overrides {SMALL} --max_steps 1 --learning_rate 5e-5 {flags}")
    assert read("out/run.yaml")["optimizer"] == optimizer
    assert ("add --optimizer adamw" in said.err) == is_warned


def options_for(task, flags):
    given = parse(["train", task, "--output_dir", "out", *shlex.split(flags)])
    return parse_request(task, {name: value for name, value in given.items() if name not in ("run", "task")}).values


@pytest.mark.parametrize(
    ("task", "flags", "expected"),
    [
        ("classify", "--task_name STSB", {"dataset_config_name": "stsb", "problem_type": "regression"}),
        ("classify", "--task_name mrpc", {"dataset_name": "nyu-mll/glue", "dataset_config_name": "mrpc"}),
        ("classify", "--train_file a --text_column_name b", {"columns": ["b", "label"]}),
        ("qa", "--train_file a --context_column c", {"columns": ["question", "c", "answers"]}),
        ("seq2seq", '--dataset_name news --dataset_config "3.0.0"', {"dataset_config_name": "3.0.0"}),
        ("bert", "--train_file a --model_type bert", {"preset": "bert-base", "next_sentence": False}),
        ("gpt", "--train_file a --fp16 --bf16 false", {"precision": "fp16"}),
        ("gpt", "--train_file a --bf16 True --use_cpu", {"precision": "bf16", "device": "cpu"}),
        ("gpt", "--train_file a --num_warmup_steps 0 --optim adamw_torch", {"warmup_steps": 0, "optimizer": "adamw"}),
        ("gpt", "--train_file a --do_train --gradient_accumulation_steps 4", {"per_device_train_batch_size": 8}),
    ],
)
def test_a_flag_becomes_its_options(task, flags, expected):
    assert expected.items() <= options_for(task, flags).items()


@pytest.mark.parametrize(
    ("task", "flags", "cure"),
    [
        ("gpt", "--do_eval", "tercet evaluate"),
        ("gpt", "--do_train false", "tercet evaluate"),
        ("gpt", "--do_train --do_predict", "not to gpt"),
        ("qa", "--do_train --do_predict", "needs --test_file"),
        ("qa", "--do_train --do_predict --test_file absent.json", "Cannot read absent.json"),
        ("qa", "--test_file test.jsonl", "needs --do_predict"),
        ("gpt", "--bf16 --fp16", "Choose one"),
        ("gpt", "--fp16 --precision bf16", "already bf16"),
        ("gpt", "--block_size 64 --max_length 32", "already 64"),
        ("gpt", "--per_device_train_batch_size 4 --batch_tokens 512", "cannot be combined"),
        ("gpt", "--model_type llama", "--config_overrides"),
        ("gpt", "--eval_strategy epoch", "--eval_steps"),
        ("classify", "--task_name ner", "mrpc"),
        ("classify", "--label_column_name stars", "--text_column_name"),
        ("gpt", "--cache_dir here", "TERCET_CACHE"),
        ("gpt", "--fp8", "See tercet train --help"),
        ("gpt", "--logging_strategy steps", "See tercet train --help"),
        ("gpt", "--epochs 3", "Did you mean --num_train_epochs?"),
        ("gpt", "--batch-size 3", "Did you mean --per_device_train_batch_size?"),
        ("gpt", "--per_gpu_train_batch_size 3", "Did you mean --per_device_train_batch_size?"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_the_cure_before_training(task, flags, cure, run):
    assert cure in run(task, f"FILES {flags}", status=2).err.splitlines()[-1]
    assert not os.path.exists("out")


def test_the_help_only_names_the_flags_and_no_name_has_two_meanings(cli):
    for task in TASKS:
        main_part, _, last_part = cli("train", task, "--help").out.partition("These flags of transformers'")
        assert "--do_train" not in main_part
        assert last_part.count("--") == len(flags_of(task))
    assert len({*ALL_OPTIONS, *STOCK_FLAGS, *ADVICE}) == len(ALL_OPTIONS) + len(STOCK_FLAGS) + len(ADVICE)


@pytest.mark.slow
def test_two_processes_double_the_batch_and_one_process_repeats_their_run(run, cli, updates, tmp_path):
    flags = f"FILES --config_overrides {SMALL},dropout=0 --do_train --per_device_train_batch_size 3 --bf16 false "
    flags += "--gradient_accumulation_steps 2 --num_train_epochs 1 --learning_rate 1e-3"
    run("classify", flags, labelled)
    assert len(updates) == math.ceil(50 / 6)
    files = "--train_file train.jsonl --validation_file validation.jsonl --output_dir two"
    command = [sys.executable, ROOT / "scripts/train_classify.py", *shlex.split(flags.replace("FILES", files))]
    shared = os.environ | LOOPBACK | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    processes = [subprocess.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        assert [process.wait(timeout=250) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert read("two/metrics.json")["steps"] == math.ceil(50 / 12)
    alone = json.loads(cli("train", "classify", "--options", "two/run.yaml", "--output_dir", "alone").out)
    assert alone["loss"] == pytest.approx(read("two/metrics.json")["loss"], abs=1e-4)
