"""BERT's pretraining: masked tokens or words and, optionally, the next sentence."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...data.batching import to_tensors
from ...data.ids import Ragged, Table, encode_texts
from ...data.masking import Masker, addressed_draws
from ...data.sentence_pairs import Span, Spans, draw_pairs, sentences_of, why_no_pairs
from ...data.splitting import hold_out
from ...data.texts import Paragraph, read_paragraphs
from ...data.word_starts import given_word_starts, read_terms
from ...errors import TercetError
from ...evaluation.scores import masked_scores
from ...modeling.bert import TercetBertForMaskedLM, TercetBertForPreTraining
from ...modeling.losses import IGNORE, cross_entropy
from ...notices import notify
from ...tokenization.tokenizer_classes import TercetWholeWordTokenizer
from ...tokenization.words import WordFinder
from .task import Corpus, Task, shortened


class MaskedModeling(Task[Paragraph]):
    model_classes = {"bert": TercetBertForMaskedLM}
    most_epochs = 100.0
    validation_share = 0.02

    @classmethod
    def scores(cls, model: PreTrainedModel) -> bool:
        return isinstance(model, TercetBertForMaskedLM | TercetBertForPreTraining)

    def read(self, path: str, target_path: str | None) -> list[Paragraph]:
        return read_paragraphs(path, self.columns, self.tally)

    def texts(self, record: Paragraph) -> Sequence[str]:
        return [record.text]

    def read_splits(self) -> tuple[list[Paragraph], list[Paragraph]]:
        """Settles next-sentence prediction: a corpus without pairs is an error only if the user asked for them."""
        options = self.options
        records = self.read_some(options.train_file, None)
        held_out = self.read_some(options.validation_file, None) if options.validation_file else None
        if options.next_sentence or (options.next_sentence is None and options.recipe == "paper"):
            reason = why_no_pairs(records, 2 if held_out else 4)
            if reason is None:
                splits = (records, held_out) if held_out else self._split_documents(records)
                reason = why_no_pairs(splits[0], 2) or why_no_pairs(splits[1], 2)
                if reason is None:
                    options.next_sentence = True
                    return splits
                reason = f"in one of its splits, {reason}"
            if options.next_sentence:
                raise TercetError(f"The corpus gives no sentence pairs for --next_sentence: {reason}.")
            notify(f"Next-sentence prediction is off, because the corpus gives no pairs: {reason}.")
        options.next_sentence = False
        return (records, held_out) if held_out else self.split(records)

    def _split_documents(self, records: list[Paragraph]) -> tuple[list[Paragraph], list[Paragraph]]:
        return hold_out(records, [record.document for record in records], self.validation_share, fewest_groups=2)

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

    def encode(self, records: Sequence[Paragraph], validation: bool = False) -> Corpus:
        """Words are found here, once. A paragraph that is too long is divided, so nothing is cut."""
        pairs = self.options.next_sentence
        units = sentences_of(records) if pairs else records
        texts = [unit.text for unit in units]
        ids = encode_texts(self.tokenizer, texts, add_special_tokens=False)
        corpus = Spans(
            ids.values, self._word_starts(texts, ids), self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        )
        size = (self.length - 3) // 2 if pairs else self.length - 2
        by_document: dict[int, list[Span]] = defaultdict(list)
        for unit, start, end in zip(units, ids.starts.tolist(), ids.ends.tolist(), strict=True):
            by_document[unit.document] += corpus.divide(start, end, size)
        documents = [spans for spans in by_document.values() if spans]
        if not pairs:
            table = corpus.frame([[span] for spans in documents for span in spans])
            return lambda epoch: table

        alone = sum(len(spans) == 1 for spans in documents)
        self.tally.skipped["documents of one sentence, which serve only as false continuations"] += alone
        seed = 0 if validation else self.options.seed
        return lru_cache(1)(
            lambda epoch: draw_pairs(corpus, documents, self.length, np.random.default_rng([seed, epoch]))
        )

    def _word_starts(self, texts: Sequence[str], ids: Ragged) -> np.ndarray | None:
        if self.words is None:
            return None
        if self.options.presegmented:
            return Ragged.from_rows((given_word_starts(self.tokenizer, text) for text in texts), np.bool_).values
        return Ragged.from_rows((self.words.starts(ids[row].tolist()) for row in range(len(ids))), np.bool_).values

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
            logits, labels = out[0][labels != IGNORE], labels[labels != IGNORE]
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
            tokens = [token if label == IGNORE else f"[{guess}|{token}]" for token, guess, label in shown]
            lines.append(shortened(" ".join(tokens[1:-1]), 200))
        return lines
