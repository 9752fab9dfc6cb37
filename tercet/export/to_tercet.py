"""Writes a model as tercet's own folder: weights, tokenizer and code."""

from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .exporter import Exporter


class TercetExporter(Exporter):
    writes_card = True

    def check(self, model: PreTrainedModel) -> None:
        """Accept every model, since it is already one of tercet's."""

    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        model.save_pretrained(folder)
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)
