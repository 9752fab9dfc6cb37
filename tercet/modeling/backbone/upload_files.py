"""Completes what the stock `push_to_hub` uploads, which by itself would lack the tokenizer and the card."""

import filecmp
import json
import re
import shutil
import warnings
from pathlib import Path

from huggingface_hub import ModelCard
from transformers import PreTrainedConfig
from transformers.utils import cached_file

CARD, CURVE = "README.md", "training_curve.svg"
TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
    *("vocab.txt", "vocab.json", "merges.txt", "tokenizer.model", "source.spm", "target.spm"),
)
_PIPELINE_TAGS = {
    "ForConditionalGeneration": "translation",
    "ForCausalLM": "text-generation",
    "ForMaskedLM": "fill-mask",
    "ForPreTraining": "fill-mask",
    "ForSequenceClassification": "text-classification",
    "ForTokenClassification": "token-classification",
    "ForQuestionAnswering": "question-answering",
    "ForecastModel": "time-series-forecasting",
}
_NAME_IN_CARD = re.compile(r'^MODEL = ".*"(?=\r?$)', flags=re.MULTILINE)
_STOCK_CARD = "This model card has been automatically generated."


def pipeline_tag(config: PreTrainedConfig) -> str:
    if getattr(config, "summarization", False):
        return "summarization"
    architecture = (config.architectures or [""])[0]
    return next((tag for head, tag in _PIPELINE_TAGS.items() if architecture.endswith(head)), "feature-extraction")


def named(card: str, name: str) -> str:
    """The card, with its snippet loading the model by this name."""
    return _NAME_IN_CARD.sub(lambda _: f"MODEL = {json.dumps(name, ensure_ascii=False)}", card)


def complete_upload(folder: Path, config: PreTrainedConfig, repo_id: str) -> None:
    """Add the tokenizer that the model was loaded beside. That card and its results go with unchanged weights only."""

    def original(name: str) -> str | None:
        try:
            return cached_file(config.name_or_path, name) if config.name_or_path else None
        except (OSError, ValueError):
            return None

    settings = original("config.json")
    if settings and json.loads(Path(settings).read_bytes()).get("vocab_size") == config.vocab_size:
        for name in () if (folder / "tokenizer_config.json").exists() else TOKENIZER_FILES:
            if path := original(name):
                shutil.copyfile(path, folder / name)
    if not (folder / "tokenizer_config.json").exists() and config.family != "forecast":
        warnings.warn("This model has no tokenizer of its own on disk. Call tokenizer.push_to_hub too.", stacklevel=1)

    card, weights = folder / CARD, folder / "model.safetensors"
    if not card.exists() or _STOCK_CARD not in card.read_text("utf-8"):  # then it is the repository's own
        return
    own_card, own_weights = original(CARD), original(weights.name)
    if own_card and own_weights and weights.exists() and filecmp.cmp(own_weights, weights, shallow=False):
        card.write_text(named(Path(own_card).read_text("utf-8"), repo_id), "utf-8")
        if curve := original(CURVE):
            shutil.copyfile(curve, folder / CURVE)
    else:
        blank = ModelCard.load(card)
        blank.data.pipeline_tag = pipeline_tag(config)
        blank.save(card)
