"""Turns texts into a classifier's inputs, labels into its targets, and its logits into results."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, REGRESSION, SINGLE_LABEL, problem_type_of
from ...configuration.task_facts import ClassifierFacts
from ...data.batching.ragged import Ragged, TokenTable, gather, plan_batches, to_tensors, token_lengths
from ...data.corpus.interfaces import Encoded
from ...data.sources.source import DataCounts
from ...errors import TercetError
from ...modeling.losses.loss_terms import IGNORE_INDEX
from ...tokenization.boundaries import bounded_pieces
from ...tokenization.long_texts import LONG_TEXT, without_unread_middle
from ...tokenization.templates import AS_TEXT, overlapping_windows
from ...utils.iteration import chunks
from ...utils.logging import logger
from ..base import Processor, Result, one_line
from ..spec import FROZEN
from .labels import label_key, labels_of, value_of
from .reader import Labelled

Features = dict[str, list[int]]

_TEXTS_AT_ONCE = 256
_NGRAM_BATCH_TOKENS = 4096
_CPU_TOKENS_PER_TEXT = 64  # of a batch, on average
_TEACHER_WEIGHT = 0.5  # beside the true label


def encode_for_classifier(
    tokenizer: PreTrainedTokenizerBase,
    config: TercetConfig,
    inputs: Sequence[Sequence[str]],
    long_texts: str,
    crop_length: int | None = None,
) -> tuple[list[list[Features]], DataCounts]:
    """Tokenize inputs of one text or two. Each gives one window or, if it is long and `long_texts` says so, several.

    A crop keeps both ends of the part of a text that the model reads.
    """
    length = config.input_length
    crop_length = min(length, crop_length or length)
    cause = "--max_seq_length" if crop_length == length else "--crop_length, in training only"
    options = {"return_attention_mask": False, "return_token_type_ids": config.family == "bert", **AS_TEXT}
    in_windows = [len(texts) == 1 and long_texts == "windows" for texts in inputs]
    shortened = [[without_unread_middle(tokenizer, text, length) for text in texts] for texts in inputs]
    features = []
    counts = DataCounts()
    for row, encoded in enumerate(_tokenize(tokenizer, shortened, options)):
        texts = shortened[row]
        if in_windows[row] and len(texts[0]) < len(inputs[row][0]):
            encoded = _tokenize_in_pieces(tokenizer, inputs[row][0], options)
        if len(encoded["input_ids"]) > length and in_windows[row]:
            features.append(_windows(encoded, length))
            continue
        if len(encoded["input_ids"]) > crop_length:
            counts.cut[f"texts longer than {crop_length} tokens ({cause})"] += 1
            if len(texts) == 2:
                encoded = dict(tokenizer(*texts, truncation=True, max_length=crop_length, **options))
            elif long_texts == "head" and len(encoded["input_ids"]) > length:
                encoded = dict(tokenizer(*texts, truncation=True, max_length=length, **options))
            half = crop_length // 2
            encoded = {name: ids[:half] + ids[half - crop_length :] for name, ids in encoded.items()}
        features.append([encoded if encoded["input_ids"] else {"input_ids": [tokenizer.eos_token_id]}])
    return features, counts


def _tokenize(
    tokenizer: PreTrainedTokenizerBase, inputs: Sequence[Sequence[str]], options: Mapping[str, Any]
) -> Iterator[Features]:
    """Yield the whole encoding of each input. The tokenizer gets many at once, which is much faster."""
    if not tokenizer.is_fast:
        yield from (dict(tokenizer(*texts, **options)) for texts in inputs)
        return
    for chunk in chunks(inputs, _TEXTS_AT_ONCE):
        tokenizer("", **options)  # configures the backend, which then saves the work of finding offsets
        for one in tokenizer.backend_tokenizer.encode_batch_fast(
            [own[0] if len(own) == 1 else tuple(own) for own in chunk]
        ):
            yield {"input_ids": one.ids} | (
                {"token_type_ids": one.type_ids} if options["return_token_type_ids"] else {}
            )


def _tokenize_in_pieces(tokenizer: PreTrainedTokenizerBase, text: str, options: Mapping[str, Any]) -> Features:
    """Tokenize all of a very long text, with little memory."""
    first, *others = bounded_pieces(text, LONG_TEXT)
    encoded = dict(tokenizer(first, return_special_tokens_mask=True, **options))
    closing = sum(encoded.pop("special_tokens_mask")[-1:])  # as BERT's [SEP]
    for piece in others:
        for name, ids in tokenizer(piece, add_special_tokens=False, **options).items():
            end = len(encoded[name]) - closing
            encoded[name][end:end] = ids
    return encoded


def _windows(encoded: Features, length: int) -> list[Features]:
    """Cover a text with windows. Each keeps the first and the last token, which are an encoder's special tokens."""
    return [
        {name: [ids[0], *ids[1 + start : 1 + end], ids[-1]] for name, ids in encoded.items()}
        for start, end in overlapping_windows(len(encoded["input_ids"]) - 2, length - 2)
    ]


