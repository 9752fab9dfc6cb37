"""Tokenizes and scores labelled texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from ...configuration.heads import MULTI_LABEL, REGRESSION, SINGLE_LABEL, problem_type_of
from ...data.batching.ragged import Ragged, TokenTable, token_lengths
from ...data.corpus.interfaces import Encoded
from ...data.corpus.scan import CorpusScan
from ...errors import TercetError
from ...metrics.label_metrics import Judgement, class_scores, regression_scores
from ...modeling.losses.loss_terms import classification_loss
from ...utils.logging import logger
from ..base import EarlierModel, Fitted, Metrics, Predictions, Processor, Validation, one_line
from . import FINE_TUNE, FROZEN
from .baselines import MAX_CHARACTERS, baseline_logits
from .fitted_head import FOLDS, EarlierHead, LinearHead, assign_folds, fit_head
from .imbalance import choose_shift
from .labels import label_key, labels_of, value_of
from .prediction import LONG_TEXTS_FIELD, encode_for_classifier, mean_logits, result_of
from .reader import Labelled

_HEAD_TOKENS = 25_000  # that a head is fitted on before fine-tuning
_GROWN_FILE_SHARE = 0.75  # data with this share of an earlier model's rows may be those rows again
_TEACHER_WEIGHT = 0.5  # beside the true label


@dataclass(frozen=True)
class ClassificationProcessor(Processor[Labelled]):
    """A record's output is its logits."""

    learns_from_scores = True

    earlier: EarlierModel | None = None  # the classifier that the run continues

    @property
    def problem_type(self) -> str:
        return problem_type_of(self.config)

    @property
    def long_texts(self) -> str:
        return self.options.long_texts or getattr(self.config, LONG_TEXTS_FIELD, "head")

    # Batches

    def encode(self, records: Sequence[Labelled], validation: bool = False) -> Encoded:
        if hasattr(self.config, "text_pairs"):
            self._check_number_of_texts(records)
        cut = "head" if self.long_texts == "head" else "head_and_tail"
        crop_length = None if validation or self.options.method == FROZEN else self.options.crop_length
        inputs = [record.texts for record in records]
        features, counts = encode_for_classifier(self.tokenizer, self.config, inputs, cut, crop_length)
        if validation and self.long_texts == "windows" and len(self.input_roles) == 1:
            counts.cut.clear()  # `validate` reads such texts whole
        table: TokenTable = {name: Ragged.from_rows(own[0][name] for own in features) for name in features[0][0]}
        table["labels"] = np.array(list(map(self.target, records)))
        return Encoded(table, counts)

    def cache_key(self) -> Any:
        return super().cache_key(), self.long_texts

    def _check_number_of_texts(self, records: Sequence[Labelled]) -> None:
        if odd := next((record for record in records if len(record.texts) != len(self.input_roles)), None):
            given, wanted = ("one text", "a pair") if self.config.text_pairs else ("a pair of texts", "one text")
            raise TercetError(f"{odd.where}: this is {given}, but the model reads {wanted}. Choose with --columns.")

    @cached_property
    def _label_ids(self) -> tuple[dict[str, int], dict[str, int]]:
        """The id of each label: by its name, and by the key that its other spellings have too."""
        by_name = {name: index for index, name in self.config.id2label.items()}
        return by_name, {label_key(name): index for name, index in by_name.items()}

    def _ids_of(self, names: Sequence[str], where: str) -> list[int]:
        by_name, by_key = self._label_ids
        ids = [by_name.get(name, by_key.get(label_key(name), -1)) for name in names]
        if -1 in ids:
            raise TercetError(
                f"{where}: the label {names[ids.index(-1)]!r} is not among those of the training data: "
                f"{one_line(', '.join(by_name))}"
            )
        return ids

    def target(self, record: Labelled) -> Any:
        """Return what the model should give for a record: a number, a label's id, or a value for each label."""
        if isinstance(record.label, np.ndarray):  # from a teacher
            return record.label
        if self.problem_type == REGRESSION:
            return np.float32(value_of(record))
        ids = self._ids_of(labels_of(record, self.problem_type), record.where)
        return ids[0] if self.problem_type == SINGLE_LABEL else np.isin(range(self.config.num_labels), ids).astype("f4")

    def _target_vector(self, record: Labelled) -> np.ndarray:
        target = self.target(record)
        if self.problem_type == SINGLE_LABEL:
            return (np.arange(self.config.num_labels) == target).astype(np.float32)
        return np.atleast_1d(target)

    def taught(self, texts: Sequence[str], record: Labelled | None, result: Mapping[str, Any] | None) -> Labelled:
        """Give a record the teacher's scores as its label, mixed with its true label if it has one."""
        target = np.zeros(self.config.num_labels, np.float32)
        if result and self.problem_type == REGRESSION:
            target[0] = result["score"]
        elif result:
            target[self._ids_of(list(result["scores"]), "--teacher")] = list(result["scores"].values())
        if record:
            weight = _TEACHER_WEIGHT if result else 0.0
            target = weight * target + (1 - weight) * self._target_vector(record)
        return Labelled(tuple(texts), target, record.where if record else "--unlabelled_file")  # type: ignore[arg-type]

    # Around training

    def fit_directly(self, model: PreTrainedModel, scan: CorpusScan) -> Fitted | None:
        """Fit the head to the frozen encoder: on all examples if that is the whole method, and else on a few."""
        if self.options.method in (None, FINE_TUNE):
            return None
        records = scan.sample
        if self.options.method != FROZEN:
            records = [records[row] for row in np.random.default_rng(0).permutation(len(records))[:2000]]
            tokens = token_lengths(self.encode(records).table)[:, 0].cumsum()
            records = records[: max(FOLDS, int(tokens.searchsorted(_HEAD_TOKENS)))]
        table = self.encode(records).table
        vectors = self._vectors(model, table)
        targets = torch.from_numpy(np.asarray(table["labels"]))
        earlier = self._earlier_head(model, scan)
        with torch.autocast(model.device.type, enabled=False):
            head, logits = fit_head(vectors, targets, assign_folds(records), self.config, earlier)
        fitted = None
        if self.options.method == FROZEN:
            if not scan.is_cross_validated:
                records = scan.validation
                vectors = self._vectors(model, self.encode_validation(records).table)
                logits = head.logits(vectors)
            fitted = Fitted(self._validation(records, logits))
            if earlier and not (scan.is_cross_validated and earlier.may_know_rows):
                start = self._validation(records, earlier.head.logits(vectors))
                if start.rank >= fitted.validation.rank:
                    return Fitted(start, start)
                fitted = Fitted(fitted.validation, start)
        model.classifier.load_state_dict(head._asdict())
        torch.clear_autocast_cache()
        return fitted

    def _earlier_head(self, model: PreTrainedModel, scan: CorpusScan) -> EarlierHead | None:
        if self.earlier is None:
            return None
        head = LinearHead(model.classifier.weight.detach().cpu(), model.classifier.bias.detach().cpu())
        return EarlierHead(head, may_know_rows=scan.examples >= _GROWN_FILE_SHARE * self._earlier_examples)

    @property
    def _earlier_examples(self) -> int:
        """The size of the largest training data of the models that this one continues."""
        metrics = self.earlier.metrics if self.earlier else {}
        return max(metrics.get("train_examples") or 0, metrics.get("earlier_examples", 0))

    def _vectors(self, model: PreTrainedModel, table: TokenTable) -> torch.Tensor:
        """Return what the model gives its last layer: (examples, width)."""
        vectors = torch.empty(len(table["labels"]), self.config.hidden_size)
        for rows, batch in self.batches(model, table):
            del batch["labels"]
            vectors[rows] = model.pre_classifier(model.head_transform(model.model(**batch).pooler_output)).float().cpu()
        return vectors

    def calibrate(
        self, model: PreTrainedModel, training: TokenTable, records: Sequence[Labelled], outputs: Sequence[Any]
    ) -> Sequence[Any]:
        """If some labels are rare, shift the logits by as much as gives the best macro F1."""
        bias = getattr(getattr(model, "classifier", None), "bias", None)
        if not self.options.balance or self.problem_type == REGRESSION or bias is None:
            return outputs
        labels = np.asarray(training["labels"])
        counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels, minlength=len(bias))
        if self.earlier:  # a label that the data lacks is not known to be rare
            counts = np.where(counts, counts, counts.max())
        logits = np.asarray(outputs if len(outputs) else self.outputs(model, records))
        examples = len(labels) if self.problem_type == MULTI_LABEL else None
        shift = choose_shift(counts, examples, lambda shift: self.score_outputs(records, logits + shift)["f1"])
        if shift is None:
            return list(logits)
        logger.info(
            "Some labels are rare, so the thresholds are set for the best macro F1. To keep them: --balance false"
        )
        bias.data = bias.data + torch.from_numpy(shift).to(bias)
        return list(logits + shift)

    def baselines(self, scan: CorpusScan) -> dict[str, Sequence[Any]]:
        if scan.is_cross_validated:
            records = scan.validation
            folds = assign_folds(records)
            splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
        else:
            characters = sum(len(text) for record in scan.sample for text in record.texts)
            training = scan.sample[:: 1 + characters // MAX_CHARACTERS]
            records = [*scan.validation, *training]
            splits = [(np.arange(len(scan.validation), len(records)), np.arange(len(scan.validation)))]
        targets = np.array(list(map(self._target_vector, records)))
        logits = baseline_logits([" ".join(record.texts) for record in records], targets, splits, self.problem_type)
        return {name: list(values[: len(scan.validation)]) for name, values in logits.items()}

    # Scoring and predicting

    def validate(self, model: PreTrainedModel, records: Sequence[Labelled], table: TokenTable) -> Validation:
        if self.long_texts == "windows":
            return self._validation(records, self._logits(model, [record.texts for record in records], 16)[0])
        logits = torch.empty(len(records), self.config.num_labels)
        for rows, batch in self.batches(model, table):
            del batch["labels"]
            logits[rows] = model(**batch).logits.float().cpu()
        return self._validation(records, logits)

    def _validation(self, records: Sequence[Labelled], logits: torch.Tensor) -> Validation:
        targets = torch.from_numpy(np.array(list(map(self.target, records))))
        loss = classification_loss(logits, targets, self.config).mean().item()
        return Validation({"loss": loss} | self.score_outputs(records, logits.numpy()), list(logits.numpy()))

    def evaluate(self, model: PreTrainedModel, records: Sequence[Labelled], table: TokenTable) -> Metrics:
        return self.validate(model, records, table).metrics

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Labelled], table: TokenTable, loss: float
    ) -> Metrics:
        return {"earlier_examples": self._earlier_examples} if self._earlier_examples else {}

    def outputs(self, model: PreTrainedModel, records: Sequence[Labelled]) -> Sequence[Any]:
        return self.validate(model, records, self.encode_validation(records).table).outputs

    def _chosen(self, values: np.ndarray, threshold: float) -> list[int]:
        return (
            [int(values.argmax())] if self.problem_type == SINGLE_LABEL else np.flatnonzero(values > threshold).tolist()
        )

    def score_outputs(self, records: Sequence[Labelled], outputs: Any) -> Metrics:
        targets = list(map(self._target_vector, records))
        if self.problem_type == REGRESSION:
            return regression_scores([logits[0] for logits in outputs], [target[0] for target in targets])
        return class_scores([self._chosen(one, 0) for one in outputs], [self._chosen(one, 0.5) for one in targets])

    def judge(self, records: Sequence[Labelled], outputs: Sequence[Any]) -> list[Judgement]:
        def marks(ids: list[int]) -> dict[Any, str]:
            return {0 if self.problem_type == SINGLE_LABEL else index: self.config.id2label[index] for index in ids}

        judgements = []
        for record, logits in zip(records, outputs, strict=True) if self.problem_type != REGRESSION else ():
            true = self._chosen(self._target_vector(record), 0.5)
            predicted = self._chosen(logits, 0)
            values = torch.tensor(logits)
            wrong = list({*true} ^ {*predicted} or range(len(logits)))
            sure = values.softmax(0) if self.problem_type == SINGLE_LABEL else values[wrong].abs().sigmoid()
            judgements.append(Judgement("\n".join(record.texts), marks(true), marks(predicted), sure.max().item()))
        return judgements

    @property
    def input_roles(self) -> tuple[str, ...]:
        return ("text", "text_pair") if getattr(self.config, "text_pairs", False) else ("text",)

    def _logits(self, model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int) -> tuple[Any, Any]:
        features, counts = encode_for_classifier(self.tokenizer, model.config, inputs, self.long_texts)
        return mean_logits(model, features, batch_size, self.tokenizer.pad_token_id or 0), counts

    def predict_texts(self, model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        logits, counts = self._logits(model, inputs, batch_size)
        return Predictions([result_of(row, model.config) for row in logits], counts)

    def samples(self, model: PreTrainedModel, records: Sequence[Labelled]) -> list[str]:
        results, _ = self.predict_texts(model, [record.texts for record in records], 16)
        guesses = [result.get("label", result.get("labels", result.get("score"))) for result in results]
        return [
            f"{one_line(record.texts[0])} → {guess} ({record.label})"
            for record, guess in zip(records, guesses, strict=True)
        ]

    def snapshot(self, model: PreTrainedModel, record: Labelled) -> dict[str, Any] | None:
        if self.problem_type == REGRESSION:  # a number is neither right nor wrong
            return super().snapshot(model, record)
        logits, _ = self._logits(model, [record.texts], 1)
        (judgement,) = self.judge([record], list(logits.float().cpu().numpy()))
        output, expected = (", ".join(marks.values()) for marks in (judgement.predicted, judgement.true))
        return {"input": one_line(judgement.text), "output": output, "expected": expected}
