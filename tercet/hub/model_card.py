"""Writes the model card. A card holds no training text and no local path, and an edited card is never replaced."""

import filecmp
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from transformers import AutoConfig, PreTrainedConfig

from ..configuration.heads import saved_head
from ..configuration.parts import BUILT_IN
from ..configuration.task_facts import LIKE_EDGES, ClassifierFacts, TaggerFacts, TranslationFacts
from ..errors import TercetError
from ..storage.output_folder import replacing
from ..utils.logging import logger
from ..utils.plotting import draw_curve
from .download import read_json_file, read_log
from .file_names import CARD, CURVE, TRUST_FILE
from .files import find_in_origin, split_revision

# An ISO 639 code, and then any subtags of BCP 47, such as a script or a region.
_LANGUAGE_TAG = re.compile(r"([a-z]{2,3}|code|multilingual)(-[a-z0-9]{2,8})*")
# A generated card ends with this comment. It holds a hash of the text above it, which shows whether that was edited.
_FOOTER = "\n<!-- tercet keeps this card as it is once you have edited it: {} -->\n"
_FOOTER_PATTERN = re.compile(_FOOTER.format(r"(\w+)") + r"\Z")
_NAME_IN_CARD = re.compile(r'^MODEL = ".*"(?=\r?$)', flags=re.MULTILINE)
_FAMILY_NAMES = {
    "seq2seq": "sequence-to-sequence Transformer",
    "bert": "BERT encoder",
    "gpt": "GPT decoder",
    "forecast": "Transformer encoder for numeric series",
}
# The arguments of each pipeline's call, in English and in Chinese, as Python code. The pipeline is named `run` there.
_SENTENCE = ('"The weather is fine today."', '"今天天气很好。"')
_EXAMPLES = {
    "fill-mask": ('f"The weather is {run.tokenizer.mask_token} today."', 'f"今天天气很{run.tokenizer.mask_token}。"'),
    "text-generation": ('"The weather", max_new_tokens=16', '"今天", max_new_tokens=16'),
    "chat": (
        '[{"role": "user", "content": "Hello!"}], max_new_tokens=16',
        '[{"role": "user", "content": "你好！"}], max_new_tokens=16',
    ),
    "pair": (
        '{"text": "The weather is fine today.", "text_pair": "The sun shines."}',
        '{"text": "今天天气很好。", "text_pair": "今天是晴天。"}',
    ),
    "token-classification": ('"Anna lives in Berlin."', '"小明住在北京。"'),
    "question-answering": (
        'question="Where?", context="Anna lives in Berlin."',
        'question="住在哪里？", context="小明住在北京。"',
    ),
}
_METRIC_METHODS = {
    "loss": "cross entropy in nats, without label smoothing; the squared error in regression",
    "perplexity": "the exponential of the mean cross entropy of the scored tokens",
    "bits_per_byte": "cross entropy in bits for each byte of the UTF-8 text",
    "bleu": "sacreBLEU, 0 to 100, decoded with the model's generation settings",
    "chrf": "sacreBLEU's chrF, 0 to 100",
    **dict.fromkeys(("rouge1", "rouge2", "rougeL"), "F-measure; Chinese is counted by character"),
    "exact_match": "the share of outputs that equal a reference",
    "accuracy": "the share of labels, or of masked tokens, that are predicted correctly",
    "next_sentence_accuracy": "the share of sentence pairs that are classified correctly",
    "precision": "the share of predicted entities that are correct, by seqeval",
    "recall": "the share of true entities that are found, by seqeval",
    "f1": "the macro F1 of labels, seqeval's F1 of entities, or the overlap of answers",
    **dict.fromkeys(("mse", "rmse", "mae", "pearson"), "compares the predicted numbers with the true numbers"),
    "spearman": "the rank correlation of the pairs' cosines with their scores",
    "recall_at_1": "the share of texts whose nearest other text is a match",
    "mrr": "the mean reciprocal rank of a text's first match",
    "ridge_mae": "the MAE of a baseline: a ridge regression on past values alone",
    "seasonal_naive_mae": "the MAE of a baseline that repeats the last season",
}


