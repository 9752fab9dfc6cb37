"""With the libraries that people use beside transformers."""

import json
import re

import peft
import pytest
import torch
import transformers as hf
from helpers import CLASSES, SMALL, close, padded_batch, small_model
from sentence_transformers import SentenceTransformer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tercet

every_family = pytest.mark.parametrize("family", CLASSES)
NO_DROPOUT = {"dropout": 0, "attention_dropout": 0}


def examples(family):
    """With very different numbers of targets, so that a mean of means would not be the mean."""
    batch = padded_batch("gpt", lengths=(12, 3, 4, 11, 2, 9, 12, 3))
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return [dict(zip((*batch, "labels"), row, strict=True)) for row in zip(*batch.values(), labels, strict=True)]


@every_family
def test_trainers_accumulation_gives_the_large_batch_and_its_folder_has_the_code(family, tmp_path):
    trainer_class, arguments_class = hf.Trainer, hf.TrainingArguments
    if family == "seq2seq":
        trainer_class, arguments_class = hf.Seq2SeqTrainer, hf.Seq2SeqTrainingArguments
    results = []
    for size in (8, 2):
        settings = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 8 // size, "max_steps": 2}
        arguments = arguments_class(tmp_path, optim="sgd", learning_rate=0.1, use_cpu=True, report_to=[], **settings)
        trainer = trainer_class(small_model(family, **NO_DROPOUT), arguments, train_dataset=examples(family))
        results.append((trainer.train().training_loss, trainer.model.state_dict()))
    close(*results)
    assert (tmp_path / f"checkpoint-2/tercet_{family}.py").exists()
    close(CLASSES[family].from_pretrained(tmp_path / "checkpoint-2").state_dict(), results[1][1], 0)


def test_seq2seq_trainer_predicts_by_generating(translator, tmp_path):
    model, tokenizer = (
        auto.from_pretrained(translator.folder) for auto in (hf.AutoModelForSeq2SeqLM, hf.AutoTokenizer)
    )
    arguments = hf.Seq2SeqTrainingArguments(tmp_path, predict_with_generate=True, use_cpu=True, report_to=[])
    trainer = hf.Seq2SeqTrainer(model, arguments, hf.DataCollatorForSeq2Seq(tokenizer, model))
    rows = [tokenizer(source, text_target=target) for source, target in (("red cat.", "红猫。"), ("dog.", "狗。"))]
    assert tokenizer.batch_decode(trainer.predict(rows).predictions, skip_special_tokens=True) == ["红猫。", "狗。"]


@pytest.mark.parametrize(("family", "task"), [("gpt", "CAUSAL_LM"), ("seq2seq", "SEQ_2_SEQ_LM"), ("bert", None)])
def test_lora_trains_merges_and_reloads(family, task, tmp_path):
    # With tied embeddings, a random model repeats its last token, with or without the adapter.
    base, batch = small_model(family, tie_word_embeddings=False, **NO_DROPOUT), padded_batch(family)
    base.save_pretrained(tmp_path / "base")
    before = base(**batch).logits
    model = peft.get_peft_model(base, peft.LoraConfig(task_type=task, target_modules=["q_proj", "v_proj", "up_proj"]))
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.01), []
    for _ in range(5):
        losses.append(model(**batch, labels=batch["input_ids"]).loss)
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    trained = model.eval()(**batch).logits
    assert losses[-1] < losses[0]
    assert (trained - before).abs().max() > 0.05

    model.save_pretrained(tmp_path / "adapter")
    reloaded = peft.PeftModel.from_pretrained(CLASSES[family].from_pretrained(tmp_path / "base"), tmp_path / "adapter")
    close(reloaded(**batch).logits, trained)
    model.merge_and_unload().save_pretrained(tmp_path / "merged")
    merged = CLASSES[family].from_pretrained(tmp_path / "merged")
    close(merged(**batch).logits, trained, 1e-4)
    if task:
        prompt = {"input_ids": batch["input_ids"][:1], "max_new_tokens": 8, "min_new_tokens": 8}
        expected = reloaded.generate(**prompt, use_cache=False)
        assert not torch.equal(CLASSES[family].from_pretrained(tmp_path / "base").generate(**prompt), expected)
        close(reloaded.generate(**prompt), expected)
        close(merged.generate(**prompt), expected)


