"""The heads for multiple choice and for a GPT's tags, against the stock ones."""

import json

import pytest
import torch
import transformers as hf
from helpers import close, padded_batch, small_model
from stock_models import stock_model

from tercet.architectures.stored_model import StoredModel

PADDED = padded_batch("bert", lengths=(9, 5, 7, 3, 8, 9))
CHOICES = {name: rows.view(2, 3, 9) for name, rows in (PADDED | {"token_type_ids": PADDED["input_ids"] % 2}).items()}
TAGS = (PADDED["input_ids"] % 2).masked_fill(PADDED["attention_mask"] == 0, -100)


@pytest.mark.parametrize(
    ("name", "auto", "batch"),
    [
        ("BertForMultipleChoice", "AutoModelForMultipleChoice", CHOICES | {"labels": torch.tensor([2, 0])}),
        ("GPT2ForTokenClassification", "AutoModelForTokenClassification", PADDED | {"labels": TAGS}),
    ],
)
def test_a_head_has_the_stock_loss_and_travels_only_with_its_own_models(name, auto, batch, tmp_path):
    stock = stock_model(name)
    stored = StoredModel.of(stock)
    stored.build(stored.model_class()).save_pretrained(tmp_path / "own")
    close(getattr(hf, auto).from_pretrained(tmp_path / "own")(**batch).loss, stock(**batch).loss)

    small_model(stored.config.family).save_pretrained(tmp_path / "other")
    for folder, expected in (("own", True), ("other", False)):
        code = "".join(path.read_text("utf-8") for path in (tmp_path / folder).glob("*.py"))
        assert (f"class {stored.model_class().__name__}" in code) == expected
        assert (auto in json.loads((tmp_path / folder / "config.json").read_text())["auto_map"]) == expected