@dataclass
class CardInfo:
    """Holds the facts for a card that the model's folder does not hold."""

    languages: Sequence[str] = ()
    base_model: str | None = None  # a Hub name or a folder
    held_out: bool = False  # whether the validation split was taken from the training data
    tables: str = ""  # the tables of the verdict, as Markdown


def pipeline_tag(config: PreTrainedConfig) -> str:
    """Return the task under which the Hub lists the model."""
    if TranslationFacts.read(config).summarization:
        return "summarization"
    return saved_head(config.architectures, config.family).pipeline


def set_model_name(card: str, name: str) -> str:
    """Return the card with its snippet changed to load the model `name`."""
    return _NAME_IN_CARD.sub(lambda _: f"MODEL = {json.dumps(name, ensure_ascii=False)}", card)


def copy_card_if_unchanged(origin: str, folder: Path, repo_id: str) -> bool:
    """Copy the card and the training curve of `origin` into `folder`. Returns whether they were copied.

    They are copied only if both places have the same weights, since the card's results describe those weights.
    """
    weights = folder / "model.safetensors"
    original_card = find_in_origin(origin, CARD)
    original_weights = find_in_origin(origin, weights.name)
    if not (original_card and original_weights and weights.exists()):
        return False
    if not filecmp.cmp(original_weights, weights, shallow=False):
        return False
    (folder / CARD).write_text(set_model_name(original_card.read_text("utf-8"), repo_id), "utf-8")
    if curve := find_in_origin(origin, CURVE):
        (folder / CURVE).write_bytes(curve.read_bytes())  # the two may be one file
    return True


def is_edited(card: str) -> bool:
    """Return whether a person wrote or changed the card. The model's name in the snippet is ignored: uploads set it."""
    card = card.replace("\r\n", "\n")
    footer = _FOOTER_PATTERN.search(card)
    return footer is None or footer[1] != _hash(card[: footer.start()])


def _hash(card: str) -> str:
    return hashlib.sha256(set_model_name(card, "").encode()).hexdigest()[:16]


def write_card(folder: str, name: str, origin: CardInfo) -> None:
    """Write the card and the training curve into a folder that has no card, from its config and any metrics and log."""
    curve = draw_curve(read_log(Path(folder, "log.jsonl")))
    if curve:
        Path(folder, CURVE).write_text(curve, "utf-8")
    config = AutoConfig.for_model(**read_json_file(folder, "config.json") or {})
    metrics = read_json_file(folder, "metrics.json") or {}
    base_model = _hub_name(origin.base_model)
    title = re.sub(r"[^\w.-]+", "-", name.rpartition("/")[2])
    sections = [
        f"---\n{_metadata(title, config, metrics, origin.languages, base_model).to_yaml()}\n---",
        "# " + title.replace("_", r"\_"),
        _description(config, metrics, base_model),
        _usage_section(folder, config, origin.languages),
    ]
    if Path(folder, "adapter/adapter_config.json").is_file():
        sections.append("The model was fine-tuned with LoRA. `adapter/` holds the adapter alone, for PEFT.")
    if Path(folder, TRUST_FILE).is_file():
        sections.append(
            "`tercet predict` also marks the rows that need review, and texts unlike the training data. It reads "
            f"`{TRUST_FILE}` for that, which holds no training text and no vector of a single text."
        )
    if "steps" in metrics:
        sections.append(_results_section(metrics, origin.held_out))
    sections += filter(None, (metrics.get("verdict"), origin.tables))
    if curve:
        sections.append(f"![The loss on training and validation data, by step]({CURVE})")
    save_card(Path(folder), "\n\n".join(sections) + "\n", name)


def save_card(folder: Path, text: str, name: str) -> None:
    """Write a generated card whose snippet loads the model `name`. It gets the footer that shows any later edit."""
    text = set_model_name(text, name)
    (folder / CARD).write_text(text + _FOOTER.format(_hash(text)), "utf-8")


