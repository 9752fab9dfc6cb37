"""The earlier methods of `Task` and `Processor`, until their callers use the four roles."""

# mypy: ignore-errors
# ruff: noqa
import math
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import numpy as np

from ..errors import TercetError
from .batches import count_targets, validation_batches
from .needs import Validation

RANKING_SCORES = ("f1", "spearman", "recall_at_1")
_TASKS = {}
_RUN = SimpleNamespace(earlier=None, needs=None)


class OldTask:
    def __init_subclass__(cls, **kwargs):
        super().__init_subclass__(**kwargs)
        if "processor" in vars(cls):
            _TASKS[cls.processor] = cls
            describe = cls.describe

            def remembering(self, records, earlier=None):
                _RUN.needs = describe(self, records, earlier or _RUN.earlier)
                _RUN.earlier = None
                return _RUN.needs

            cls.describe = remembering

    @classmethod
    def for_model(cls, options, sources, config):
        return cls.from_data(options, sources, config)

    def with_defaults(self, chosen):
        from .base import with_options

        return with_options(self, chosen)

    def read_split(self, split):
        return self.read(split)

    def user_texts(self, record):
        return self.view(record).texts

    def label_names(self, record):
        return self.view(record).labels

    labels = label_names

    def input_key(self, record):
        return self.view(record).input_key

    def stratum(self, record):
        return self.view(record).stratum

    def split_key(self, record, index):
        key = self.view(record).split_key
        return str(index) if key is None else key

    def summarize(self, records, labels, sources):
        from .base import Survey

        return self.preview(Survey(records, [], labels, sources))

    def find_faults(self, sample):
        from collections import Counter
        from .base import Survey

        found = self.preview(Survey([], sample, Counter(), None))
        return {name: value for name, value in found.items() if name not in ("records", "labels")}

    def estimate_tokens(self, scan, max_length):
        texts = ("".join(self.user_texts(record)) for record in scan.sample[:: 1 + len(scan.sample) // 1000])
        sizes = (2 + len(text) / 4 + (len(text.encode(errors="replace")) - len(text)) * 3 / 8 for text in texts)
        return scan.examples * fmean(min(max_length, size) for size in sizes)

    def choose_starts(self, scan, language, flops, must_take_steps):
        from . import public_models as p

        if not (tuning := self.tuning(scan)):
            return []
        tokens = self.estimate_tokens(scan, tuning.max_length)
        if tuning.checkpoints != "tuning":
            table = p.FOR_VECTORS if tuning.checkpoints == "vectors" else p.FOR_SIMILARITY
            return p.starts_for_tuning(language, tokens, flops, 6, table, p.EMBEDDERS)
        if not tuning.labels:
            limited = dict(tuning.time_limited) if flops < math.inf else {}
            if limited:
                tokens = tuning.rows_per_example * self.estimate_tokens(scan, limited["max_seq_length"])
            starts = p.starts_for_tuning(language, tokens, flops, tuning.enough_layers)
            return [p.Start(model, options | limited) for model, options in starts]
        examples = scan.examples + (len(scan.validation) if scan.held_out_keys else 0)
        is_few = examples <= max(1000, 40 * tuning.labels) and not tuning.is_pair
        method = tuning.method or ("frozen" if is_few and not must_take_steps else "fine_tune")
        if method == "frozen":
            starts = p.starts_for_encoding(language, tokens * examples / scan.examples, flops, tuning.labels)
        else:
            starts = p.starts_for_tuning(language, tokens, flops)

        def lengths(model):
            if flops == math.inf:
                return {}
            if method == "frozen" or tuning.is_pair:
                return {"max_seq_length": 128}
            epochs = flops / (tokens * model.flops().in_blocks(model.layers // 2))
            return {"max_seq_length": 256, "crop_length": 64 if epochs < 1 else 128}

        return [p.Start(model, options | {"method": method} | lengths(model)) for model, options in starts]

    def continuing(self, earlier, scan, given, flops):
        from ..modeling.flops import FORWARD_SHARE, TokenFlops
        from .public_models import NEED_STEPS

        _RUN.earlier = earlier
        tuning = self.tuning(scan)
        if not (tuning and tuning.labels):
            return self
        task = self
        if tuning.method is None and earlier.has_fitted_head:
            tokens = self.estimate_tokens(scan, earlier.config.input_length)
            has_time = tokens * FORWARD_SHARE * TokenFlops.of_shape(earlier.config.to_dict()).in_blocks() <= flops
            freezes = has_time and _is_in_memory(scan) and not given.keys() & NEED_STEPS
            task = self.with_defaults({"method": "frozen" if freezes else "head_first"})
        return replace(
            task, options=replace(task.options, **task._options_after(earlier, scan.sample + scan.label_examples))
        )

    def hurried_student_options(self, scan):
        tuning = self.tuning(scan)
        return {"crop_length": 64} if tuning and tuning.labels and not tuning.is_pair else {}

    @property
    def takes_steps(self):
        return getattr(self.options, "method", None) != "frozen"

    def final_scan(self, scan):
        if self.takes_steps:
            return scan
        if not _is_in_memory(scan):
            raise TercetError("--method frozen holds all examples in memory, and these are too many. Leave it out.")
        if not scan.held_out_keys:
            return scan
        records = scan.sample + scan.validation
        return replace(
            scan, examples=len(records), sample=records, validation=records, held_out_keys=[], is_cross_validated=True
        )


def _is_in_memory(scan):
    return scan.is_complete and len(scan.sample) == scan.examples


class OldProcessor:
    @property
    def _evaluator(self):
        return _TASKS[type(self)].evaluator(self)

    @property
    def _predictor(self):
        kind = _TASKS[type(self)].predictor
        return kind and kind(self)

    f1_average = property(lambda self: self._evaluator.f1_average)
    learns_from_scores = property(lambda self: _TASKS[type(self)].student(self).learns_from_scores)

    def encode_validation(self, records):
        stored, stored_counts = self.encode(records, validation=True)
        view = self.epoch_view(stored, 0, None)
        return view._replace(counts=stored_counts + view.counts)

    def plan_epoch(self, table, batch_tokens, generator):
        from ..data.batching.ragged import plan_batches, token_lengths

        plan = self.batch_loss.plan_batches if self.batch_loss else plan_batches
        return plan(token_lengths(table), batch_tokens, generator)

    def count_targets(self, batch):
        return count_targets(batch)

    def batches(self, model, table):
        return validation_batches(self._evaluator.processor, model, table)

    def before_training(self, model, table, pretrained):
        self.prepare_model(model, table, pretrained)

    def after_training(self, model, training, validation):
        if not self._evaluator.can_sample:
            corpus = SimpleNamespace(
                first_table=training, validation_table=validation, scan=SimpleNamespace(validation=())
            )
            _RUN.needs.finisher.finish(self._evaluator, model, corpus, None)

    def calibrate(self, model, training, records, outputs):
        if not _RUN.needs.finisher or not self._evaluator.can_sample:
            return outputs
        table = self.encode_validation(records).table
        corpus = SimpleNamespace(first_table=training, validation_table=table, scan=SimpleNamespace(validation=records))
        best = Validation({}, outputs if len(outputs) else None)
        result = _RUN.needs.finisher.finish(self._evaluator, model, corpus, best)
        object.__setattr__(self, "_finished", result.metrics)
        return () if result.outputs is None else result.outputs

    def fit_directly(self, model, scan):
        from ..data.batching.ragged import token_lengths

        fitter, evaluator, records = _RUN.needs.head_fitter, self._evaluator, scan.sample
        if fitter.takes_steps:
            records = [records[row] for row in np.random.default_rng(0).permutation(len(records))[:2000]]
            tokens = token_lengths(self.encode(records).table)[:, 0].cumsum()
            records = records[: max(5, int(tokens.searchsorted(25_000)))]
        vectors = fitter.vectors(evaluator, model, records)
        validation = None
        if not fitter.takes_steps and not scan.is_cross_validated:
            validation = scan.validation, fitter.vectors(evaluator, model, scan.validation)
        fitted = fitter.fit(evaluator, model, records, vectors, validation, scan.examples)
        return None if fitter.takes_steps else fitted

    def taught(self, texts, record, result):
        return _TASKS[type(self)].student(self).record(texts, record, result)

    def validate(self, model, records, table):
        metrics, outputs = self._evaluator.validate(model, records, table)
        return Validation(metrics, () if outputs is None else outputs)

    def baselines(self, scan):
        return self._evaluator.baselines(scan)

    def judge(self, records, outputs):
        return self._evaluator.judge(records, outputs)

    def evaluate(self, model, records, table):
        return self.validate(model, records, table).metrics

    def final_metrics(self, model, records, table, loss):
        return getattr(self, "_finished", {}) if self._evaluator.can_sample else self.evaluate(model, records, table)

    def outputs(self, model, records):
        return self._evaluator.outputs(model, records, self.encode_validation(records).table)

    def score_outputs(self, records, outputs):
        return self._evaluator.score(records, outputs)

    @property
    def input_roles(self):
        if not hasattr(self._predictor, "predict"):
            return ()
        if "answer" in self._predictor.empty_result:
            return "question", "context"
        return ("text", "text_pair")[: self._predictor.texts_per_input]

    def predict_texts(self, model, inputs, batch_size):
        return self._predictor.predict(model, inputs, batch_size)

    def predict(self, model, source, batch_size):
        if not self._predictor:
            name = type(model).__name__
            raise TercetError(f"A {name} has no labels to predict. Use translate, generate or fill-mask.")
        return self._predictor.forecast(model, source)

    def samples(self, model, records):
        return [sample.line for sample in self._evaluator.samples(model, records)]

    def snapshot(self, model, record):
        return next((sample.frame for sample in self._evaluator.samples(model, [record], traced=True)), None)

    def translate(self, model, sources, **options):
        return self._evaluator._translate(model, sources, **options)
