"""Writes a model as tercet's own folder: weights, tokenizer, code and card."""

from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..hub.model_card import CardInfo, write_card
from .exporter import Exporter


class TercetExporter(Exporter):
    def check(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> None:
        """Accept every model, since it is already one of tercet's."""

    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        model.name_or_path = self.origin or ""  # where the files that go with its weights are
        model.save_pretrained(folder)
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)
        write_card(str(folder), self.destination.resolve().name, CardInfo(base_model=self.origin))
