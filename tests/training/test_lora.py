"""LoRA against PEFT's own layers, and against PEFT's loader on the stock classes."""

import copy
import json
import shutil
from contextlib import nullcontext

import peft
import pytest
import torch
import transformers as hf
from every_task import KINDS, TEXTS
from helpers import ROOT, VARIANTS, close, padded_batch, randomize, small_model, write_lines
from safetensors.torch import load_file, save_file
from stock_models import stock_model

import tercet
from tercet.architectures.loading import load
from tercet.kernels.apply import fused_operations
from tercet.training.lora.adapters import Lora, round_without_bias
from tercet.training.lora.shared_tokens import share_tokens

CHAT, ENCODER, TRANSLATOR = (str(ROOT / "tests/format_1" / name) for name in ("chat", "fill-mask", "translation"))
QUICK = {"lora_r": 2, "max_steps": 4, "learning_rate": 0.01, "precision": "fp32", "max_seq_length": 40}
ROWS = {name: (task, row) for name, (task, row, _) in KINDS.items()}
ROWS["embedding"] = "embed", lambda text: {"anchor": text, "positive": text.lower()}
ROWS["question-answering"] = "qa", lambda text: KINDS["question-answering"][1](text) | {"question": "likes tea"}


def data(kind, folder):
    return write_lines(folder / f"{kind}.jsonl", map(ROWS[kind][1], TEXTS))


def fine_tune(kind, base, folder, name="run", **options):
    given = QUICK | {"model_name_or_path": base and str(base), "train_file": data(kind, folder)} | options
    return tercet.train(ROWS[kind][0], output_dir=folder / name, **given)


def saved_stock(name, folder, dtype=torch.float32):
    """A stock model with random weights, and one of our tokenizers."""
    tokenizer = hf.AutoTokenizer.from_pretrained(ENCODER if "ert" in name or "Electra" in name else CHAT)
    stock_model(name, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id).to(dtype).save_pretrained(
        folder / "base"
    )
    tokenizer.save_pretrained(folder / "base")
    return folder / "base"


@pytest.mark.parametrize("family", ["seq2seq", "bert", "gpt"])
@pytest.mark.parametrize("targets", [None, ["q_proj", "mlp.down_proj"]])
def test_the_fused_operations_give_the_loss_and_gradients_of_pefts(family, targets):
    ours = small_model(family)
    lora = Lora.for_model(ours, 3, 5, targets)
    config = peft.LoraConfig(r=3, lora_alpha=5, target_modules=list(lora.targets))
    theirs = randomize(peft.inject_adapter_in_model(config, copy.deepcopy(ours)))
    lora.add_to(ours).load_state_dict(theirs.state_dict())
    batch = padded_batch(family)
    results = []
    for model in (ours, theirs):
        loss = model(**batch, labels=batch["input_ids"]).loss
        loss.backward()
        results.append((loss, {name: one.grad for name, one in model.named_parameters() if one.requires_grad}))
    assert results[0][1].keys() == lora.weights_of(ours).keys()
    close(*results)


@pytest.mark.parametrize(("checkpointing", "kernels"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("variant", VARIANTS)
def test_computing_a_shared_beginning_once_changes_neither_loss_nor_gradients(variant, checkpointing, kernels):
    plain = small_model("gpt", dropout=0, attention_dropout=0, **VARIANTS[variant])
    randomize(Lora.for_model(plain, 3, 5, None).add_to(plain))
    plain.get_input_embeddings().requires_grad_(True)
    share_tokens(sharing := copy.deepcopy(plain))
    if checkpointing:
        getattr(sharing, "activation_checkpointing_enable", sharing.gradient_checkpointing_enable)()
    batch = padded_batch("gpt", lengths=(7, 9, 5, 8))
    ids = batch["input_ids"]
    ids[1, :4], ids[2, :2] = ids[0, :4], ids[0, :2]
    ids[3, 1:5] = ids[0, 1:5]  # equal tokens after a different one
    labels = ids.masked_fill(batch["attention_mask"] == 0, -100)
    rows, results = [], []
    sharing.model.layers[1].mlp.register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0].shape[:2].numel()))
    for model in (sharing, plain):
        with fused_operations(model) if kernels and model is sharing else nullcontext():
            loss = model.train()(**batch, labels=labels, loss_only=True).loss
            loss = loss + model(input_ids=ids[:2, :6], labels=ids[:2, :6], loss_only=True).loss  # as pipeline stages do
            loss.backward()
        results.append((loss, [weight.grad for weight in model.parameters() if weight.requires_grad]))
    close(*results)
    assert set(rows) == {7 + 9 + 5 + 8 - 4 - 2, 6 + 6 - 4}


