"""Reads, tokenizes and scores running text for a GPT."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import CAUSAL_LM
from ...data.batching.ragged import Ragged, TokenTable, encode_texts
from ...data.corpus.interfaces import Encoded
from ...data.corpus.run_sources import RunSources
from ...data.readers.running_text import Passage, read_passages
from ...data.sources.source import DataCounts, Source
from ...metrics.text_metrics import likelihood_scores
from ...options.groups import ModelOptions
from ..base import Metrics, ModelNeeds, Processor, Task, one_line
from . import SPEC, CausalLMOptions
from .chat import ChatTask, NextTokenProcessor
from .generation import continue_text
from .reader import holds_dialogues


class TextTask(Task[Passage]):
    spec = SPEC
    record_type = Passage

    @classmethod
    def from_data(cls, options: CausalLMOptions, sources: RunSources, model_options: ModelOptions) -> Task[Any]:
        is_chat = options.dialogues
        if is_chat is None and sources.first:
            is_chat = holds_dialogues(sources.first[0])
        return ChatTask(options) if is_chat else cls(options)

    def read(self, source: Source, targets: Source | None) -> Iterator[Passage]:
        return read_passages(source)

    def texts(self, record: Passage) -> Sequence[str]:
        return [record.text]

    def split_key(self, record: Passage, index: int) -> str:
        """Keep equal documents together. Passages are cut at arbitrary places, so equal ones mean nothing."""
        return record.text if record.ends_document else str(index)

    def describe(self, records: Sequence[Passage]) -> ModelNeeds:
        return ModelNeeds(CAUSAL_LM, default_length=None)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Passage]:
        return TextProcessor(self.options, tokenizer, config, max_length)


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

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Passage], table: TokenTable, loss: float
    ) -> Metrics:
        targets = table["shift_labels"]
        assert isinstance(targets, Ragged)
        size_in_bytes = sum(len(record.text.encode()) for record in records)
        return likelihood_scores(loss, int(targets.lengths.sum()), size_in_bytes)

    def samples(self, model: PreTrainedModel, records: Sequence[Passage]) -> list[str]:
        prompt = records[0].text.lstrip()[:20].rstrip()
        sampling = {"do_sample": True, "top_k": 20, "remove_invalid_values": True}  # a diverged model gives NaN
        return [one_line(prompt + continue_text(model, self.tokenizer, prompt, 48, **sampling), 160)]
