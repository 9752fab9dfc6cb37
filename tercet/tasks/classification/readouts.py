"""Reads from a classifier in torch what its `forward` does not return."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn
from transformers import PreTrainedModel


def label_layer(model: PreTrainedModel) -> nn.Linear:
    """Return the last layer of a classifier's head."""
    return model.classifier if hasattr(model, "classifier") else model.score


@contextmanager
def recorded_vectors(model: PreTrainedModel) -> Iterator[list[Tensor]]:
    """Give a list that gets the input of the head's last layer, (batch, width), each time that the model is called."""
    found: list[Tensor] = []
    with label_layer(model).register_forward_pre_hook(lambda _, inputs: found.append(inputs[0].detach().float().cpu())):
        yield found


def logits_and_vectors(model: PreTrainedModel, **batch: Tensor) -> tuple[Tensor, Tensor]:
    with recorded_vectors(model) as found:
        return model(**batch).logits, found[0]


def ngram_logits(model: PreTrainedModel, input_ids: Tensor, attention_mask: Tensor | None = None) -> tuple[Tensor]:
    return (model.ngrams(input_ids, attention_mask),)
