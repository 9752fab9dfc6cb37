"""BERT's pretraining: masked tokens or words and, optionally, the next sentence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...data.batching.masking import Masker, addressed_draws
from ...data.batching.ragged import Ragged, Table, encode_texts
from ...data.batching.sampler import to_tensors
from ...data.formats.running_text import Paragraph, read_paragraphs
from ...data.sources.source import Source
from ...errors import TercetError
from ...metrics.scores import masked_scores
from ...modeling.losses.loss_terms import IGNORE_INDEX, cross_entropy
from ...modeling.models.bert import TercetBertForMaskedLM, TercetBertForPreTraining
from ...tasks.masked_lm.sentence_pairs import Span, Spans, draw_pairs, sentences_of, why_no_pairs
from ...tasks.masked_lm.word_starts import given_word_starts, read_terms
from ...tokenization.tokenizer_classes import TercetWholeWordTokenizer
from ...tokenization.word_segmentation import WordFinder
from ..corpus.inputs import Split
from ..corpus.survey import STREAM_HEAD, Survey
from .task import Task, shortened


class MaskedModeling(Task[Paragraph]):
    record_type = Paragraph
    model_classes = {"bert": TercetBertForMaskedLM}
    most_epochs = 100.0
    validation_share = 0.02

    @classmethod
    def scores(cls, model: PreTrainedModel) -> bool:
        return isinstance(model, TercetBertForMaskedLM | TercetBertForPreTraining)

    def read(self, source: Source, targets: Source | None) -> Iterator[Paragraph]:
        return read_paragraphs(source)

    def records(self, split: Split) -> Iterator[Paragraph]:
        """Documents are numbered on through the files."""
        document = -1
        for source, _ in split:
            for paragraph in read_paragraphs(source, document + 1):
                document = paragraph.document
                yield paragraph

    def texts(self, record: Paragraph) -> Sequence[str]:
        return [record.text]

    def split_key(self, record: Paragraph, number: int) -> str:
        return str(record.document) if self.options.next_sentence else record.text

    def survey(self) -> Survey:
        """Settles next-sentence prediction: a corpus without pairs is an error only if the user asked for them."""
        options, inputs = self.options, self.inputs
        asked, counts = options.next_sentence, inputs.tally.to_dict()
        if asked or (asked is None and options.recipe == "paper"):
            with inputs.tally.paused():
                top = islice(self.records(inputs.training), STREAM_HEAD if options.streaming else None)
                reason = why_no_pairs(top, 2 if inputs.validation else 4)
            if reason is None:
                options.next_sentence, self.fewest_validation_groups = True, 2
                survey = super().survey()
                reason = why_no_pairs(survey.validation, 2)
                if reason is None and len(survey.sample) == survey.examples:
                    reason = why_no_pairs(survey.sample, 2)
                if reason is None:
                    return replace(survey, settled={"next_sentence": True})
                reason = f"in one of its splits, {reason}"
            if asked:
                raise TercetError(f"The corpus gives no sentence pairs for --next_sentence: {reason}.")
            inputs.notices.say("Next-sentence prediction is off", f"the corpus gives no pairs, since {reason}")
        options.next_sentence, self.fewest_validation_groups = False, 1
        inputs.tally.restore(counts)
        return replace(super().survey(), settled={"next_sentence": False})

    def model_class(self, family: str) -> type[PreTrainedModel]:
        masked = super().model_class(family)
        return TercetBertForPreTraining if self.options.next_sentence else masked

    def default_length(self, width: int) -> int:
        return 128  # at which BERT took nine tenths of its steps

    def architecture(self) -> dict[str, Any]:
        return {"type_vocab_size": 2} if self.options.next_sentence else {}

    def use_tokenizer(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.words = None
        if self.options.whole_word_mask:
            tokenizer = TercetWholeWordTokenizer.from_tokenizer(tokenizer)
            if self.options.user_dictionary:
                tokenizer.add_words(read_terms(self.options.user_dictionary))
            self.words = WordFinder(tokenizer, tokenizer.dictionary)
        self.tokenizer = tokenizer
        self.masker = Masker(tokenizer)

    def encode(self, records: Sequence[Paragraph], validation: bool = False) -> Table:
        """Words are found here, once. A paragraph that is too long is divided, so nothing is cut."""
        pairs = self.options.next_sentence
        units = sentences_of(records) if pairs else records
        texts = [unit.text for unit in units]
        ids = encode_texts(self.tokenizer, texts, add_special_tokens=False)
        corpus = Spans(
            ids.values, self._word_starts(texts, ids), self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        )
        size = (self.length - 3) // 2 if pairs else self.length - 2
        places = zip(units, ids.starts.tolist(), ids.ends.tolist(), strict=True)
        spans = [(unit.document, span) for unit, start, end in places for span in corpus.divide(start, end, size)]
        if not pairs:
            return corpus.frame([[span] for _, span in spans])
        lengths = [end - start for _, (start, end) in spans]
        columns = {"input_ids": corpus.ids, "word_starts": corpus.word_starts}
        table: Table = {name: Ragged.from_lengths(flat, lengths) for name, flat in columns.items() if flat is not None}
        return table | {"document": np.array([document for document, _ in spans], np.int64)}

    def arrange(self, stored: Table, epoch: int | None) -> Table:
        """Sentence pairs are drawn anew in each epoch."""
        if not self.options.next_sentence:
            return stored
        ids, words, numbers = stored["input_ids"], stored.get("word_starts"), stored["document"]
        assert isinstance(ids, Ragged) and isinstance(numbers, np.ndarray) and not isinstance(words, np.ndarray)
        tokenizer = self.tokenizer
        corpus = Spans(
            ids.values, None if words is None else words.values, tokenizer.cls_token_id, tokenizer.sep_token_id
        )
        by_document: dict[int, list[Span]] = defaultdict(list)
        for number, start, end in zip(numbers.tolist(), ids.starts.tolist(), ids.ends.tolist(), strict=True):
            by_document[number].append((start, end))
        documents = list(by_document.values())
        alone = sum(len(spans) == 1 for spans in documents)
        self.tally.skipped["documents of one sentence, which serve only as false continuations"] += alone
        if len(documents) < 2:
            self.tally.skipped["sentences of a shuffle buffer that holds one document (--shuffle_buffer)"] += len(ids)
            documents = []
        address = [0, 0] if epoch is None else [self.options.seed, epoch]
        return draw_pairs(corpus, documents, self.length, np.random.default_rng(address))

    def _word_starts(self, texts: Sequence[str], ids: Ragged) -> np.ndarray | None:
        if self.words is None:
            return None
        if self.options.presegmented:
            return Ragged.from_rows((given_word_starts(self.tokenizer, text) for text in texts), np.int8).values
        return Ragged.from_rows((self.words.starts(ids[row].tolist()) for row in range(len(ids))), np.int8).values

    def collate(self, table: Table, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        batch = super().collate(table, rows, seed, epoch)
        draws = addressed_draws(seed, epoch, rows, batch["input_ids"].shape[1])
        masked = self.masker(batch["input_ids"], draws, batch.get("attention_mask"), batch.pop("word_starts", None))
        batch["input_ids"], batch["labels"] = masked
        return batch

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Paragraph], table: Table, validation: dict[str, Any]
    ) -> dict[str, Any]:
        total, guesses, answers, relations = 0.0, [], [], []
        for _, batch in self.batches(model, table):
            labels, follows = batch.pop("labels"), batch.pop("next_sentence_label", None)
            out = model(**batch)
            logits, labels = out[0][labels != IGNORE_INDEX], labels[labels != IGNORE_INDEX]
            total += cross_entropy(logits, labels).total.item()
            guesses += logits.argmax(-1).tolist()
            answers += labels.tolist()
            if follows is not None:
                relations += (out.seq_relationship_logits.argmax(-1) == follows).tolist()
        next_sentence = {"next_sentence_accuracy": float(np.mean(relations))} if relations else {}
        return masked_scores(total / max(1, len(answers)), guesses, answers) | next_sentence

    def samples(self, model: PreTrainedModel, records: Sequence[Paragraph]) -> list[str]:
        """Each chosen token as [the model's guess|the truth]."""
        lines = []
        for number, record in enumerate(records[:2]):
            ids = encode_texts(self.tokenizer, [record.text], truncation=True, max_length=min(32, self.length))
            batch = self.collate({"input_ids": ids}, np.array([0]), seed=number, epoch=0)
            guesses = model(to_tensors(batch, model.device)["input_ids"])[0][0].argmax(-1).tolist()
            truth, guessed = (self.tokenizer.convert_ids_to_tokens(row) for row in (ids[0].tolist(), guesses))
            shown = zip(truth, guessed, batch["labels"][0], strict=True)
            tokens = [token if label == IGNORE_INDEX else f"[{guess}|{token}]" for token, guess, label in shown]
            lines.append(shortened(" ".join(tokens[1:-1]), 200))
        return lines
