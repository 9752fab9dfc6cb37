"""`Trainer`, TRL, PEFT and lm-eval give the same numbers on our model as on its conversion to a stock class."""

import inspect
import json
import os
from types import SimpleNamespace

import peft
import pytest
import torch
import transformers as hf
from datasets import Dataset
from helpers import CLASSES, ROOT, VARIANTS, WITHOUT_TERCET, close, run_python, sentences, small_model, write_lines

import tercet
from tercet.export.to_transformers import as_stock
from tercet.tokenization.special_tokens import CHAT_TEMPLATE

pytestmark = pytest.mark.slow

AUTO = {"gpt": "AutoModelForCausalLM", "bert": "AutoModelForMaskedLM", "seq2seq": "AutoModelForSeq2SeqLM"}
STEPS = {"max_steps": 3, "optim": "sgd", "learning_rate": 0.1, "per_device_train_batch_size": 4, "logging_steps": 1}
STEPS |= {"use_cpu": True, "bf16": False, "report_to": [], "save_strategy": "no", "disable_tqdm": True}
# Questions and answers of different lengths.
PAIRS = [(" ".join(words[: 1 + row % 3]), " ".join(words[row % 4 :])) for row, words in enumerate(sentences(24))]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """For each family, the folder of our model and the folder of its conversion."""
    tokenizer = hf.AutoTokenizer.from_pretrained(ROOT / "tests/format_1/chat")
    tokenizer.chat_template, tokenizer.model_max_length = CHAT_TEMPLATE, 256
    shared = {"vocab_size": len(tokenizer), "max_position_embeddings": 256, "dropout": 0, "attention_dropout": 0}
    shared |= {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "eos")}
    llama = VARIANTS["rotary"] | {"attention_bias": False, "mlp_bias": False, "tie_word_embeddings": False}
    found = {}
    for family in CLASSES:
        model, folder = small_model(family, **shared, **llama if family == "gpt" else {}), tmp_path_factory.mktemp("m")
        found[family] = SimpleNamespace(ours=str(folder / "ours"), stock=str(folder / "stock"))
        for one, path in ((model, found[family].ours), (as_stock(model), found[family].stock)):
            one.save_pretrained(path)
            tokenizer.save_pretrained(path)
    return found


def smoothed_losses(folder, auto, steps, packs=False, smoothing=0.1):
    """Train with `Trainer`. This function also runs where tercet is not installed, so it imports what it needs."""
    import torch
    import transformers as hf

    model = getattr(hf, auto).from_pretrained(folder, trust_remote_code="tercet" not in globals())
    tokenizer = hf.PreTrainedTokenizerFast.from_pretrained(folder)
    torch.manual_seed(0)
    rows = [{"input_ids": ids, "labels": ids} for ids in (torch.randint(5, 50, (3 + n,)).tolist() for n in range(12))]
    collator = hf.DataCollatorWithFlattening() if packs else hf.DataCollatorForSeq2Seq(tokenizer, model)
    arguments = hf.TrainingArguments(folder + "-run", label_smoothing_factor=smoothing, **steps)
    trainer = hf.Trainer(model, arguments, collator, rows)
    trainer.train()
    return [line["loss"] for line in trainer.state.log_history[:-1]] + [trainer.evaluate(rows)["eval_loss"]]


@pytest.mark.parametrize("family", CLASSES)
def test_trainer_with_label_smoothing(family, folders):
    close(*(smoothed_losses(folder, AUTO[family], STEPS) for folder in vars(folders[family]).values()), 1e-4)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_trainer_with_packing_equals_the_stock_model_with_padding(smoothing, folders):
    steps = STEPS | {"gradient_accumulation_steps": 2}
    ours, stock = (
        smoothed_losses(folder, AUTO["gpt"], steps, True, smoothing) for folder in vars(folders["gpt"]).values()
    )
    close(ours, stock, 1e-4)
    close(ours, smoothed_losses(folders["gpt"].stock, AUTO["gpt"], steps, False, smoothing), 1e-4)


def test_trainer_shifts_the_labels_of_a_subclass(folders, tmp_path):
    class Storyteller(tercet.TercetGPTForCausalLM):
        pass

    ids, arguments = torch.arange(5, 14)[None], hf.TrainingArguments(tmp_path, label_smoothing_factor=0.1, **STEPS)
    model = Storyteller.from_pretrained(folders["gpt"].ours)
    found = hf.Trainer(model, arguments).compute_loss(model, {"input_ids": ids, "labels": ids})
    close(found, model(ids, labels=ids, smoothing=0.1).loss)


