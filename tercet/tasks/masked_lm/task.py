"""Tokenizes and masks paragraphs for BERT, scores the guesses, and decides on next-sentence prediction."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MASKED_LM, PRETRAINING
from ...configuration.stock_names import IGNORE_INDEX
from ...data.batching.masking import Masker, masking_draws
from ...data.batching.ragged import Ragged, TokenTable, encode_texts
from ...data.corpus.interfaces import Encoded, RecordPass, RecordView
from ...data.corpus.run_sources import RunSources, Split
from ...data.corpus.scan import CorpusScan, head_of_stream, scan_records
from ...data.readers.running_text import Paragraph, read_paragraphs
from ...data.sources.lines import read_lines
from ...data.sources.source import DataCounts, Source
from ...errors import TercetError
from ...metrics.text_metrics import likelihood_scores
from ...modeling.losses.loss_terms import cross_entropy
from ...options.fields import with_defaults
from ...options.groups import ModelOptions
from ...tokenization.boundaries import has_han
from ...tokenization.templates import AS_TEXT, Template
from ...tokenization.tokenizer_classes import TercetWholeWordTokenizer
from ...tokenization.word_segmentation import WordFinder
from ...utils.hardware import to_tensors
from ..base import Evaluator, Processor, Sample, Task, one_line, read_each, with_options
from ..batches import validation_batches
from ..needs import EarlierModel, Metrics, ModelNeeds, Validation
from . import PUBLISHED_MASKING_RATE, SPEC, MaskedLMOptions
from .sentence_pairs import Span, Spans, draw_pairs, reason_for_no_pairs, sentences_of

_JIEBA_COLUMNS = re.compile(r"\s+\d+(\s+[a-z]+)?$")  # a frequency and a part of speech may follow a term
_FAST_MASKING_RATE = 0.3  # twice the targets for a quarter more time
_DEFAULT_LENGTH = 128  # at which the published BERT took nine tenths of its steps


def read_terms(path: str) -> list[str]:
    """Read a dictionary with one term on each line. jieba's dictionary format is accepted too."""
    lines = (line.strip() for _, line in read_lines(Source(path)))
    return [_JIEBA_COLUMNS.sub("", line) if has_han(line) else line for line in lines if line]


def given_word_starts(tokenizer: PreTrainedTokenizerBase, text: str) -> list[bool]:
    """Mark the tokens that start a word: after a space and, outside Chinese, wherever WordPiece starts a word."""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, **AS_TEXT)
    starts = []
    for token, (start, _) in zip(encoded.tokens(), encoded["offset_mapping"], strict=True):
        around_start = text[start - 1 : start + 1]
        inside_chinese_word = start > 0 and has_han(around_start) and around_start.isalnum()
        starts.append(not (token.startswith("##") or inside_chinese_word))
    return starts


