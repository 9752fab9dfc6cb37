"""Trains a tiny model of every kind for a few steps: python every_task.py FOLDER"""

import json
import sys
from pathlib import Path

import tercet
from tercet.architectures.loading import load
from tercet.utils.devices import using_device

NAMES = ["Anna", "Berlin", "小明", "北京", "tea", "rain", "cats", "Mozart"]
TEXTS = [f"{first} likes {second}." for first in NAMES for second in NAMES]
KINDS = {
    "translation": ("seq2seq", lambda text: {"source": text, "target": text.upper()}, {}),
    "summarization": ("seq2seq", lambda text: {"text": text, "summary": text.split()[0]}, {}),
    "fill-mask": ("bert", lambda text: {"text": text}, {"whole_word_mask": True}),
    "text-generation": ("gpt", lambda text: {"text": text}, {}),
    "chat": ("gpt", lambda text: {"messages": [{"role": role, "content": text} for role in ("user", "assistant")]}, {}),
    "text-classification": ("classify", lambda text: {"text": text, "label": text.split()[0]}, {}),
    "token-classification": ("tag", lambda text: {"tokens": text.split(), "tags": ["B-X", "O", "B-Y"]}, {}),
    "question-answering": ("qa", lambda text: {"question": "Who?", "context": text, "answer": text.split()[0]}, {}),
}


def train_every_task(parent, kinds=KINDS):
    parent.mkdir(parents=True, exist_ok=True)
    for name in kinds:
        task, row, options = KINDS[name]
        (data := parent / f"{name}.jsonl").write_text("".join(json.dumps(row(text)) + "\n" for text in TEXTS))
        depth = "encoder_layers=1,decoder_layers=1" if task == "seq2seq" else "num_hidden_layers=1"
        shape = f"hidden_size=16,num_attention_heads=2,{depth}"
        settings = {"config_overrides": shape, "max_steps": 30, "learning_rate": 0.02, "max_seq_length": 64}
        tercet.train(task, train_file=data, output_dir=parent / name, **settings, **options)
    return [str(parent / name) for name in kinds]


def use_every_task(folder, device_type, **settings):
    """Train each task for two steps on the default device, and predict with its model. Prints the names."""
    encoder = {"model_name_or_path": folder / "fill-mask"}
    labelled = KINDS["text-classification"][1]
    kinds = KINDS | {
        "frozen": ("classify", labelled, encoder | {"method": "frozen"}),
        "student": ("classify", labelled, {"teacher": folder / "frozen", "max_minutes": 60}),
        "embed": ("embed", lambda text: {"question": text, "answer": text + " tea"}, encoder),
        "forecast": ("forecast", lambda text: {"time": TEXTS.index(text), "value": len(text)}, {}),
    }
    for name, (task, row, options) in kinds.items():
        rows = list(map(row, TEXTS))
        depth = "encoder_layers=1,decoder_layers=1" if task == "seq2seq" else "num_hidden_layers=1"
        if not options.keys() & {"model_name_or_path", "teacher"}:
            options = options | {"config_overrides": f"hidden_size=16,num_attention_heads=2,{depth}"}
        if task != "forecast":
            options = options | {"max_seq_length": 48}
        tercet.train(task, train_file=rows, output_dir=folder / name, max_steps=2, **settings, **options)
        model, _ = load(folder / name)
        with using_device("cpu"):
            assert (model.device.type, load(folder / name)[0].device.type) == (device_type, "cpu")
        if task in ("classify", "tag", "qa", "forecast"):
            assert tercet.predict(model, rows if task == "forecast" else rows[:2])
        elif task == "embed":
            assert tercet.embed(model, TEXTS[:2]).shape == (2, 16)
        print(name)


if __name__ == "__main__":
    train_every_task(Path(sys.argv[1]))
