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
    """Calls `preprocess`, `_forward` and `postprocess` with a list of inputs, not with one input."""

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False
    default_batch_size = 32

    def run_all(self, inputs: Iterable[Any], batch_size: int | None = None, **options: Any) -> Any:
        """Run the pipeline on all inputs. Returns a list for a list or a dataset, and a generator for a generator."""
        preprocess_options, forward_options, postprocess_options = self._sanitize_parameters(**options)
        batch_size = (self._batch_size or self.default_batch_size) if batch_size is None else batch_size

        def results() -> Iterator[Any]:
            remaining = iter(inputs)
            while chunk := list(islice(remaining, _CHUNK_SIZE)):
                with torch.no_grad():
                    features = self.preprocess(chunk, **self._preprocess_params | preprocess_options)
                    outputs = self._forward(features, batch_size, **self._forward_params | forward_options)
                yield from self.postprocess(outputs, **self._postprocess_params | postprocess_options)

        return list(results()) if isinstance(inputs, Sized) else results()

    def batches(
        self, features: Sequence[dict[str, list[int]]], batch_size: int
    ) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        return batches_by_length(features, batch_size, self.tokenizer.pad_token_id or 0, self.model.device)
