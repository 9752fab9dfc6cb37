"""Asks the models of `test_every_route.py` through the snippets of their READMEs. It does not import tercet."""

import io
from contextlib import chdir, redirect_stdout
from pathlib import Path

import torch
import transformers as hf

LONG = "Anna likes tea. " * 6 + "小明 likes 北京. " * 12  # longer than the position table
TEXTS = ["Anna likes tea.", "小明 likes 北京.", "北京小明", "rain [SEP] likes cats", LONG]
PAIRS = [("Anna likes tea.", "Anna likes rain."), ("小明", "北京小明"), ("tea", LONG), (LONG, LONG[::-1])]
INPUTS = {
    "classify": TEXTS,
    "blend": TEXTS,
    "frozen": TEXTS,
    "pairs": PAIRS,
    "embed": TEXTS,
    "tag": ["Anna likes 20tea.", "小明 likes 北京.", LONG],
    "qa": [("Who?", "Anna likes tea."), ("谁？", "小明 likes 北京."), ("Who?", LONG), ("Who likes tea? " * 9, LONG)],
    "bert": ["Anna [MASK] tea.", "小明 likes 北[MASK].", "Anna likes tea. " * 10 + "小明 [MASK] 北京."],
    "gpt": ["Anna", "小明 likes", "Anna likes tea.\n" * 3 + "rain"],
    "seq2seq": ["Anna likes tea.", "小明 likes 北京.", "Anna likes tea. rain likes cats. " * 9],
    "forecast": [[float(step % 12) for step in range(64)]],
}


def spans(entities):
    return [[entity["entity_group"], entity["start"], entity["end"]] for entity in entities]


def scores(found):
    return {one["label"]: one["score"] for one in found}


FROM_CARD = {
    "classify": lambda run, text: scores(run(text, top_k=None)),
    "blend": lambda run, text: scores(run(text, top_k=None)),
    "frozen": lambda run, text: scores(run(text, top_k=None)),
    "pairs": lambda run, pair: scores(run({"text": pair[0], "text_pair": pair[1]}, top_k=None)),
    "embed": lambda run, text: run(text).tolist(),
    "tag": lambda run, text: spans(run(text)),
    "qa": lambda run, pair: run(question=pair[0], context=pair[1])["answer"],
    "bert": lambda run, text: run(text)[0]["token_str"].strip(),
    "gpt": lambda run, text: run(text, max_new_tokens=6, do_sample=False)[0]["generated_text"][len(text) :],
    "seq2seq": lambda run, text: run(text)[0]["translation_text"],
    "forecast": lambda model, series: model(torch.tensor(series)[None, :, None]).prediction.flatten().tolist(),
}
FROM_ONNX = {
    "blend": lambda predict, text: predict(text),
    "frozen": lambda predict, text: predict(text),
    "pairs": lambda predict, pair: predict(*pair),
    "embed": lambda predict, text: predict(text).tolist(),
    "tag": lambda predict, text: spans(predict(text)),
    "qa": lambda predict, pair: predict(*pair),
    "bert": lambda predict, text: predict(text)[0],
}


def run_snippet(folder, edit=str):
    code = Path(folder, "README.md").read_text("utf-8").partition("```python\n")[2].partition("```")[0]
    with chdir(Path(folder).parent), redirect_stdout(io.StringIO()) as printed:
        exec(edit(code), names := {})
    assert printed.getvalue()
    return names


def ask(name, call, run):
    return [call(run, one) for one in INPUTS[name]]


def from_card(parent, name, edit=str):
    names = run_snippet(Path(parent, name), edit)
    return ask(name, FROM_CARD[name], names.get("run") or names["model"])


def from_stock_classes(parent, name):
    """The card's snippet, on the converted folder and without remote code."""

    def edit(code):
        return code.replace(f'MODEL = "{name}"', f'MODEL = "{name}-stock"').replace("code=True", "code=False")

    assert not hf.AutoConfig.from_pretrained(Path(parent, f"{name}-stock")).model_type.startswith("tercet")
    return from_card(parent, name, edit)


def without_the_package(parent):
    in_stock_pipelines = FROM_CARD.keys() - {"qa", "seq2seq", "forecast", "blend"}
    return {
        "card": {name: from_card(parent, name) for name in FROM_CARD},
        "stock": {name: from_stock_classes(parent, name) for name in in_stock_pipelines},
        "onnx": {
            name: ask(name, call, run_snippet(Path(parent, f"{name}-onnx"))["predict"])
            for name, call in FROM_ONNX.items()
        },
    }
