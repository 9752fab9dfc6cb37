"""The model card. It holds no training text and no local path, and one that the user has edited is never replaced."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from transformers import AutoConfig, PreTrainedConfig

from ..modeling.backbone.upload_files import CARD, CURVE, named, pipeline_tag
from ..utils.logging import logger
from ..utils.plotting import draw_curve
from .download import read_json_file, read_log

_SEAL = re.compile(r"\n<!-- tercet keeps this card as it is once you have edited it: (\w+) -->\n\Z")
_KINDS = {
    "seq2seq": "sequence-to-sequence Transformer",
    "bert": "BERT encoder",
    "gpt": "GPT decoder",
    "forecast": "Transformer encoder for numeric series",
}
_METRICS = {
    "loss": "cross entropy in nats, without label smoothing; the squared error in regression",
    "perplexity": "of the scored tokens",
    "bits_per_byte": "of the UTF-8 text",
    "bleu": "sacreBLEU, 0 to 100, decoded with the model's generation settings",
    "chrf": "sacreBLEU's chrF, 0 to 100",
    **dict.fromkeys(("rouge1", "rouge2", "rougeL"), "F-measure; Chinese counts by character"),
    "exact_match": "the share of outputs that equal a reference",
    "accuracy": "the share of right labels, or of right masked tokens",
    "next_sentence_accuracy": "the share of sentence pairs told rightly",
    "precision": "of entities, by seqeval",
    "recall": "of entities, by seqeval",
    "f1": "macro over labels, seqeval's over entities, or the overlap of answers",
    **dict.fromkeys(("mse", "rmse", "mae", "pearson"), "of the predicted numbers"),
    "ridge_mae": "of a ridge regression on the lags alone",
    "seasonal_naive_mae": "of repeating the last season",
}
# By pipeline: an input in English, and one in Chinese.
_INPUTS = {
    "fill-mask": (
        'f"The weather is {run.tokenizer.mask_token} today."',
        'f"今天天气很{run.tokenizer.mask_token}。"',
    ),
    "text-generation": ('"The weather", max_new_tokens=16', '"今天", max_new_tokens=16'),
    "chat": (
        '[{"role": "user", "content": "Hello!"}], max_new_tokens=16',
        '[{"role": "user", "content": "你好！"}], max_new_tokens=16',
    ),
    "token-classification": (
        '"Anna lives in Berlin.", aggregation_strategy="simple"',
        '"小明住在北京。", aggregation_strategy="simple"',
    ),
    "question-answering": (
        'question="Where?", context="Anna lives in Berlin."',
        'question="住在哪里？", context="小明住在北京。"',
    ),
    "": ('"The weather is fine today."', '"今天天气很好。"'),
}


@dataclass
class CardInfo:
    """What a card says that the folder's files do not."""

    languages: Sequence[str] = ()
    base_model: str | None = None  # a Hub name or a folder
    held_out: bool = False  # whether the validation split was taken from the training data


def is_edited(card: str) -> bool:
    """Any card but an untouched one of ours. The name in its snippet may differ, since uploading sets that."""
    card = card.replace("\r\n", "\n")
    return not (seal := _SEAL.search(card)) or seal[1] != _digest(card[: seal.start()])


def _digest(card: str) -> str:
    return hashlib.sha256(named(card, "").encode()).hexdigest()[:16]


def write_card(folder: str, name: str, origin: CardInfo) -> None:
    """From the folder's config and, where they exist, its metrics and log."""
    card, curve = Path(folder, CARD), draw_curve(read_log(Path(folder, "log.jsonl")))
    if curve:
        Path(folder, CURVE).write_text(curve, "utf-8")
    if card.exists() and is_edited(card.read_text("utf-8", errors="replace")):
        logger.info(f"{card} has been edited, and stays as it is. Its results may be those of an earlier model.")
        return
    config = AutoConfig.for_model(**read_json_file(folder, "config.json") or {})
    metrics, base = read_json_file(folder, "metrics.json") or {}, _hub_name(origin.base_model)
    title = re.sub(r"[^\w.-]+", "-", name.rpartition("/")[2])
    sections = [
        f"---\n{_metadata(title, config, metrics, origin.languages, base).to_yaml()}\n---",
        "# " + title.replace("_", r"\_"),
        _description(config, metrics, base),
        _snippet(config, origin.languages, chats=Path(folder, "chat_template.jinja").exists()),
        *([_results(metrics, origin.held_out)] if "steps" in metrics else []),
        *([f"![The loss on training and validation data, by step]({CURVE})"] if curve else []),
    ]
    text = named("\n\n".join(sections) + "\n", name)
    card.write_text(
        f"{text}\n<!-- tercet keeps this card as it is once you have edited it: {_digest(text)} -->\n", "utf-8"
    )


