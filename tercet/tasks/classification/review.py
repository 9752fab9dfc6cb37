"""Measures on held-out rows which predictions can go unread, and which rows the n-gram part can answer alone."""

from typing import Any

import numpy as np

from ...configuration.heads import REGRESSION
from ...hub.trust_file import attach_trust
from ..needs import HeldOut, Metrics
from .familiarity import MIN_ROWS, distances, find_centroids, held_out_distances
from .trust import DEFAULT_ACCURACY, Trust, chosen_labels, confidence, review_at, wording_of

_REPORTED_ACCURACIES = (0.8, 0.9, DEFAULT_ACCURACY, 0.98, 0.99)
_FAST_LOSS = 0.0025  # the accuracy that --fast is expected to cost
_COST_OF_A_CHANGE = 1 / 3  # in errors: where the encoder changes a label, it is right about two times in three
_MAX_WORDING_ROWS = 20_000
_MAX_CENTROID_ROWS = 3000


def finish_review(held_out: HeldOut) -> Metrics:
    """Measure a finished model, and attach the measurements to it. Returns the metrics that sum them up."""
    processor = held_out.evaluator.processor
    problem_type = processor.problem_type
    targets = processor.target_vectors(held_out.records)
    arrays, novelty = _measure_wording(held_out)
    arrays |= _measure_vectors(held_out)
    attach_trust(held_out.model, arrays)
    if problem_type == REGRESSION:
        return {}
    usual = Trust.of(arrays).usual
    is_new = np.array([bool(processor.new_labels([record])) for record in held_out.records])
    is_held_out = np.full(len(targets), not held_out.corpus.scan.seen_in_training)

    def are_right(logits: np.ndarray) -> np.ndarray:
        return np.where(is_new, 0.0, (chosen_labels(logits, problem_type) == (targets > 0.5)).all(1))

    def outcomes(logits: np.ndarray, is_unfamiliar: np.ndarray) -> np.ndarray:
        return np.stack([confidence(logits, problem_type) * ~is_unfamiliar, are_right(logits)], 1)[is_held_out]

    logits, quick = np.asarray(held_out.logits), held_out.ngram_logits
    is_unfamiliar = usual.are_unfamiliar(novelty, arrays.get("distances"))
    arrays["outcomes"] = outcomes(logits, is_unfamiliar)
    metrics: Metrics = {"review": [review_at(arrays["outcomes"], accuracy) for accuracy in _REPORTED_ACCURACIES]}
    config = held_out.model.config
    if quick is not None and config.ngram_shape and config.num_hidden_layers and is_held_out.all():
        sure = confidence(quick, problem_type) * ~usual.are_unfamiliar(novelty)
        # What each row's quick answer costs: the count of errors is noisy, and the probabilities may flatter it.
        chance = confidence(logits, problem_type, chosen_labels(quick, problem_type))
        losses = (are_right(logits) - are_right(quick) + confidence(logits, problem_type) - chance) / 2
        # Among few rows, the changed labels may all be lucky ones. So each also counts at its usual cost.
        is_changed = (chosen_labels(logits, problem_type) != chosen_labels(quick, problem_type)).any(1)
        threshold = max(_fast_threshold(sure, losses), _fast_threshold(sure, _COST_OF_A_CHANGE * is_changed))
        is_quick = sure >= threshold
        arrays["fast"] = np.array([threshold, is_quick.mean()])
        arrays["fast_outcomes"] = outcomes(np.where(is_quick[:, None], quick, logits), is_unfamiliar & ~is_quick)
        metrics["fast"] = Trust.of(arrays).fast_cost()
    return metrics


def _fast_threshold(sure: np.ndarray, losses: np.ndarray) -> float:
    """Return the lowest confidence from which the n-gram part's answers cost little accuracy."""
    order = np.argsort(-sure, kind="stable")
    affordable = sure[order][losses[order].cumsum() <= _FAST_LOSS * len(sure)]
    return float(affordable[affordable > 0].min(initial=1.0))


def _measure_wording(held_out: HeldOut) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Learn the wording of the training texts. Returns the arrays for `Trust`, and the held-out records' novelty."""
    corpus, tokenizer = held_out.corpus, held_out.evaluator.processor.tokenizer
    ids: Any = corpus.first_table["input_ids"]
    stride = 1 if corpus.scan.is_cross_validated else 1 + len(ids) // _MAX_WORDING_ROWS
    different = {ids[row].tobytes(): row for row in range(0, len(ids), stride)}
    training = wording_of(ids.select(np.array(list(different.values()))), tokenizer)
    known, known_to_others = training.known(), training.known(without_own=True)
    is_training = corpus.scan.is_cross_validated or corpus.scan.seen_in_training
    own = wording_of(held_out.evaluator.processor.encode(held_out.records, True).table["input_ids"], tokenizer)
    novelty = own.novelty(known_to_others if is_training else known)
    usual = novelty if len(novelty) >= MIN_ROWS else training.novelty(known_to_others)
    return {"known_wording": known, "novelty": usual}, novelty


def _measure_vectors(held_out: HeldOut) -> dict[str, np.ndarray]:
    """Find the centroids of the vectors that the run has at hand, and the held-out records' distances from them."""
    if held_out.vectors is None or not held_out.model.config.num_hidden_layers:
        return {}
    records, vectors = held_out.training or (held_out.records, held_out.vectors)
    different = np.array(list({record.texts: row for row, record in enumerate(records)}.values()))
    if min(len(different), len(held_out.records)) < MIN_ROWS:
        return {}
    rows = different[np.sort(np.random.default_rng(0).permutation(len(different))[:_MAX_CENTROID_ROWS])]
    known_labels = held_out.evaluator.processor.target_vectors([records[row] for row in rows]).argmax(1)
    centroids = find_centroids(vectors[rows].numpy(), known_labels)
    found = distances(held_out.vectors.numpy(), centroids)
    if held_out.training is None or held_out.corpus.scan.is_cross_validated:  # the centroids hold the scored records
        texts = (records[row].texts for row in rows)
        apart = dict(zip(texts, held_out_distances(vectors[rows].numpy(), known_labels), strict=True))
        found = np.array([apart.get(record.texts, own) for record, own in zip(held_out.records, found, strict=True)])
    return {"centroids": centroids, "distances": found}