def _hub_name(model: str | None) -> str | None:
    """Return the Hub name of a base model, or None. For a folder, return the base model that its card names."""
    if model and Path(model, CARD).is_file():
        try:
            model = ModelCard.load(Path(model, CARD)).data.base_model
        except ValueError:
            return None
    if not isinstance(model, str) or Path(model).exists():
        return None
    model, _ = split_revision(model)
    return model if re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", model, re.ASCII) else None


def _metadata(
    title: str, config: PreTrainedConfig, metrics: dict[str, Any], languages: Sequence[str], base_model: str | None
) -> ModelCardData:
    task = pipeline_tag(config)
    measured = [name for name in _METRIC_METHODS if name in metrics and not metrics.get("validated_on_training_data")]
    results = [EvalResult(task, "custom", "validation split", name, round(metrics[name], 4)) for name in measured]
    return ModelCardData(
        model_name=title,
        library_name="transformers",
        pipeline_tag=task,
        tags=["tercet"],
        **language_metadata(languages),
        base_model=base_model,
        metrics=measured or None,
        eval_results=results or None,
    )


def check_languages(languages: Sequence[str]) -> None:
    """Refuse a language that is not written as a code, since the Hub would not list the model under it."""
    for language in languages:
        if not _subtags(language):
            raise TercetError(f"--languages takes ISO 639 codes, such as en,zh or zh-CN, and {language!r} is not one.")


def language_metadata(languages: Sequence[str]) -> dict[str, list[str] | None]:
    """Return a card's `language` and `language_bcp47`. The Hub takes zh as the first, and zh-CN only as the second.

    A language that `check_languages` refuses is left out.
    """
    tags = [subtags for subtags in map(_subtags, languages) if subtags]
    return {
        "language": list(dict.fromkeys(subtags[0] for subtags in tags)) or None,
        "language_bcp47": list(dict.fromkeys("-".join(subtags) for subtags in tags if len(subtags) > 1)) or None,
    }


def _subtags(language: str) -> list[str]:
    """Split a language tag, with each subtag in its usual case, as in zh-Hant-TW. Any other text gives no subtags."""
    tag = language.strip().lower().replace("_", "-")
    if not _LANGUAGE_TAG.fullmatch(tag):
        return []
    code, *others = tag.split("-")
    return [code, *({2: subtag.upper(), 4: subtag.title()}.get(len(subtag), subtag) for subtag in others)]


def _description(config: PreTrainedConfig, metrics: dict[str, Any], base_model: str | None) -> str:
    layers = str(config.num_hidden_layers)
    if config.is_encoder_decoder:
        layers += f"+{config.decoder_layers}"
    text = f"A {_FAMILY_NAMES[config.family]} of {layers} layers and width {config.hidden_size}"
    if "parameters" in metrics:
        text += f", with {metrics['parameters']:,} parameters"
    text += ", made with tercet."
    if base_model:
        text += f" It comes from [{base_model}](https://huggingface.co/{base_model})."
    return text


def _pipeline_options(folder: str, config: PreTrainedConfig, task: str) -> str:
    """Return the options, as Python code, with which a stock pipeline reads a text as tercet's commands do."""
    if task in ("text-classification", "feature-extraction"):
        return ", truncation=True"
    if task != "token-classification":
        return ""
    # With "first", a word follows its first token. The pipeline finds the words only of a WordPiece tokenizer.
    is_wordpiece = (read_json_file(folder, "tokenizer.json") or {}).get("model", {}).get("type") == "WordPiece"
    tags_words = is_wordpiece and set(LIKE_EDGES).isdisjoint(TaggerFacts.read(config).tercet_entity_edges)
    return f', aggregation_strategy="{"first" if tags_words else "simple"}", stride={(config.input_length - 2) // 3}'