@pytest.mark.parametrize("family", ["seq2seq", "bert", "gpt"])
def test_peft_finds_its_target_modules(family):
    model = peft.get_peft_model(small_model(family), peft.LoraConfig())
    assert {name.rpartition(".")[2] for name in model.targeted_module_names} >= {"q_proj", "v_proj", "down_proj"}


STOCK_CASES = [
    ("chat", "LlamaForCausalLM", "AutoModelForCausalLM", {}),
    ("text-generation", "GPT2LMHeadModel", "AutoModelForCausalLM", {"lora_target_modules": "q_proj,v_proj,up_proj"}),
    ("chat", "Qwen3ForCausalLM", "AutoModelForCausalLM", {"add_tokens": "Mozart likes"}),
    ("translation", "BartForConditionalGeneration", "AutoModelForSeq2SeqLM", {}),
    ("translation", "T5ForConditionalGeneration", "AutoModelForSeq2SeqLM", {}),
    ("fill-mask", "ModernBertForMaskedLM", "AutoModelForMaskedLM", {}),
    ("text-classification", "BertForMaskedLM", "AutoModelForSequenceClassification", {"frozen_layers": 1}),
    ("text-classification", "RobertaForMaskedLM", "AutoModelForSequenceClassification", {"max_seq_length": 32}),
    ("text-classification", "DistilBertForMaskedLM", "AutoModelForSequenceClassification", {}),
    ("text-classification", "LlamaForCausalLM", "AutoModelForSequenceClassification", {}),
    ("token-classification", "BertModel", "AutoModelForTokenClassification", {}),
    ("question-answering", "BertForMaskedLM", "AutoModelForQuestionAnswering", {}),
    ("embedding", "BertModel", "AutoModel", {}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "stock", "auto", "options"), STOCK_CASES, ids=["-".join(c[:2]) for c in STOCK_CASES])
def test_peft_loads_the_adapter_into_the_stock_class_and_gives_the_merged_model(kind, stock, auto, options, tmp_path):
    base = saved_stock(stock, tmp_path)
    # Scored on its training data, the adapter beats a base model whose weights are random.
    fine_tune(kind, base, tmp_path, validation_file=data(kind, tmp_path), **options)
    merged, _ = load(str(tmp_path / "run"))
    fields = {"num_labels": merged.config.num_labels, "pad_token_id": merged.config.pad_token_id}
    plain = getattr(hf, auto).from_pretrained(base, **fields)
    if "add_tokens" in options:
        plain.resize_token_embeddings(merged.config.vocab_size)
    batch = padded_batch(merged.config.family, lengths=(9, 9))
    before = plain(**batch)[0]
    adapted = peft.PeftModel.from_pretrained(plain, tmp_path / "run/adapter")
    close(adapted(**batch)[0], merged(**batch)[0], 1e-4)
    assert (before - merged(**batch)[0]).abs().max() > 0.01


