"""Fits a classifier's n-gram part to the training rows, and gives its margins for rows that it has not seen."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ...configuration.heads import REGRESSION
from ...data.corpus.corpus import Corpus
from ...modeling.backbone.ngram_part import NO_KEY, NgramPart
from ...pipelines.chunked import batches_by_length
from .encoding import encode_for_classifier
from .evaluator import FOLDS, fold_splits, sparse_targets, within_characters
from .linear_models import code_points, count_ngrams, fit_each_label, inverse_frequencies, rows_with_each, scaled
from .processor import ClassificationProcessor
from .reader import Labelled

_ORDER_WEIGHTS = np.array([0.0, 1.0, 0.7, 0.5])  # by the number of tokens of an n-gram
_SPELLING_WEIGHT = 0.5  # of the character n-grams within a token
_FIRST_IDEOGRAPH = 0x2E80  # from here on, a single character has a meaning
_MAX_LABELS_WITH_RATIOS = 10  # with more, naive-Bayes ratios gain nothing
_MAX_WEIGHTS = 16_000_000
_MIN_WIDTH = 64  # of the table's rows, if there are as many labels
_FEW_VALIDATION_ROWS = 200  # too few to calibrate the part, so the training rows are cross-validated too
_MAX_CROSS_VALIDATED = 2000
_FIRST_ROWS = 500  # under a time limit, at least this many rows are fitted first, to see how fast that goes
_GROWTH = 8


class EarlierPart(NamedTuple):
    """The n-gram part of the classifier that a run continues. The run's labels start with that classifier's."""

    weights: Mapping[str, Tensor]
    examples: int  # that it has learnt from
    may_know_rows: bool  # whether those may include the run's own rows

    def build(self) -> NgramPart:
        part = NgramPart(list(self.weights["weight"].shape), len(self.weights["bias"])).eval()
        part.load_state_dict(self.weights)
        return part

    def is_repeated_by(self, part: NgramPart) -> bool:
        """Return whether a new part has learnt nothing else, because it was fitted to the same rows and labels."""
        table = self.weights["weight"]
        return part.weight.shape == table.shape and part.weight.allclose(table, atol=1e-4)


@dataclass(frozen=True)
class FittedNgrams:
    part: NgramPart  # to deliver. It has also learnt the rows that the run held out.
    margins: Mapping[
        Labelled, np.ndarray
    ]  # of the validation rows and perhaps others, from parts that did not see them
    examples: int
    start: Mapping[Labelled, np.ndarray] | None  # the earlier part's validation logits, if it has not seen those rows


def fit_ngrams(
    processor: ClassificationProcessor, corpus: Corpus, earlier: EarlierPart | None, seconds: float
) -> FittedNgrams:
    """Fit the part to all training rows, or to as many as `seconds` allow."""
    scan = corpus.scan
    deadline = time.monotonic() + seconds
    given = getattr(corpus, "records", None)  # the rows with a teacher's labels, or the first --max_train_samples
    records = within_characters(scan.sample if given is None or scan.is_cross_validated else given)
    fitter = _Fitter(processor)
    unseen_by = None if earlier is None or earlier.may_know_rows else earlier
    start = None
    if earlier and not (earlier.may_know_rows and (scan.held_out_keys or scan.is_cross_validated)):
        start = fitter.margins(earlier.build(), scan.validation)
    if scan.is_cross_validated:
        margins = fitter.cross_validate(scan.validation, unseen_by)
        return FittedNgrams(fitter.fit(records, earlier), margins, len(records), start)

    strides = [_GROWTH**power for power in (2, 1) if seconds < np.inf and len(records) >= _FIRST_ROWS * _GROWTH**power]
    for stride in (*strides, 1):
        began = time.monotonic()
        part = fitter.fit(records[::stride], unseen_by)
        fits_left = (deadline - time.monotonic()) / max(1e-6, time.monotonic() - began)
        if fits_left < _GROWTH / 2:
            break
    records = records[::stride]
    margins = fitter.margins(part, scan.validation)
    is_small = len(scan.validation) < _FEW_VALIDATION_ROWS and len(records) <= _MAX_CROSS_VALIDATED
    if is_small and given is None and fits_left > FOLDS + 1:
        margins |= fitter.cross_validate(records, unseen_by)
    refits = bool(scan.held_out_keys) and stride == 1 and fits_left > 1 and given is not scan.sample
    if refits:  # the held-out rows get their labels in the form that a teacher's have
        own = zip(scan.validation, processor.target_vectors(scan.validation), strict=True)
        records = [*records, *(record if given is None else record._replace(label=target) for record, target in own)]
    if refits or earlier is not unseen_by:
        part = fitter.fit(records, earlier)
    return FittedNgrams(part, margins, len(records), start)


class _Fitter:
    def __init__(self, processor: ClassificationProcessor) -> None:
        self.processor = processor
        self.spellings = _spellings(processor.tokenizer)
        self.windows: dict[tuple[str, ...], list[np.ndarray]] = {}  # the token ids of each input

    def cross_validate(self, records: Sequence[Labelled], earlier: EarlierPart | None) -> dict[Labelled, np.ndarray]:
        margins: dict[Labelled, np.ndarray] = {}
        for seen, unseen in fold_splits(records):
            part = self.fit(within_characters([records[row] for row in seen]), earlier)
            margins |= self.margins(part, [records[row] for row in unseen])
        return margins

    def margins(self, part: NgramPart, records: Sequence[Labelled]) -> dict[Labelled, np.ndarray]:
        by_record = self._tokenize(records)
        windows = [{"input_ids": ids.tolist()} for own in by_record for ids in own]
        margins = torch.empty(len(windows), len(part.bias))
        for rows, batch in batches_by_length(windows, 64, 0, torch.device("cpu")):
            margins[list(rows)] = part(batch["input_ids"], batch.get("attention_mask"))
        means = (own.mean(0).numpy() for own in margins.split(list(map(len, by_record))))
        return dict(zip(records, means, strict=True))

    def _tokenize(self, records: Sequence[Labelled]) -> list[list[np.ndarray]]:
        processor = self.processor
        if new := list({tuple(record.texts) for record in records} - self.windows.keys()):
            features, _ = encode_for_classifier(
                processor.tokenizer, processor.config, new, processor.options.long_texts
            )
            for texts, own in zip(new, features, strict=True):
                self.windows[texts] = [np.array(window["input_ids"], np.int32) for window in own]
        return [self.windows[tuple(record.texts)] for record in records]

    def fit(self, records: Sequence[Labelled], earlier: EarlierPart | None) -> NgramPart:
        """Fit a part whose logits are the margins of SVMs, or the values of a ridge regression."""
        labels, problem_type = self.processor.config.num_labels, self.processor.problem_type
        by_record = self._tokenize(records)
        sequences = [ids for own in by_record for ids in own]
        targets = sparse_targets(self.processor, records)[np.repeat(range(len(records)), list(map(len, by_record)))]
        rows_of_label = (targets != 0).sum(0) if problem_type != REGRESSION else np.array([len(records)])
        if earlier and not rows_of_label.all():
            # Empty rows without a label stand for the earlier texts, to which the new weights should give no label.
            sequences += [np.zeros(0, np.int32)] * len(sequences)
            targets = sparse.vstack([targets, sparse.csr_array(targets.shape)], "csr")
        keys, basis, features = self._features(sequences, _MAX_WEIGHTS // min(labels, _MIN_WIDTH))
        fitted: Iterator[tuple[np.ndarray, float]]
        fitted = ((basis @ weights, bias) for weights, bias in _averaged_models(features, targets, problem_type))
        if earlier:
            keys, fitted = _joined(keys, fitted, rows_of_label, earlier)
        return _as_part(keys, fitted, labels)

    def _features(
        self, sequences: Sequence[np.ndarray], max_rows: int
    ) -> tuple[np.ndarray, sparse.csr_array, sparse.csr_array]:
        """Return the keys of the table's rows, the features of each of those rows, and the features of each sequence.

        A token's features include its character n-grams. So a token that the data lacks gets weights from its spelling.
        """
        counts = count_ngrams(sequences)
        rows = rows_with_each(counts.matrix)
        kept = np.flatnonzero((counts.orders < 3) | (rows > 1))  # most trigrams occur once, and teach nothing
        kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[:max_rows]])
        tokens = counts.keys[kept][counts.keys[kept] <= self.spellings.shape[0]] - 1
        spellings = self.spellings[:, np.flatnonzero(rows_with_each(self.spellings[tokens]))].tocoo()
        keys = np.unique(np.concatenate([[NO_KEY], counts.keys[kept], spellings.row + 1]))
        places = keys.searchsorted(counts.keys[kept])
        own = sparse.csr_array(
            (_ORDER_WEIGHTS[counts.orders[kept]], (places, range(len(kept)))), (len(keys), len(kept))
        )
        spelt = _SPELLING_WEIGHT * spellings.data, (keys.searchsorted(spellings.row + 1), spellings.col)
        basis = sparse.hstack([own, sparse.csr_array(spelt, (len(keys), spellings.shape[1]))], "csr")
        roots = np.diff(counts.matrix.indptr).clip(min=1) ** 0.5
        return (
            keys,
            basis,
            sparse.diags_array(1 / roots, format="csr") @ (counts.matrix[:, kept].sign() @ basis[places]),
        )


def _spellings(tokenizer: PreTrainedTokenizerBase) -> sparse.csr_array:
    """Count the character n-grams of each token, up to four long: (tokens, n-grams)."""
    special = set(tokenizer.all_special_tokens)

    def spelt(token: str | None) -> str:
        if token is None or token in special:
            return ""
        letters = token.lower().removeprefix("##")
        if len(letters) < 2:
            return letters
        return f"{letters} " if token.startswith("##") else f" {letters} "

    counts = count_ngrams(
        [code_points(spelt(one)) for one in tokenizer.convert_ids_to_tokens(range(len(tokenizer)))], 4
    )
    return counts.matrix[:, np.flatnonzero(counts.keys > _FIRST_IDEOGRAPH)]


def _averaged_models(
    features: sparse.csr_array, targets: sparse.csr_array, problem_type: str
) -> Iterator[tuple[np.ndarray, float]]:
    """Average a model on idf weights, which is better on few rows, and one on naive-Bayes ratios, better on many."""

    def fitted(factors: np.ndarray, by_ratios: bool, cost: float) -> Iterator[tuple[np.ndarray, float]]:
        factors = factors / np.sqrt(np.square(scaled(features, factors).data).sum() / features.shape[0])
        for weights, bias in fit_each_label(scaled(features, factors), targets, problem_type, by_ratios, cost):
            yield weights * factors, bias

    models = [fitted(inverse_frequencies(features), False, 1.0)]
    if problem_type != REGRESSION and targets.shape[1] <= _MAX_LABELS_WITH_RATIOS:
        models.append(fitted(np.ones(features.shape[1]), True, 2.0))
    for own in zip(*models, strict=True):
        yield np.mean([weights for weights, _ in own], 0), fmean(bias for _, bias in own)


def _joined(
    keys: np.ndarray, fitted: Iterator[tuple[np.ndarray, float]], rows_of_label: np.ndarray, earlier: EarlierPart
) -> tuple[np.ndarray, Iterator[tuple[np.ndarray, float]]]:
    """Average each label's new weights with its earlier ones, by the number of rows that each has learnt from."""
    old = {name: tensor.numpy() for name, tensor in earlier.weights.items()}
    table, old_labels = old["weight"], len(old["bias"])
    all_keys = np.union1d(keys, old["keys"])
    columns = old.get("columns", np.broadcast_to(np.arange(old_labels), table.shape))
    old_places = all_keys.searchsorted(old["keys"]).repeat(table.shape[1])
    by_label = sparse.csr_array((table.ravel(), (columns.ravel(), old_places)), (old_labels, len(all_keys)))
    places = all_keys.searchsorted(keys)

    def joined() -> Iterator[tuple[np.ndarray, float]]:
        for label, (weights, bias) in enumerate(fitted):
            mixed = np.zeros(len(all_keys))
            mixed[places] = weights
            if label < old_labels:
                share = rows_of_label[label] / (rows_of_label[label] + max(1, earlier.examples / old_labels))
                mixed = share * mixed + (1 - share) * by_label[[label]].toarray()[0]
                bias = share * bias + (1 - share) * old["bias"][label]
            yield mixed, bias

    return all_keys, joined()


def _as_part(keys: np.ndarray, fitted: Iterator[tuple[np.ndarray, float]], labels: int) -> NgramPart:
    """Fill a part's table. If it cannot hold a weight for every label, each row keeps its largest weights."""
    part = NgramPart([len(keys), min(labels, max(_MIN_WIDTH, _MAX_WEIGHTS // len(keys)))], labels).eval()
    part.keys.copy_(torch.from_numpy(keys))
    table = part.weight.numpy()
    smallest = np.zeros(len(keys))  # of each row's weights, by size
    for label, (weights, bias) in enumerate(fitted):
        part.bias[label] = float(bias)
        if part.columns is None:
            table[:, label] = weights
            continue
        rows = np.flatnonzero(abs(weights) > smallest)
        slots = abs(table[rows]).argmin(1)
        table[rows, slots] = weights[rows]
        part.columns.numpy()[rows, slots] = label
        smallest[rows] = abs(table[rows]).min(1)
    return part
