"""Fine-tunes SmolLM2-135M-Instruct with LoRA, by `tercet.train` and by Trainer with PEFT, each in its own process.

The peer is transformers' Trainer, which is faster on a CPU than TRL's SFTTrainer. Both sides get the same batches of
nearly equal lengths, the same adapters and optimizer, and the precision that is fastest on this CPU. Neither uses
gradient checkpointing. The speed counts every real token of the dialogues, and leaves out the first step. The memory is
the peak of the whole process, with its libraries, loading, scoring and saving.

`translation` has short dialogues. The template's system prompt and the instruction are two fifths of their tokens, and
tercet computes those once a batch. `questions` shows long dialogues, which share little. It has one turn and no target.
"""

import gzip
import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from harness import Figures, Places, main, spread
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader

Pairs = list[tuple[str, str]]  # prompts and replies
Row = dict[str, list[int]]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
IGNORED = -100
SETTINGS = {"learning_rate": 5e-4, "max_steps": 5, "warmup_steps": 0, "weight_decay": 0.01, "seed": 0}
RANK, ALPHA, BATCH_TOKENS = 16, 32, 768
LOSS_TOLERANCE = 0.02  # of the peer's loss. The two draw different first adapters.


def translation(places: Places) -> Figures:
    def pairs(split: str, count: int) -> Pairs:
        english, german = (_text(places.data / f"multi30k/{split}.{side}.gz").splitlines() for side in ("en", "de"))
        return [(f"Translate into German: {text}", reply) for text, reply in zip(english[:count], german, strict=False)]

    figures = compare(places, pairs("train", 500), pairs("val", 16), turns=3)
    is_same_loss = abs(figures["loss_ratio"] - 1) <= LOSS_TOLERANCE
    return figures | {
        "met": figures["speed_ratio"]["median"] >= 1.5 and figures["memory_ratio"] <= 0.7 and is_same_loss
    }


def questions(places: Places) -> Figures:
    articles = json.loads(_text(places.data / "xquad/en.json.gz"))["data"]
    paragraphs = [one for article in articles for one in article["paragraphs"] if len(one["context"]) < 1200]
    asked = ((one["context"], one["qas"][0]) for one in paragraphs)
    pairs = [(f"{context}\n\n{first['question']}", first["answers"][0]["text"]) for context, first in asked]
    return compare(places, pairs[:-4], pairs[-4:], turns=1)


def compare(places: Places, training: Pairs, validation: Pairs, turns: int) -> Figures:
    folder = places.model
    folder.mkdir(parents=True, exist_ok=True)
    for name, pairs in (("train", training), ("validation", validation)):
        rows = (json.dumps({"prompt": prompt, "completion": reply}) + "\n" for prompt, reply in pairs)
        (folder / f"{name}.jsonl").write_text("".join(rows), "utf-8")
    sides: dict[str, list[Figures]] = {"ours": [], "peer": []}
    for _ in range(turns):
        for side, results in sides.items():  # ours goes first, and writes the batches for the peer
            subprocess.run([sys.executable, __file__, "--side", side, folder], check=True, stdout=sys.stderr)
            results.append(json.loads((folder / f"{side}.json").read_text()))
    ours, peer = ({name: median(one[name] for one in results) for name in results[0]} for results in sides.values())
    ratios = [one["tokens_per_second"] / other["tokens_per_second"] for one, other in zip(*sides.values(), strict=True)]
    return {
        "ours": ours,
        "peer": peer,
        "speed_ratio": spread(ratios),
        "memory_ratio": round(ours["peak_mb"] / peer["peak_mb"], 3),
        "loss_ratio": round(ours["loss"] / peer["loss"], 4),
    }