@torch.no_grad()
def logits_of_texts(
    processor: Processor[Any], model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int = 16
) -> tuple[Tensor, DataCounts]:
    """Return the logits (inputs, labels), each averaged over the input's windows, and the count of the cut inputs."""
    features, counts = encode_for_classifier(processor.tokenizer, model.config, inputs, processor.options.long_texts)
    logits, _ = window_logits(model, features, batch_size, processor.tokenizer.pad_token_id)
    return mean_of_windows(logits, features), counts


def window_logits(
    model: PreTrainedModel, features: Sequence[list[Features]], batch_size: int, pad_id: int | None, quick: bool = False
) -> tuple[Tensor, np.ndarray]:
    """Return the logits of all windows of the inputs, and the order in which the windows were read.

    With `quick`, they are the logits of the n-gram part alone.
    """
    windows = [window for own in features for window in own]
    table: TokenTable = {name: Ragged.from_rows(window[name] for window in windows) for name in windows[0]}
    lengths = token_lengths(table)
    quick = quick or bool(model.config.ngram_shape and not model.config.num_hidden_layers)  # the part is all there is
    if quick:
        plan = plan_batches(lengths, _NGRAM_BATCH_TOKENS)
    else:  # a CPU gains nothing from many long texts at once, and pays for their padding
        tokens = batch_size * (_CPU_TOKENS_PER_TEXT if model.device.type == "cpu" else int(lengths.max()))
        plan = [
            part
            for rows in plan_batches(lengths, tokens)
            for part in np.split(rows, range(batch_size, len(rows), batch_size))
        ]
    logits = torch.empty(len(windows), model.config.num_labels)
    for rows in plan:
        batch = to_tensors(gather(table, rows, pad_id or 0), model.device)
        found = model.ngrams(batch["input_ids"], batch.get("attention_mask")) if quick else model(**batch).logits
        logits[rows] = found.float().cpu()
    return logits, np.concatenate(plan)


def mean_of_windows(values: Tensor, features: Sequence[list[Features]]) -> Tensor:
    """Average values (windows, width) over the windows of each input."""
    if len(values) == len(features):
        return values
    return torch.stack([own.mean(0) for own in values.split(list(map(len, features)))])


def results_of(logits: Tensor, config: TercetConfig) -> list[Result]:
    """Return the result for each row of the logits. Its first field is the prediction itself."""
    problem_type = problem_type_of(config)
    if problem_type == REGRESSION:
        return [{"score": score} for score in logits.squeeze(1).tolist()]
    names = [config.id2label[index] for index in range(logits.shape[1])]
    probabilities = logits.sigmoid() if problem_type == MULTI_LABEL else logits.softmax(1)
    rows = [dict(zip(names, row, strict=True)) for row in probabilities.tolist()]
    if problem_type == MULTI_LABEL:
        return [{"labels": [name for name in scores if scores[name] > 0.5], "scores": scores} for scores in rows]
    best = (max(scores, key=scores.__getitem__) for scores in rows)
    return [{"label": name, "score": scores[name], "scores": scores} for name, scores in zip(best, rows, strict=True)]


def result_of(logits: Tensor, config: TercetConfig) -> Result:
    return results_of(logits[None], config)[0]


