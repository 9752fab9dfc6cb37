"""Reads new data, and gives one result for each input, by whatever head the model has."""

from collections.abc import Iterator
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.sources.source import Source
from ..errors import TercetError
from ..modeling.models.bert_heads import TercetBertForQuestionAnswering, TercetBertForTokenClassification
from ..pipelines.question_answering import QuestionAnsweringPipeline
from ..tasks.classification.prediction import classify
from ..tasks.forecasting.prediction import forecast
from ..tasks.question_answering.reader import question_rows
from ..tasks.tagging.prediction import find_entities
from ..tasks.text_inputs import read_text_inputs
from ..utils.iteration import chunks

_CHUNK = 512


def predict(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source: Source, batch_size: int
) -> Iterator[dict[str, Any]]:
    if model.config.family == "forecast":
        yield from forecast(model, source)
        return
    if isinstance(model, TercetBertForQuestionAnswering):
        questions = ({name: row.text(name) for name in ("question", "context")} for row in question_rows(source))
        reader = QuestionAnsweringPipeline(model=model, tokenizer=tokenizer, device=model.device)
        yield from reader(questions, batch_size=batch_size)
        return
    tags = isinstance(model, TercetBertForTokenClassification)
    if not tags and not type(model).__name__.endswith("ForSequenceClassification"):
        raise TercetError(f"A {type(model).__name__} has no labels to predict. Use translate, generate or fill-mask.")
    for chunk in chunks(read_text_inputs(source, pairs=getattr(model.config, "text_pairs", False)), _CHUNK):
        if tags:
            found = find_entities(model, tokenizer, [texts[0] for texts in chunk], batch_size)
            yield from ({"entities": entities} for entities in found)
        else:
            yield from classify(model, tokenizer, chunk, source.counts, batch_size)