def test_sentence_transformers_pools_a_bert_folder(bert, tmp_path):
    texts, encoder = ["red cat runs here.", "dog"], SentenceTransformer(bert.folder, device="cpu")
    model, tokenizer = (auto.from_pretrained(bert.folder) for auto in (hf.AutoModel, hf.AutoTokenizer))
    expected = torch.stack([model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in texts])
    close(encoder.encode(texts, convert_to_tensor=True), expected)
    encoder.save(str(tmp_path))
    close(SentenceTransformer(str(tmp_path), device="cpu").encode(texts, convert_to_tensor=True), expected)


@every_family
@pytest.mark.parametrize("tied", [True, False])
def test_resizing_the_embeddings_keeps_the_old_logits(family, tied, tmp_path):
    model, batch = small_model(family, tie_word_embeddings=tied, lm_head_bias=True), padded_batch(family)
    before = model(**batch).logits
    model.resize_token_embeddings(57)
    model.save_pretrained(tmp_path)
    model = CLASSES[family].from_pretrained(tmp_path)
    assert (model.lm_head.weight is model.get_input_embeddings().weight) == tied
    assert model(**batch).logits.shape[-1] == 57
    close(model(**batch).logits[..., :50], before)


@every_family
def test_shards_dtype_and_device_map(family, tmp_path):
    model, batch = small_model(family), padded_batch(family)
    expected = model(**batch).logits
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("model-*.safetensors"))) > 2
    close(CLASSES[family].from_pretrained(tmp_path, device_map="auto")(**batch).logits.cpu(), expected)
    narrow = CLASSES[family].from_pretrained(tmp_path, dtype=torch.bfloat16)(**batch).logits
    assert narrow.dtype == torch.bfloat16
    close(narrow.float(), expected, 0.05)


@pytest.mark.parametrize("family", ["gpt", "seq2seq"])
def test_layers_offloaded_to_disk_generate_the_same(family, tmp_path):
    model, ids = small_model(family, tie_word_embeddings=False), padded_batch(family)["input_ids"][:1]
    model.save_pretrained(tmp_path)
    blocks = (re.sub(r"(layers\.\d+)\..*", r"\1", name.rpartition(".")[0]) for name in model.state_dict())
    places = {name: "disk" if name.endswith("layers.1") else "cpu" for name in blocks}
    offloaded = CLASSES[family].from_pretrained(tmp_path, device_map=places, offload_folder=tmp_path / "offload")
    assert any(parameter.is_meta for parameter in offloaded.parameters())
    close(*(one.generate(ids, max_new_tokens=6, num_beams=2) for one in (offloaded, model)))


@every_family
def test_a_compiled_model_saves_as_an_ordinary_one(family, tmp_path):
    model, batch = small_model(family), padded_batch(family)
    compiled = torch.compile(model, backend="eager")  # the same wrapper and tracing, without the wait for a compiler
    expected = compiled(**batch).logits
    compiled.save_pretrained(tmp_path)
    close(CLASSES[family].from_pretrained(tmp_path)(**batch).logits, expected)


def test_tensorboard_gets_the_log(cli, files, tmp_path):
    options = {"config_overrides": SMALL, "max_steps": 3, "logging_steps": 1, "report_to": "tensorboard"}
    tercet.train("gpt", train_file=files.text, output_dir=tmp_path, **options)
    events = EventAccumulator(str(tmp_path / "runs" / tmp_path.name)).Reload()
    logged = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert {event.step: event.value for event in events.Scalars("loss")} == pytest.approx(
        {line["step"]: line["loss"] for line in logged}
    )
    assert events.Scalars("eval_loss")[-1].value == pytest.approx(logged[-1]["eval_loss"])
    missing = cli(
        "train", "gpt", "--train_file", files.text, "--output_dir", tmp_path / "x", "--report_to", "aim", status=2
    )
    assert "pip install aim" in missing.err