@dataclass(frozen=True)
class MaskedLMProcessor(Processor[Paragraph]):
    masker: Masker
    word_finder: WordFinder | None  # for whole-word masking
    masks_every_row: bool = False  # whether a row has a masked word, however short it is

    def encode(self, records: Sequence[Paragraph], validation: bool = False) -> Encoded:
        """Tokenize, and find the words. A paragraph that is too long is divided, so nothing is cut.

        With next-sentence prediction, the table holds bare sentences, from which `epoch_view` draws the pairs.
        """
        pairs = self.options.next_sentence
        units = sentences_of(records) if pairs else records
        texts = [unit.text for unit in units]
        ids = encode_texts(self.tokenizer, texts, add_special_tokens=False)
        corpus = self._spans(ids.values, self._word_starts(texts, ids))
        room = self.max_length - corpus.template.special_count
        size = room // 2 if pairs else room
        if self.options.line_by_line is False and not pairs:
            return Encoded(corpus.frame([[span] for span in corpus.divide(0, len(corpus.ids), size)]), DataCounts())
        bounds = zip(units, ids.starts.tolist(), ids.ends.tolist(), strict=True)
        spans = [(unit.document, span) for unit, start, end in bounds for span in corpus.divide(start, end, size)]
        if not pairs:
            return Encoded(corpus.frame([[span] for _, span in spans]), DataCounts())
        lengths = [end - start for _, (start, end) in spans]
        columns = {"input_ids": corpus.ids, "word_starts": corpus.word_starts}
        table: TokenTable = {
            name: Ragged.from_lengths(flat, lengths) for name, flat in columns.items() if flat is not None
        }
        table["document"] = np.array([document for document, _ in spans], np.int64)
        return Encoded(table, DataCounts())

    def epoch_view(self, stored: TokenTable, seed: int, epoch: int | None) -> Encoded:
        """Draw new sentence pairs for each epoch."""
        counts = DataCounts()
        if not self.options.next_sentence:
            return Encoded(stored, counts)
        ids, words, numbers = stored["input_ids"], stored.get("word_starts"), stored["document"]
        assert isinstance(ids, Ragged) and isinstance(numbers, np.ndarray) and not isinstance(words, np.ndarray)
        by_document: dict[int, list[Span]] = defaultdict(list)
        for number, start, end in zip(numbers.tolist(), ids.starts.tolist(), ids.ends.tolist(), strict=True):
            by_document[number].append((start, end))
        documents = list(by_document.values())
        single_sentences = sum(len(spans) == 1 for spans in documents)
        counts.skipped["documents of one sentence, which serve only as false continuations"] = single_sentences
        if len(documents) < 2:
            counts.skipped["sentences of a shuffle buffer that holds one document (--shuffle_buffer)"] = len(ids)
            documents = []
        corpus = self._spans(ids.values, None if words is None else words.values)
        generator = np.random.default_rng([seed, epoch or 0])
        return Encoded(draw_pairs(corpus, documents, self.max_length, generator), counts)

    def _spans(self, ids: np.ndarray, word_starts: np.ndarray | None) -> Spans:
        return Spans(ids, word_starts, Template.of(self.tokenizer, texts=2 if self.options.next_sentence else 1))

    def _word_starts(self, texts: Sequence[str], ids: Ragged) -> np.ndarray | None:
        """Return for each token whether it starts a word, or None if single tokens are masked."""
        if self.word_finder is None:
            return None
        if self.options.presegmented:
            return Ragged.from_rows((given_word_starts(self.tokenizer, text) for text in texts), np.int8).values
        return Ragged.from_rows((self.word_finder.starts(ids[row].tolist()) for row in range(len(ids))), np.int8).values

    def collate(self, table: TokenTable, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        batch = super().collate(table, rows, seed, epoch)
        draws = masking_draws(seed, epoch, rows, batch["input_ids"].shape[1])
        if self.masks_every_row:
            draws[-1] = 0  # without an offset, the word that is ranked first is always chosen
        masked = self.masker(batch["input_ids"], draws, batch.get("attention_mask"), batch.pop("word_starts", None))
        batch["input_ids"], batch["labels"] = masked
        return batch


class MaskedLMEvaluator(Evaluator[MaskedLMProcessor]):
    """The outputs are the summed loss of the masked tokens, and whether each token and each pair was guessed right."""

    final_passes = 1

    def __init__(self, processor: MaskedLMProcessor) -> None:
        """Mask at the published rate, so that the losses of all runs can be compared."""
        super().__init__(replace(processor, masker=Masker(processor.tokenizer, PUBLISHED_MASKING_RATE)))

    def _processor_for(self, table: TokenTable) -> MaskedLMProcessor:
        """Return a processor that masks something in the table. In a few short texts, chance may choose no token."""
        for processor in (self.processor, replace(self.processor, masks_every_row=True)):
            rows = range(len(table["input_ids"]))
            batches = (processor.collate(table, np.array([row]), seed=0, epoch=0) for row in rows)
            if any((batch["labels"] != IGNORE_INDEX).any() for batch in batches):
                return processor
        raise TercetError("The validation data has no token that the tokenizer knows, so nothing can be masked.")

    def validate(self, model: PreTrainedModel, records: Sequence[Paragraph], table: TokenTable) -> Validation:
        return Evaluator(self._processor_for(table)).validate(model, records, table)

    def outputs(self, model: PreTrainedModel, records: Sequence[Paragraph], table: TokenTable) -> Any:
        total_loss = 0.0
        tokens_right, pairs_right = [], []
        for _, batch in validation_batches(self._processor_for(table), model, table):
            labels = batch.pop("labels")
            pair_labels = batch.pop("next_sentence_label", None)
            output = model(**batch)
            chosen = labels != IGNORE_INDEX
            logits = output[0][chosen]
            total_loss += cross_entropy(logits, labels[chosen]).total.item()
            tokens_right += (logits.argmax(-1) == labels[chosen]).tolist()
            if pair_labels is not None:
                pairs_right += (output.seq_relationship_logits.argmax(-1) == pair_labels).tolist()
        return total_loss, tokens_right, pairs_right

    def score(self, records: Sequence[Paragraph], outputs: Any) -> Metrics:
        total_loss, tokens_right, pairs_right = outputs
        metrics = {}
        if tokens_right:
            loss = total_loss / len(tokens_right)
            metrics = {"masked_loss": loss, **likelihood_scores(loss), "accuracy": float(np.mean(tokens_right))}
        if pairs_right:
            metrics["next_sentence_accuracy"] = float(np.mean(pairs_right))
        return metrics

    def samples(self, model: PreTrainedModel, records: Sequence[Paragraph], traced: bool = False) -> list[Sample]:
        """Show each masked token as [the model's guess|the truth]."""
        processor, tokenizer = self.processor, self.processor.tokenizer
        samples = []
        for number, record in enumerate(records[:2]):
            ids = encode_texts(tokenizer, [record.text], truncation=True, max_length=min(32, processor.max_length))
            batch = processor.collate({"input_ids": ids}, np.array([0]), seed=number, epoch=0)
            guesses = model(to_tensors(batch, model.device)["input_ids"])[0][0].argmax(-1).tolist()
            truth, guessed = (tokenizer.convert_ids_to_tokens(row) for row in (ids[0].tolist(), guesses))
            shown = zip(truth, guessed, batch["labels"][0], strict=True)
            tokens = [token if label == IGNORE_INDEX else f"[{guess}|{token}]" for token, guess, label in shown]
            samples.append(Sample.of_line(one_line(" ".join(tokens[1:-1]), 200)))
        return samples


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
        may_pair = recipe == "paper" and options.line_by_line is None
        return cls(options if may_pair else with_defaults(options, {"next_sentence": False}))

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