def _usage_section(folder: str, config: PreTrainedConfig, languages: Sequence[str]) -> str:
    head = saved_head(config.architectures, config.family)
    is_chat = head.pipeline == "text-generation" and Path(folder, "chat_template.jinja").exists()
    is_pair = head.pipeline == "text-classification" and ClassifierFacts.read(config).text_pairs
    english, chinese = _EXAMPLES.get("chat" if is_chat else "pair" if is_pair else head.pipeline, _SENTENCE)
    arguments = chinese if languages and languages[0].lower().startswith("zh") else english
    libraries = "torch and transformers"
    if Path(folder, "modules.json").exists():
        libraries = "sentence-transformers"
        imports = "from sentence_transformers import SentenceTransformer"
        code = f"run = SentenceTransformer(MODEL, trust_remote_code=True).encode\nprint(run({arguments})[:4])"
    elif head.takes_text:
        imports = "from transformers import pipeline"
        options = _pipeline_options(folder, config, head.pipeline)
        code = (
            f'run = pipeline("{pipeline_tag(config)}", MODEL, trust_remote_code=True{options})\nprint(run({arguments}))'
        )
    else:
        imports = "import torch\nfrom transformers import AutoModel"
        code = (
            "model = AutoModel.from_pretrained(MODEL, trust_remote_code=True)\n"
            f"past = torch.rand(1, {config.context_length}, {len(config.channels)})  # batch, time, channels\n"
            "print(model(past).prediction)"
        )
    parts = {getattr(config, field) for field in BUILT_IN if getattr(config, field) not in BUILT_IN[field]}
    parts.update(config.architectures[:-1] if config.architectures else ())  # a subclass stands before its base
    if unsaved := sorted(parts - set(config.part_files or ())):
        names = ", ".join(re.sub(r"\W", "_", part) for part in unsaved)
        return f"## Use\n\nThis repository lacks the code of the model's own parts (`{names}`). Ask the author for it."
    return f"""## Use

The model needs only {libraries}. Its code is in this repository, and `trust_remote_code` runs that code.

```python
{imports}

MODEL = ""
{code}
```"""


def _results_section(metrics: dict[str, Any], held_out: bool) -> str:
    examples = metrics["train_examples"]
    training_data = "on a stream" if examples is None else f"({metrics['epochs']:g} epochs) on {examples:,} examples"
    validation_data = "held out from the training data" if held_out else "of a separate validation file"
    rows = "\n".join(
        f"| {name} | {metrics[name]:.4g} | {method} |" for name, method in _METRIC_METHODS.items() if name in metrics
    )
    signature = f"\n\nThe BLEU signature is `{metrics['bleu_signature']}`." if "bleu_signature" in metrics else ""
    steps = f"Trained for {metrics['steps']:,} steps {training_data}."
    if not metrics["steps"]:
        steps = f"A linear head was fitted to the frozen encoder on {examples:,} examples."
    figures = f"The figures are from {metrics['validation_examples']:,} examples {validation_data}."
    if metrics.get("cross_validated"):
        figures = "The figures are from a cross-validation on those examples."
    if metrics.get("validated_on_training_data"):
        figures = f"The figures are from {metrics['validation_examples']:,} training examples, not from new data."
    if metrics["steps"] and not metrics["best_step"]:
        steps += " No step beat the starting model, so these are its weights."
    chosen = f"the best weights, at step {metrics['best_step']:,}" if metrics["steps"] else "the head's settings"
    return f"""## Results

{steps} {figures} The same examples were used to choose {chosen}, so the results on new data may be a little worse.

| metric | value | method |
|---|---|---|
{rows}{signature}"""


# transformers would load these together with the new model, whoever put them there.
_LOADED_WITH_A_MODEL = (
    *("model.safetensors", "model.safetensors.index.json", "generation_config.json", "adapter_config.json"),
    *("modules.json", "config_sentence_transformers.json"),
    *("tokenizer.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
)


@contextmanager
def replacing_model(folder: Path) -> Iterator[Path]:
    """Give an empty folder to write a model into, and then swap that for the model in the claimed `folder`.

    A card that a person has written or edited stays as it is.
    """
    card = folder / CARD
    is_kept = card.is_file() and is_edited(card.read_text("utf-8", errors="replace"))
    keep, also_own = ([CARD], []) if is_kept else ([], [CARD])
    with replacing(folder, keep=keep, also_own=also_own, in_the_way=_LOADED_WITH_A_MODEL) as new:
        yield new
    if is_kept:
        logger.warning(f"{card} has been edited, and stays as it is. It may show the results of an earlier model.")
