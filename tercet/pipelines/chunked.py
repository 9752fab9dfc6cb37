"""Defines a pipeline that reads its inputs in chunks, so that it can batch by length and still keep the order."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from transformers import Pipeline

from ..errors import TercetError

_CHUNK_SIZE = 2048


def batches_by_length(
    features: Sequence[dict[str, list[int]]], batch_size: int, pad_id: int, device: torch.device
) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
    """Yield batches of similar length, padded on the right, each with the indices of its rows in `features`."""
    if batch_size < 1:
        raise TercetError(f"batch_size must be at least 1, not {batch_size}.")
    order = sorted(range(len(features)), key=lambda row: len(features[row]["input_ids"]))
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        chosen = [{**features[row], "attention_mask": [1] * len(features[row]["input_ids"])} for row in rows]
        width = len(chosen[-1]["input_ids"])
        batch = {}
        for name in chosen[0]:
            padding = [pad_id if name == "input_ids" else 0] * width
            batch[name] = torch.tensor([(feature[name] + padding)[:width] for feature in chosen], device=device)
        yield rows, batch


class ChunkedPipeline(Pipeline):
    """Leaves all work to `_forward`, which takes a list of inputs and the options, and returns their results."""

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False
    default_batch_size = 32

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, options, {}

    def run_all(self, inputs: Iterable[Any], batch_size: int | None = None, **options: Any) -> Any:
        """Run the pipeline on all inputs. Returns a list for a list or a dataset, and a generator for a generator."""
        batch_size = (self._batch_size or self.default_batch_size) if batch_size is None else batch_size
        remaining = iter(inputs)
        chunks = iter(lambda: list(islice(remaining, _CHUNK_SIZE)), [])
        options = self._forward_params | options
        results = (result for chunk in chunks for result in self._forward(chunk, batch_size, **options))
        return list(results) if isinstance(inputs, Sized) else results

    def preprocess(self, inputs: Any) -> Any:
        return inputs

    postprocess = preprocess  # transformers requires both methods
