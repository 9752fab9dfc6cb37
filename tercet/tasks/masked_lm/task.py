"""Reads paragraphs for BERT, and decides whether the corpus can give sentence pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MASKED_LM, PRETRAINING
from ...data.batching.masking import Masker
from ...data.corpus.interfaces import RecordPass, RecordView
from ...data.corpus.run_sources import RunSources, Split
from ...data.corpus.scan import CorpusScan, head_of_stream, scan_records
from ...data.readers.running_text import Paragraph, read_paragraphs
from ...data.sources.source import Source
from ...errors import TercetError
from ...options.fields import with_defaults
from ...options.groups import ModelOptions
from ...tokenization.tokenizer_classes import TercetWholeWordTokenizer
from ...tokenization.word_segmentation import WordFinder
from ..base import Processor, Task, read_each, with_options
from ..needs import EarlierModel, ModelNeeds
from . import PUBLISHED_MASKING_RATE, SPEC, MaskedLMOptions
from .processor import MaskedLMEvaluator, MaskedLMProcessor, read_terms
from .sentence_pairs import reason_for_no_pairs

_FAST_MASKING_RATE = 0.3  # twice the targets for a quarter more time
_DEFAULT_LENGTH = 128  # at which the published BERT took nine tenths of its steps


class MaskedLMTask(Task[Paragraph]):
    """Until the scan, `options.next_sentence` may be None, which means: yes, if the corpus gives pairs."""

    spec = SPEC
    record_type = Paragraph
    processor = MaskedLMProcessor
    evaluator = MaskedLMEvaluator

    @classmethod
    def from_data(cls, options: MaskedLMOptions, sources: RunSources, model: ModelOptions | TercetConfig) -> Self:
        recipe = model.recipe if isinstance(model, ModelOptions) else None
        rate = _FAST_MASKING_RATE if recipe == "fast" and not model.model_name_or_path else PUBLISHED_MASKING_RATE
        options = with_defaults(options, {"mlm_probability": rate})
        return cls(options if recipe == "paper" else with_defaults(options, {"next_sentence": False}))

    @property
    def _wants_pairs(self) -> bool:
        return self.options.next_sentence is not False

    def read(self, split: Split) -> RecordPass:
        """Read the sources in turn, and number the documents on from one file to the next."""
        document = -1

        def paragraphs(source: Source) -> Iterator[Paragraph]:
            nonlocal document
            for paragraph in read_paragraphs(source, document + 1):
                document = paragraph.document
                yield paragraph

        return read_each(split, paragraphs)

    def texts(self, record: Paragraph) -> Sequence[str]:
        return [record.text]

    def view(self, record: Paragraph) -> RecordView:
        return RecordView([record.text], str(record.document) if self._wants_pairs else record.text, record.text)

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        """Scan, and decide on next-sentence prediction. Lacking pairs is an error only if the user asked for them."""
        if not self._wants_pairs:
            return super().scan(sources, streaming)
        paragraphs = head_of_stream(self.read(sources.training).records, streaming)
        reason = reason_for_no_pairs(paragraphs, 2 if sources.validation else 4)
        if reason is None:
            scan = scan_records(self, sources, streaming, SPEC.validation_share, min_validation_groups=2)
            reason = reason_for_no_pairs(scan.validation, 2)
            if reason is None and len(scan.sample) == scan.examples:
                reason = reason_for_no_pairs(scan.sample, 2)
            if reason is None:
                return replace(scan, chosen_options={"next_sentence": True})
            reason = f"in one of its splits, {reason}"
        if self.options.next_sentence:
            raise TercetError(f"The corpus gives no sentence pairs for --next_sentence: {reason}.")
        sources.notices.say("Next-sentence prediction is off", f"the corpus gives no pairs, since {reason}")
        chosen = {"next_sentence": False}
        return replace(with_options(self, chosen).scan(sources, streaming), chosen_options=chosen)

    def describe(self, records: Sequence[Paragraph], earlier: EarlierModel | None = None) -> ModelNeeds:
        if self._wants_pairs:
            return ModelNeeds(PRETRAINING, _DEFAULT_LENGTH, architecture={"type_vocab_size": 2})
        return ModelNeeds(MASKED_LM, _DEFAULT_LENGTH)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Paragraph]:
        word_finder = None
        if self.options.whole_word_mask:
            tokenizer = TercetWholeWordTokenizer.from_tokenizer(tokenizer)
            if self.options.user_dictionary:
                tokenizer.add_words(read_terms(self.options.user_dictionary))
            word_finder = WordFinder(tokenizer, tokenizer.dictionary)
        masker = Masker(tokenizer, self.options.mlm_probability or PUBLISHED_MASKING_RATE)
        return MaskedLMProcessor(self.options, tokenizer, config, max_length, masker, word_finder)