def test_a_forecaster_takes_adapters(tmp_path):
    series = write_lines(tmp_path / "series.csv", [f"{step},{step % 7}" for step in range(205)])
    tercet.train("forecast", train_file=series, output_dir=tmp_path / "base", max_steps=3)
    base = hf.AutoModel.from_pretrained(tmp_path / "base")
    tercet.train("forecast", train_file=series, output_dir=tmp_path / "run", model=base, lora_r=2, max_steps=3)
    merged = hf.AutoModel.from_pretrained(tmp_path / "run")
    adapted = peft.PeftModel.from_pretrained(base, tmp_path / "run/adapter")
    past = torch.randn(2, merged.config.context_length, len(merged.config.channels))
    close(adapted(past).prediction, merged(past).prediction, 1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("share", [-0.2, 0.0, 0.3])
def test_rounding_keeps_a_change_that_is_smaller_than_a_step(dtype, share):
    step = torch.finfo(dtype).eps
    rounded = round_without_bias(torch.full((10_000,), 1.5 + share * step), dtype, torch.Generator().manual_seed(0))
    steps = (rounded.double() - 1.5) / step
    assert steps.abs().max() <= 1
    assert steps.mean().item() == pytest.approx(share, abs=0.02)


class NoteTypes(tercet.Callback):
    def on_step_end(self, trainer, step):
        self.types = {name: weight.dtype for name, weight in trainer.model.named_parameters()}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_model_stays_so_and_learns_as_in_fp32(dtype, tmp_path):
    base = saved_stock("LlamaForCausalLM", tmp_path, dtype)
    wide = shutil.copytree(base, tmp_path / "wide")
    save_file(
        {name: one.float() for name, one in load_file(base / "model.safetensors").items()}, wide / "model.safetensors"
    )
    options = {"lora_target_modules": "q_proj,down_proj"}
    half = fine_tune("chat", base, tmp_path, callbacks=[noted := NoteTypes()], **options)
    full = fine_tune("chat", wide, tmp_path, "full", **options)

    matrices = {name for name in noted.types if "_proj" in name and "lora_" not in name}
    assert {noted.types[name] for name in matrices} == {dtype}
    assert {noted.types[name] for name in noted.types.keys() - matrices} == {torch.float32}
    assert half["adapter_loss"] == pytest.approx(full["loss"], abs=1e-5)
    assert {weight.dtype for weight in load_file(tmp_path / "run/model.safetensors").values()} == {dtype}
    assert hf.AutoModelForCausalLM.from_pretrained(tmp_path / "run").dtype == dtype
    assert half["parameters"] == load(str(base))[0].num_parameters()


def test_the_losses_are_those_of_the_base_model_and_of_the_rounded_one(tmp_path):
    base = saved_stock("LlamaForCausalLM", tmp_path, torch.bfloat16)
    unseen = [f"{text} {text}" for text in TEXTS[:3]]
    validation = write_lines(tmp_path / "validation.jsonl", map(ROWS["chat"][1], unseen))
    metrics = fine_tune("chat", base, tmp_path, validation_file=validation, max_steps=10)
    for name, folder in (("loss_before", base), ("loss", tmp_path / "run")):
        assert metrics[name] == pytest.approx(tercet.evaluate(folder, validation_file=validation)["loss"], abs=1e-5)
    assert metrics["loss"] != metrics["adapter_loss"]
    assert "warning" not in metrics


@pytest.mark.parametrize("lora_r", [None, 2])
def test_a_fine_tune_shows_replies_and_says_when_it_was_too_short(lora_r, cli, tmp_path):
    flags = ["--train_file", data("chat", tmp_path), "--output_dir", tmp_path / "run", "--model_name_or_path", CHAT]
    flags += ["--max_steps", 1, "--learning_rate", 1e-6, *(["--lora_r", lora_r] if lora_r else [])]
    result = cli("train", "gpt", *flags)
    assert result.err.count("before: ") == result.err.count("after:  ") > 1
    assert "too short to matter" in result.err
    assert "too short to matter" in json.loads(result.out)["warning"]
    assert "likes" not in (tmp_path / "run/metrics.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "base", "options"),
    [
        ("chat", CHAT, {"add_tokens": "Mozart likes", "gradient_checkpointing": True}),
        ("translation", TRANSLATOR, {"precision": "bf16"}),
        ("text-classification", ENCODER, {"config_overrides": "dropout=0.1"}),
    ],
)
def test_a_run_resumes_bit_for_bit_from_the_trained_weights_alone(kind, base, options, tmp_path):
    unbroken = fine_tune(kind, base, tmp_path, save_steps=2, eval_steps=1, **options)
    halfway = tmp_path / "run/checkpoints/step-00000002"
    resumed = tercet.train(ROWS[kind][0], output_dir=tmp_path / "resumed", resume_from_checkpoint=halfway)
    for file in ("model.safetensors", "adapter/adapter_model.safetensors", "adapter/adapter_config.json"):
        assert (tmp_path / "resumed" / file).read_bytes() == (tmp_path / "run" / file).read_bytes()
    for file in (tmp_path / "run").glob("*config.json"):
        if "tokenizer" not in file.name:
            assert (tmp_path / "resumed" / file.name).read_text() == file.read_text()
    assert (resumed["loss"], resumed.get("loss_before")) == (unbroken["loss"], unbroken.get("loss_before"))
    stored = [name for file in halfway.glob("*.safetensors") for name in load_file(file)]
    assert all("lora_" in name for name in stored if "layers." in name)


def test_resuming_needs_the_same_base_model_wherever_it_is(tmp_path):
    base = shutil.copytree(CHAT, tmp_path / "base")
    fine_tune("chat", base, tmp_path)
    resume = {"output_dir": tmp_path / "run", "resume_from_checkpoint": "latest", "max_steps": 5}
    with pytest.raises(tercet.TercetError, match="is a LoRA checkpoint"):
        tercet.generate(tmp_path / "run/checkpoints/step-00000004", "Anna")
    moved = base.rename(tmp_path / "moved")
    with pytest.raises(tercet.TercetError, match="needs its base model"):
        tercet.train("gpt", **resume)
    weights = load_file(moved / "model.safetensors")
    weights["model.layers.0.mlp.up_proj.weight"][0, 0] += 1e-3
    save_file(weights, shutil.copytree(moved, base) / "model.safetensors")
    with pytest.raises(tercet.TercetError, match="are not those that"):
        tercet.train("gpt", **resume)
    assert tercet.train("gpt", model_name_or_path=str(moved), **resume)["steps"] == 5


def test_a_model_object_stays_as_it_is(tmp_path):
    model = hf.AutoModelForCausalLM.from_pretrained(CHAT)
    before = copy.deepcopy(model.state_dict())
    fine_tune("chat", None, tmp_path, model=model)
    close(model.state_dict(), before, 0)
    ids = padded_batch("gpt")["input_ids"]
    merged, _ = load(str(tmp_path / "run"))
    close(peft.PeftModel.from_pretrained(model, tmp_path / "run/adapter")(ids).logits, merged(ids).logits, 1e-4)


def test_a_run_without_lora_removes_an_earlier_adapter(tmp_path):
    fine_tune("fill-mask", ENCODER, tmp_path)
    assert str(ROOT) not in (tmp_path / "run/adapter/adapter_config.json").read_text()
    fine_tune("fill-mask", ENCODER, tmp_path, lora_r=None, overwrite_output_dir=True)
    assert not list((tmp_path / "run").glob("adapter/*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_name_or_path": None}, "--lora_r needs --model_name_or_path"),
        ({"lora_r": None, "lora_alpha": 8}, "--lora_alpha needs --lora_r"),
        ({"lora_r": 0}, "lora_r"),
        ({"lora_target_modules": "q_proj,c_attn"}, "'c_attn'.*down_proj, k_proj"),
        ({"resume_from_checkpoint": ROOT / "tests/format_1/checkpoints/step-00000020"}, "cannot change"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message, tmp_path):
    with pytest.raises(tercet.TercetError, match=message):
        fine_tune("chat", CHAT, tmp_path, **options)


def test_plan_counts_the_adapters_and_the_frozen_weights(tmp_path):
    base = saved_stock("LlamaForCausalLM", tmp_path, torch.bfloat16)
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "up_proj"])
    adapted = peft.get_peft_model(hf.AutoModelForCausalLM.from_pretrained(base), config)
    plan = tercet.plan(base, lora_r=2, lora_target_modules=["q_proj", "up_proj"])
    assert plan["trained_parameters"] == adapted.get_nb_trainable_parameters()[0]
    assert "--lora_r 2 --lora_target_modules q_proj,up_proj" in plan["modes"]["data_parallel"]["command"]

    hf.LlamaConfig(dtype="bfloat16").save_pretrained(tmp_path / "7b")
    options = {"devices": 2, "gradient_checkpointing": True, "batch_tokens": 1024}
    full, lora = (tercet.plan(tmp_path / "7b", lora_r=rank, **options) for rank in (None, 16))
    assert full["modes"]["data_parallel"]["bytes_a_device"] > 16 * full["parameters"]
    bytes_a_weight = {name: mode["bytes_a_device"] / lora["parameters"] for name, mode in lora["modes"].items()}
    assert 1 < bytes_a_weight["2_stages"] < bytes_a_weight["fsdp"] < 2 < bytes_a_weight["data_parallel"] < 2.5