def test_without_tercet_trainer_smooths_alike_and_lm_eval_knows_a_translator(folders, tmp_path):
    program = f"""{WITHOUT_TERCET}{inspect.getsource(smoothed_losses)}
import json
from lm_eval.models.huggingface import HFLM
backend = HFLM({folders["seq2seq"].ours!r}, trust_remote_code=True, device="cpu").backend
runs = {[(folders[family].ours, auto) for family, auto in AUTO.items()]!r}
print(json.dumps([backend, [smoothed_losses(*run, {STEPS!r}) for run in runs]]))"""
    printed = run_python("-c", program, env=os.environ | {"HF_MODULES_CACHE": str(tmp_path)}).stdout
    backend, losses = json.loads(printed.splitlines()[-1])
    assert backend == "seq2seq"
    close(losses, [smoothed_losses(folders[family].stock, auto, STEPS) for family, auto in AUTO.items()], 1e-4)


def turn(role, text):
    return [{"role": role, "content": text}]


def logged(trainer, *names):
    trainer.train()
    return [[line[name] for name in names] for line in trainer.state.log_history[:-1]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"assistant_only_loss": True},
        {"padding_free": True, "max_length": None},
        {"packing": True, "max_length": 96, "assistant_only_loss": True},
        {"label_smoothing_factor": 0.1},
        {"lora": True, "padding_free": True, "max_length": None},
    ],
    ids=str,
)
def test_trls_sft(options, folders, tmp_path):
    import trl

    rows = Dataset.from_list([{"messages": turn("user", text) + turn("assistant", reply)} for text, reply in PAIRS])
    results = []
    for folder in vars(folders["gpt"]).values():
        settings = STEPS | options
        # OLoRA starts from the weights. Random adapters would depend on the order of the layers.
        lora = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", init_lora_weights="olora")
        lora = lora if settings.pop("lora", False) else None
        hf.set_seed(0)
        trainer = trl.SFTTrainer(folder, trl.SFTConfig(tmp_path, **settings), train_dataset=rows, peft_config=lora)
        assert isinstance(trainer.model.config, tercet.TercetGPTConfig) == (not results)
        results.append(logged(trainer, "loss", "grad_norm", "mean_token_accuracy"))
    close(*results, 1e-4)


@pytest.mark.parametrize("has_lora", [False, True])
def test_trls_dpo(has_lora, folders, tmp_path):
    import trl

    rows = Dataset.from_list([{"prompt": text, "chosen": " " + reply, "rejected": " cat"} for text, reply in PAIRS])
    results = []
    for folder in vars(folders["gpt"]).values():
        lora = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"]) if has_lora else None
        hf.set_seed(0)
        trainer = trl.DPOTrainer(folder, args=trl.DPOConfig(tmp_path, **STEPS), train_dataset=rows, peft_config=lora)
        results.append(logged(trainer, "loss", "grad_norm", "rewards/margins", "logps/chosen"))
    close(*results, 1e-4)
    assert results[0][-1][2] != 0


@pytest.mark.parametrize("family", ["gpt", "seq2seq"])
def test_lm_eval(family, folders, tmp_path):
    import lm_eval
    from lm_eval.tasks import TaskManager

    rows = [{"text": text, "reply": reply, "choices": [reply, "cat"]} for text, reply in PAIRS[:6]]
    data = {"data_files": {"test": write_lines(tmp_path / "rows.jsonl", rows)}, "cache_dir": str(tmp_path / "cache")}
    shared = {"dataset_path": "json", "dataset_kwargs": data, "test_split": "test", "doc_to_text": "text"}
    tasks = {
        "choose": {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": 0},
        "write": {"doc_to_target": "reply", "generation_kwargs": {"until": ["."], "max_gen_toks": 6}},
    }
    for name, fields in tasks.items():
        metrics = [{"metric": "acc" if name == "choose" else "exact_match", "aggregation": "mean"}]
        write_lines(tmp_path / f"{name}.yaml", [{"task": name, "metric_list": metrics, **shared, **fields}])
    manager = TaskManager(include_path=str(tmp_path), include_defaults=False)
    options = {"tasks": list(tasks), "task_manager": manager, "device": "cpu", "bootstrap_iters": 0}
    # lm-eval pads a source on the left, which moves the positions of the stock Marian, and not ours.
    options["batch_size"] = 1 if family == "seq2seq" else 3
    ours, stock = (
        lm_eval.simple_evaluate("hf", {"pretrained": folder}, **options)["samples"]
        for folder in vars(folders[family]).values()
    )
    close(*([[score for score, _ in row["filtered_resps"]] for row in one["choose"]] for one in (ours, stock)), 1e-4)
    assert [row["resps"] for row in ours["write"]] == [row["resps"] for row in stock["write"]]
