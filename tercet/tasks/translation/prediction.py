"""Translates many texts, in their order and with a progress bar."""

from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

from ...pipelines.text_to_text import TextToTextPipeline
from ...utils.iteration import chunks

SORTED_TEXTS = 2048  # so many texts are sorted by length, so that a batch needs little padding
BATCHES_PER_STEP = 4  # of the progress bar


def translate_texts(
    pipeline: TextToTextPipeline, texts: Iterable[str], progress: tqdm, texts_per_step: int, **options: Any
) -> Iterator[str]:
    """Yield the output for each text. The bar moves after every `texts_per_step` texts."""
    for chunk in chunks(texts, SORTED_TEXTS):
        by_length = sorted(range(len(chunk)), key=lambda row: len(pipeline.encode(chunk[row].strip())))
        outputs: dict[int, str] = {}
        for rows in chunks(by_length, texts_per_step):
            results = pipeline([chunk[row] for row in rows], **options)
            outputs.update((row, result[pipeline.result_key]) for row, result in zip(rows, results, strict=True))
            progress.update(len(rows))
        yield from (outputs[row] for row in range(len(chunk)))