def _hub_name(model: str | None) -> str | None:
    """A folder has no name that others could use, but its own card may name what it was made from."""
    if model and Path(model, CARD).is_file():
        try:
            model = ModelCard.load(Path(model, CARD)).data.base_model
        except ValueError:
            return None
    is_name = isinstance(model, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", model, re.ASCII)
    return model if is_name and not Path(model or "").exists() else None


def _metadata(
    title: str, config: PreTrainedConfig, metrics: dict[str, Any], languages: Sequence[str], base: str | None
) -> ModelCardData:
    task, measured = pipeline_tag(config), [name for name in _METRICS if name in metrics]
    results = [EvalResult(task, "custom", "validation split", name, round(metrics[name], 4)) for name in measured]
    return ModelCardData(
        model_name=title,
        library_name="transformers",
        pipeline_tag=task,
        tags=["tercet"],
        language=list(dict.fromkeys(languages)) or None,
        base_model=base,
        metrics=measured or None,
        eval_results=results or None,
    )


def _description(config: PreTrainedConfig, metrics: dict[str, Any], base: str | None) -> str:
    layers = f"{config.num_hidden_layers}" + (f"+{config.decoder_layers}" if config.is_encoder_decoder else "")
    size = f", with {metrics['parameters']:,} parameters" if "parameters" in metrics else ""
    start = f" It comes from [{base}](https://huggingface.co/{base})." if base else ""
    return (
        f"A {_KINDS[config.family]} of {layers} layers and width {config.hidden_size}{size}, made with tercet.{start}"
    )


def _snippet(config: PreTrainedConfig, languages: Sequence[str], chats: bool) -> str:
    task = pipeline_tag(config)
    inputs = _INPUTS.get("chat" if chats and task == "text-generation" else task, _INPUTS[""])
    call = (
        f'run = pipeline("{task}", MODEL, trust_remote_code=True)\nprint(run({inputs[list(languages[:1]) == ["zh"]]}))'
    )
    imports = "from transformers import pipeline"
    if config.family == "forecast":
        imports = "import torch\nfrom transformers import AutoModel"
        past = f"past = torch.rand(1, {config.context_length}, {len(config.channels)})  # batch, time, channels"
        call = (
            f"model = AutoModel.from_pretrained(MODEL, trust_remote_code=True)\n{past}\nprint(model(past).prediction)"
        )
    return f"""## Use

It needs only torch and transformers. The model's code is in this repository, which is what `trust_remote_code` runs.

```python
{imports}

MODEL = ""
{call}
```"""


def _results(metrics: dict[str, Any], held_out: bool) -> str:
    examples = metrics["train_examples"]
    data = "on a stream" if examples is None else f"({metrics['epochs']:g} epochs) on {examples:,} examples"
    source = "held out from the training data" if held_out else "of a separate validation file"
    rows = "\n".join(f"| {name} | {metrics[name]:.4g} | {how} |" for name, how in _METRICS.items() if name in metrics)
    signature = f"\n\nThe BLEU signature is `{metrics['bleu_signature']}`." if "bleu_signature" in metrics else ""
    return f"""## Results

Trained for {metrics["steps"]:,} steps {data}. \
The figures are from {metrics["validation_examples"]:,} examples {source}. Those also chose the weights, at step \
{metrics["best_step"]:,}, so new data may score a little lower.

| metric | value | method |
|---|---|---|
{rows}{signature}"""