class StepClock:
    """Times each step from its first forward pass to the end of its update, in the same way for both sides."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.began: float | None = None
        self.seconds: list[float] = []
        model.register_forward_pre_hook(self._begin)
        register_optimizer_step_post_hook(self._end)

    def _begin(self, model: torch.nn.Module, inputs: Any) -> None:
        if model.training and self.began is None:
            self.began = time.perf_counter()

    def _end(self, *arguments: Any) -> None:
        self.seconds.append(time.perf_counter() - self.began)
        self.began = None

    def tokens_per_second(self, batches: list[list[Row]]) -> float:
        assert len(self.seconds) == len(batches)
        return round(sum(len(row["input_ids"]) for batch in batches[1:] for row in batch) / sum(self.seconds[1:]), 1)


def run_ours(folder: Path) -> Figures:
    import tercet
    from tercet.tasks.batches import validation_batches
    from tercet.training.dataloader import iterate_batches

    class Watch(tercet.Callback):
        def on_train_begin(self, trainer: Any, step: Any) -> None:
            corpus, processor, strategy = trainer.corpus, trainer.processor, trainer.strategy
            batches = iterate_batches(corpus, processor, trainer.run.hyper, strategy.shard, step.position)
            self.batches = [_rows(batch.micro_batches) for batch in islice(batches, SETTINGS["max_steps"])]
            scored = validation_batches(processor, trainer.model, corpus.validation_table)
            validation = _rows(batch for _, batch in scored)
            for_peer = {"batches": self.batches, "validation": validation, "precision": strategy.runtime.precision}
            (folder / "batches.json").write_text(json.dumps(for_peer))
            self.clock = StepClock(trainer.model)

    files = {"train_file": folder / "train.jsonl", "validation_file": folder / "validation.jsonl"}
    options = {"lora_r": RANK, "lora_alpha": ALPHA, "batch_tokens": BATCH_TOKENS, "device": "cpu", **files, **SETTINGS}
    watch = Watch()
    output = {"output_dir": folder / "ours", "overwrite_output_dir": True}
    metrics = tercet.train("gpt", model_name_or_path=MODEL, callbacks=[watch], **output, **options)
    return {
        "tokens_per_second": watch.clock.tokens_per_second(watch.batches),
        "loss_before": metrics["loss_before"],
        "loss": metrics["adapter_loss"],
        "merged_loss": metrics["loss"],
    }


def run_peer(folder: Path) -> Figures:
    import transformers as hf
    from peft import LoraConfig, get_peft_model

    given = json.loads((folder / "batches.json").read_text())
    collate = hf.DataCollatorForSeq2Seq(hf.AutoTokenizer.from_pretrained(MODEL))

    class OnOurBatches(hf.Trainer):
        def get_train_dataloader(self) -> DataLoader:
            return self.accelerator.prepare(DataLoader(given["batches"], collate_fn=lambda one: collate(one[0])))

    is_bf16 = given["precision"] == "bf16"
    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
    torch.manual_seed(SETTINGS["seed"])
    dtype = torch.bfloat16 if is_bf16 else torch.float32
    base = hf.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype, use_cache=False)
    adapters = LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules="all-linear", task_type="CAUSAL_LM")
    arguments = hf.TrainingArguments(str(folder / "peer"), use_cpu=True, bf16=is_bf16, **quiet, **SETTINGS)
    trainer = OnOurBatches(get_peft_model(base, adapters), arguments, train_dataset=given["batches"])
    clock = StepClock(trainer.model)
    trainer.train()
    trainer.save_model()
    with torch.no_grad():  # `Trainer.evaluate` would average over batches, and not over tokens
        losses = [trainer.model.eval()(**collate([row])).loss.item() for row in given["validation"]]
    targets = [sum(label != IGNORED for label in row["labels"]) for row in given["validation"]]
    return {"tokens_per_second": clock.tokens_per_second(given["batches"]), "loss": fmean(losses, targets)}


def _rows(batches: Iterable[dict[str, torch.Tensor]]) -> list[Row]:
    """Turn our batches, whose labels are shifted and whose last tokens are only labels, into the peer's rows."""
    rows = []
    for batch in batches:
        masks = batch.get("attention_mask", torch.ones_like(batch["input_ids"])).bool()
        for ids, labels, mask in zip(batch["input_ids"], batch["shift_labels"], masks, strict=True):
            ids, labels = ids[mask].tolist(), labels[mask].tolist()
            rows.append({"input_ids": [*ids, labels[-1]], "labels": [IGNORED, *labels]})
    return rows


def _text(path: Path) -> str:
    return gzip.decompress(path.read_bytes()).decode()


def run_side(side: str, folder: Path) -> None:
    figures = run_ours(folder) if side == "ours" else run_peer(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    (folder / f"{side}.json").write_text(json.dumps(figures | {"peak_mb": round(peak)}))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        run_side(sys.argv[2], Path(sys.argv[3]))
    else:
        main(__doc__, {"translation": translation, "questions": questions})