class ClassificationProcessor(Processor[Labelled]):
    @property
    def problem_type(self) -> str:
        return problem_type_of(self.config)

    def encode(self, records: Sequence[Labelled], validation: bool = False) -> Encoded:
        pairs = ClassifierFacts.read(self.config).text_pairs
        if pairs is not None and (odd := next((one for one in records if (len(one.texts) == 2) != pairs), None)):
            given, wanted = ("one text", "a pair") if pairs else ("a pair of texts", "one text")
            raise TercetError(f"{odd.where}: this is {given}, but the model reads {wanted}. Choose with --columns.")
        cut = "head" if self.options.long_texts == "head" else "head_and_tail"
        crop_length = None if validation or self.options.method == FROZEN else self.options.crop_length
        inputs = [record.texts for record in records]
        features, counts = encode_for_classifier(self.tokenizer, self.config, inputs, cut, crop_length)
        if validation and self.options.long_texts == "windows" and not pairs:
            counts.cut.clear()  # the evaluator reads such texts whole
        if validation:
            self._point_out(self.new_labels(records))
        elif self.options.method != FROZEN:  # a stream may bring a label that its first rows lack
            for record in records:
                self.ids_of(list(self.new_labels([record])), record.where)
        table: TokenTable = {name: Ragged.from_rows(own[0][name] for own in features) for name in features[0][0]}
        return Encoded(table | {"labels": self.targets(records)}, counts)

    @cached_property
    def _label_ids(self) -> tuple[dict[str, int], dict[str, int]]:
        """The id of each label: by its name, and by the key that its other spellings have too."""
        by_name = {name: index for index, name in self.config.id2label.items()}
        return by_name, {label_key(name): index for name, index in by_name.items()}

    def ids_of(self, names: Sequence[str], where: str) -> list[int]:
        by_name, by_key = self._label_ids
        ids = [by_name.get(name, by_key.get(label_key(name), -1)) for name in names]
        if -1 in ids:
            raise TercetError(
                f"{where}: the label {names[ids.index(-1)]!r} is not among those of the training data: "
                f"{one_line(', '.join(by_name))}"
            )
        return ids

    def true_labels(self, record: Labelled) -> list[str]:
        """Return a record's labels as the model spells them. A label that the model lacks stays as it is."""
        by_name, by_key = self._label_ids
        names = labels_of(record, self.problem_type)
        return [self.config.id2label.get(by_name.get(name, by_key.get(label_key(name))), name) for name in names]

    def new_labels(self, records: Sequence[Labelled]) -> Counter[str]:
        """Count the labels of the records that the model lacks."""
        labelled = [one for one in records if self.problem_type != REGRESSION and not isinstance(one.label, np.ndarray)]
        return Counter(name for one in labelled for name in self.true_labels(one) if name not in self._label_ids[0])

    @cached_property
    def _pointed_out(self) -> set[str]:
        return set()

    def _point_out(self, new_labels: Counter[str]) -> None:
        """Name each new label once, although a run encodes its validation records several times."""
        if found := [f"{name!r} ({count:,})" for name, count in new_labels.items() if name not in self._pointed_out]:
            logger.warning(f"Rows with a label that the model lacks count as misses: {one_line(', '.join(found), 200)}")
        self._pointed_out.update(new_labels)

    def targets(self, records: Sequence[Labelled]) -> np.ndarray:
        """Return what the model should give for each record: a number, a label's id, or a value for each label.

        A single label that the model lacks has the id that the loss ignores.
        """
        return np.array(list(map(self._target, records)))

    def _target(self, record: Labelled) -> Any:
        if isinstance(record.label, np.ndarray):  # from a teacher
            return record.label
        if self.problem_type == REGRESSION:
            return np.float32(value_of(record))
        ids = [self._label_ids[0].get(name, IGNORE_INDEX) for name in self.true_labels(record)]
        return ids[0] if self.problem_type == SINGLE_LABEL else np.isin(range(self.config.num_labels), ids).astype("f4")

    def target_vectors(self, records: Sequence[Labelled]) -> np.ndarray:
        """Return the targets as (records, labels), in the form of the model's probabilities."""
        targets = self.targets(records)
        if self.problem_type == SINGLE_LABEL:
            return (targets[:, None] == np.arange(self.config.num_labels)).astype(np.float32)
        return targets.reshape(len(records), -1)


class ClassificationStudent:
    learns_from_scores = True

    def __init__(self, processor: ClassificationProcessor) -> None:
        self.processor = processor

    def record(self, texts: Sequence[str], own: Labelled | None, result: Mapping[str, Any] | None) -> Labelled:
        """Give a record the teacher's scores as its label, mixed with its true label if it has one."""
        processor = self.processor
        target = np.zeros(processor.config.num_labels, np.float32)
        if result and processor.problem_type == REGRESSION:
            target[0] = result["score"]
        elif result:
            target[processor.ids_of(list(result["scores"]), "--teacher")] = list(result["scores"].values())
        if own:
            weight = _TEACHER_WEIGHT if result else 0.0
            target = weight * target + (1 - weight) * processor.target_vectors([own])[0]
        return Labelled(tuple(texts), target, own.where if own else "--unlabelled_file")  # type: ignore[arg-type]
