"""Reads, tokenizes and scores running text for a GPT."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ...configuration.base_config import TercetConfig
from ...configuration.heads import CAUSAL_LM
from ...data.batching.ragged import Ragged, TokenTable, encode_texts, token_lengths
from ...data.corpus.interfaces import Encoded, RecordPass, RecordView
from ...data.corpus.run_sources import RunSources, Split
from ...data.readers.running_text import Passage, read_passages
from ...data.sources.source import DataCounts
from ...metrics.text_metrics import likelihood_scores
from ...options.groups import ModelOptions
from ..base import Evaluator, Sample, Task, one_line, read_each
from ..needs import EarlierModel, Metrics, ModelNeeds, Validation
from . import SPEC, CausalLMOptions
from .chat import ChatTask, NextTokenProcessor
from .generation import continue_text
from .reader import holds_dialogues


class TextProcessor(NextTokenProcessor[Passage]):
    def encode(self, records: Sequence[Passage], validation: bool = False) -> Encoded:
        passages = encode_texts(self.tokenizer, [record.text for record in records], add_special_tokens=False)
        ends_document = np.array([record.ends_document for record in records])
        values = np.insert(passages.values, passages.ends[ends_document], self.tokenizer.eos_token_id)
        return Encoded({"input_ids": Ragged.from_lengths(values, passages.lengths + ends_document)}, DataCounts())

    def epoch_view(self, stored: TokenTable, seed: int, epoch: int | None) -> Encoded:
        """Cut the whole text into consecutive windows, so each token is predicted once. The cuts move each epoch."""
        assert isinstance(stored["input_ids"], Ragged)
        tokens = stored["input_ids"].values
        if epoch is None:
            tokens = np.insert(tokens, 0, self.tokenizer.eos_token_id)  # so that the first token is scored too
            shift = 0
        else:
            shift = int(np.random.default_rng([seed, epoch]).integers(self.max_length))
        cuts = np.unique(np.concatenate([[0, len(tokens) - 1], np.arange(shift, len(tokens) - 1, self.max_length)]))
        inputs = Ragged(tokens, cuts[:-1], cuts[1:])
        targets = Ragged(tokens, cuts[:-1] + 1, cuts[1:] + 1)
        return Encoded({"input_ids": inputs, "shift_labels": targets}, DataCounts())


class TextEvaluator(Evaluator[TextProcessor]):
    """The outputs are the mean loss and the number of tokens."""

    def validate(self, model: PreTrainedModel, records: Sequence[Passage], table: TokenTable) -> Validation:
        metrics = super().validate(model, records, table).metrics
        return Validation(metrics, (metrics["loss"], int(token_lengths(table).sum())))

    def score(self, records: Sequence[Passage], outputs: tuple[float, int]) -> Metrics:
        return likelihood_scores(*outputs, size=sum(len(record.text.encode()) for record in records))

    def samples(self, model: PreTrainedModel, records: Sequence[Passage], traced: bool = False) -> list[Sample]:
        prompt = records[0].text.lstrip()[:20].rstrip()
        sampling = {"do_sample": True, "top_k": 20, "remove_invalid_values": True}  # a diverged model gives NaN
        text = prompt + continue_text(model, self.processor.tokenizer, prompt, 48, **sampling)
        return [Sample.of_line(one_line(text, 160))]


class TextTask(Task[Passage]):
    spec = SPEC
    record_type = Passage
    processor = TextProcessor
    evaluator = TextEvaluator

    @classmethod
    def from_data(cls, options: CausalLMOptions, sources: RunSources, model: ModelOptions | TercetConfig) -> Task[Any]:
        is_chat = options.dialogues
        if is_chat is None and sources.first:
            is_chat = holds_dialogues(sources.first[0])
        return ChatTask(options) if is_chat else cls(options)

    def read(self, split: Split) -> RecordPass:
        return read_each(split, read_passages)

    def texts(self, record: Passage) -> Sequence[str]:
        return [record.text]

    def view(self, record: Passage) -> RecordView:
        """Keep equal documents together. Passages are cut at arbitrary places, so equal ones mean nothing."""
        return RecordView([record.text], record.text if record.ends_document else None, record.text)

    def describe(self, records: Sequence[Passage], earlier: EarlierModel | None = None) -> ModelNeeds:
        return ModelNeeds(CAUSAL_LM, default_length=None)
