"""Gives a classifier's results for new texts: the labels, whether a person should check them, and the evidence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...configuration.heads import MULTI_LABEL, REGRESSION, problem_type_of
from ...configuration.task_facts import ClassifierFacts
from ...data.batching.ragged import Ragged
from ...data.readers.inputs import Inputs, read_text_inputs
from ...data.sources.source import DataCounts, Source
from ...errors import TercetError
from ...tokenization.long_texts import both_ends
from ...tokenization.templates import AS_TEXT
from ...utils.logging import logger
from ..prediction import LOGITS, Engine, Predictions, Predictor, Result, ReviewOptions
from .encoding import Features, encode_for_classifier
from .evidence import find_evidence
from .familiarity import distances
from .logits import NGRAM_LOGITS, WITH_VECTORS, results_of, run_windows
from .trust import DEFAULT_ACCURACY, Trust, confidence, describe_fast, describe_review, review_at, wording_of


class _Reading(NamedTuple):
    logits: np.ndarray
    is_unfamiliar: np.ndarray
    is_quick: np.ndarray  # whether the n-gram part answered alone


class ClassificationPredictor(Predictor):
    def __init__(self, engine: Engine, options: Any) -> None:
        super().__init__(engine, options)
        facts = ClassifierFacts.read(engine.config)
        self.pairs = facts.text_pairs
        self.long_texts = options.long_texts or facts.tercet_long_texts or "head"
        self.problem_type = problem_type_of(engine.config)
        self.texts_per_input = 2 if self.pairs else 1
        fields = results_of(np.zeros((1, engine.config.num_labels)), engine.config)[0].items()
        self.empty_result = {name: type(value)() if isinstance(value, list | dict) else None for name, value in fields}
        self.trust: Trust | None = None
        self.threshold = np.inf  # the confidence from which a familiar row needs no review
        self.fast_threshold: float | None = None  # the confidence from which the n-gram part answers alone
        self.explains = False
        self.readout = LOGITS

    def prepare_review(self, options: ReviewOptions) -> None:
        """Set the thresholds from what the model's run has measured, and say what they mean."""
        self.trust = trust = Trust.of(arrays) if (arrays := self.engine.trust()) else None
        if trust and trust.centroids is not None:
            self.readout = WITH_VECTORS
        outcomes = trust.outcomes if trust else None
        if options.fast and trust and trust.fast is not None:
            self.fast_threshold, outcomes = trust.fast[0], trust.fast_outcomes
            logger.info(describe_fast(trust.fast_cost()))
        elif options.fast and self.engine.config.num_hidden_layers:
            logger.warning("--fast changes nothing: this model has no n-gram part that is known to be sure of a label.")
        if outcomes is not None:
            accuracy = options.target_accuracy or DEFAULT_ACCURACY
            self.threshold = review_at(outcomes, accuracy)["threshold"] or np.inf
            logger.info(describe_review(outcomes, accuracy))
        elif options.target_accuracy and self.problem_type == REGRESSION:
            raise TercetError("--target_accuracy is for labels, and this model predicts a number. Leave it out.")
        elif options.target_accuracy:
            raise TercetError(
                "--target_accuracy needs what `tercet train classify` measures on held-out rows, and these weights "
                "have no such measurements. Leave it out, or train with this model as --model_name_or_path."
            )
        if trust:
            self.empty_result |= {"needs_review": True, "unfamiliar": True}
        if options.explain:
            self.explains = True
            self.empty_result |= {"evidence": []}

    def read_inputs(self, source: Source) -> Inputs:
        return read_text_inputs(source, self.pairs)

    def predict(self, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        features, counts = self._encode(inputs)
        logits, is_unfamiliar, is_quick = self._read(features, batch_size)
        results = results_of(logits, self.engine.config)
        if self.trust:
            needs_review = is_unfamiliar.copy()
            if self.problem_type != REGRESSION:
                needs_review |= confidence(logits, self.problem_type) < self.threshold
            for result, review, unfamiliar in zip(results, needs_review.tolist(), is_unfamiliar.tolist(), strict=True):
                result.update(needs_review=review, unfamiliar=unfamiliar)
        for row, result in enumerate(results if self.explains else ()):
            result["evidence"] = self._explain(inputs[row], logits[row], is_quick[row], batch_size)
        return Predictions(results, counts)

    def columns(self, result: Result) -> Result:
        """Of the scores for all labels, keep only those of the chosen labels."""
        if "labels" in result:
            return result | {"scores": [result["scores"][label] for label in result["labels"]]}
        return {name: value for name, value in result.items() if name != "scores"}

    def _encode(self, inputs: Sequence[Sequence[str]]) -> tuple[list[list[Features]], DataCounts]:
        return encode_for_classifier(self.engine.tokenizer, self.engine.config, inputs, self.long_texts)

    def _read(self, features: list[list[Features]], batch_size: int) -> _Reading:
        """Let the n-gram part answer the familiar rows that it is sure of, under --fast, and the model all others."""
        trust, rows = self.trust, len(features)
        logits = np.empty((rows, self.engine.config.num_labels), np.float32)
        is_unfamiliar, is_quick = np.zeros(rows, bool), np.zeros(rows, bool)
        if trust:
            ids = Ragged.from_rows(own[0]["input_ids"] for own in features)
            novelty = wording_of(ids, self.engine.tokenizer).novelty(trust.known_wording)
            is_unfamiliar = trust.usual.are_unfamiliar(novelty)
        if self.fast_threshold is not None:
            (logits,) = run_windows(self.engine, features, NGRAM_LOGITS, batch_size)
            is_quick = (confidence(logits, self.problem_type) >= self.fast_threshold) & ~is_unfamiliar
        if len(rest := np.flatnonzero(~is_quick)):
            logits[rest], *vectors = run_windows(self.engine, [features[row] for row in rest], self.readout, batch_size)
            if trust and trust.centroids is not None:
                is_unfamiliar[rest] = trust.usual.are_unfamiliar(novelty[rest], distances(vectors[0], trust.centroids))
        return _Reading(logits, is_unfamiliar, is_quick)

    def _explain(self, texts: Sequence[str], logits: np.ndarray, is_quick: bool, batch_size: int) -> list[str]:
        """Return the evidence for one input, according to the part of the model that answered it."""
        read = [self._part_that_is_read(text) for text in texts]

        def effects(shortened: list[list[str]]) -> np.ndarray:
            features, _ = self._encode([read, *shortened])
            found, *_ = run_windows(self.engine, features, NGRAM_LOGITS if is_quick else self.readout, batch_size)
            if self.problem_type == REGRESSION:
                return np.abs(found[1:, 0] - found[0, 0])
            if self.problem_type == MULTI_LABEL:
                support = found[:, logits > 0].sum(1)
            else:  # the log odds, which still move where the probability is nearly 1
                support = found[:, logits.argmax()] - np.logaddexp.reduce(np.delete(found, logits.argmax(), 1), 1)
            return support[0] - support[1:]

        return [stretch for stretch in find_evidence(read, effects) if any(stretch in text for text in texts)]

    def _part_that_is_read(self, text: str) -> str:
        """Cut off what the model does not read, so that leaving a stretch out does not bring other text in."""
        tokenizer, length, text = self.engine.tokenizer, self.engine.config.input_length, both_ends(text)
        if self.long_texts == "windows" or not tokenizer.is_fast:
            return text
        offsets = tokenizer(text, return_offsets_mapping=True, **AS_TEXT)["offset_mapping"]
        if len(offsets) <= length:
            return text
        if self.long_texts == "head" or self.pairs:
            return text[: offsets[length - 2][1]]
        return f"{text[: offsets[length // 2 - 1][1]]} {text[offsets[length // 2 - length][0] :]}"
