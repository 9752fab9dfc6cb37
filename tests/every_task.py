"""Trains a tiny model of every kind for a few steps: python every_task.py FOLDER"""

import json
import sys
from pathlib import Path

import tercet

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


if __name__ == "__main__":
    train_every_task(Path(sys.argv[1]))
