"""Chooses the checkpoint that `--model_name_or_path auto` stands for, and the one that a student starts from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from ...architectures.stored_model import read_config
from ...data.corpus.scan import CorpusScan
from ...distributed.collectives import run_on_rank_zero
from ...distributed.launch import Machine
from ...errors import TercetError
from ...hub.download import load_tokenizer, weight_files
from ...hub.files import available_first
from ...modeling.flops import TokenFlops
from ...options.groups import AUTO
from ...tasks.base import Task
from ...tasks.needs import Tuning
from ...tasks.spec import FINE_TUNE, FROZEN
from ...utils.logging import logger
from ..budget import SHARES, Budget
from .plan import LARGE_WIDTH, NEED_STEPS, SHORTEST_CROP, affordable_layers, enough_for_a_head
from .request import RunRequest
from .workload import Workload, guess_workload

_FEW_LABELS = 5
_FEW_EXAMPLES = 1000
_FEW_PER_LABEL = 40
_TUNED_PER_LABEL = 200  # examples, from which a new head and the layers below it learn more than a fitted head
_MIN_TUNED_EXAMPLES = 1200  # that it takes to beat a frozen sentence encoder. Chinese has none that is as good.
_STUDENT_DEPTH = 1 / 3  # of the teacher's


class PublicModel(NamedTuple):
    name: str
    layers: int
    width: int
    million_parameters: int
    licence: str

    @property
    def layer(self) -> TokenFlops:
        return TokenFlops.of_shape({"hidden_size": self.width, "num_hidden_layers": 1})


_MINILM_6 = PublicModel("sentence-transformers/all-MiniLM-L6-v2", 6, 384, 23, "Apache-2.0")
_MINILM_12 = PublicModel("sentence-transformers/all-MiniLM-L12-v2", 12, 384, 33, "Apache-2.0")
_MULTILINGUAL_MINILM = PublicModel(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 12, 384, 118, "Apache-2.0"
)
_E5 = PublicModel("intfloat/e5-small-v2", 12, 384, 33, "MIT")
_ROBERTA = PublicModel("FacebookAI/roberta-base", 12, 768, 125, "MIT")
_CHINESE_BERT = PublicModel("google-bert/bert-base-chinese", 12, 768, 102, "Apache-2.0")
_XLM_ROBERTA = PublicModel("FacebookAI/xlm-roberta-base", 12, 768, 278, "MIT")
_ROBERTA_READER = PublicModel("deepset/roberta-base-squad2", 12, 768, 124, "CC-BY-4.0")
_SMALL_READER = PublicModel("deepset/tinyroberta-squad2", 6, 768, 82, "CC-BY-4.0")
_DISTILBERT_READER = PublicModel("distilbert/distilbert-base-cased-distilled-squad", 6, 768, 65, "Apache-2.0")
_MULTILINGUAL_READER = PublicModel("deepset/xlm-roberta-base-squad2", 12, 768, 277, "CC-BY-4.0")
_BERT_TAGGER = PublicModel("dslim/bert-base-NER", 12, 768, 108, "MIT")
_SMALL_TAGGER = PublicModel("dslim/distilbert-NER", 6, 768, 65, "Apache-2.0")

# By language, the best first. None stands for any other language, and for a mixture.
ModelTable = dict[str | None, tuple[PublicModel, ...]]
_FOR_TUNING: ModelTable = {
    "en": (_ROBERTA, _E5, _MINILM_6),
    "zh": (_CHINESE_BERT, _XLM_ROBERTA),
    None: (_XLM_ROBERTA, _MULTILINGUAL_MINILM),
}
_FOR_VECTORS: ModelTable = {
    "en": (_MINILM_12, _MINILM_6, _MULTILINGUAL_MINILM),
    "zh": (_CHINESE_BERT, _MULTILINGUAL_MINILM),
    None: (_MULTILINGUAL_MINILM, _XLM_ROBERTA),
}
# MiniLM's vectors say what a text is about, which suits many intents or topics. E5's also keep its tone.
_FOR_FEW_LABELS = _FOR_VECTORS | {"en": (_E5, _MINILM_12, _MINILM_6)}
# BERT knows Chinese topics better, but MiniLM has already learnt which sentences mean the same.
_FOR_SIMILARITY = _FOR_VECTORS | {"zh": (_MULTILINGUAL_MINILM, _CHINESE_BERT)}
# These do the task before their first step, and so come before any bare encoder.
_WITH_SKILL: dict[str | None, ModelTable] = {
    "answers": {"en": (_ROBERTA_READER, _SMALL_READER, _DISTILBERT_READER), None: (_MULTILINGUAL_READER,)},
    "names": {"en": (_BERT_TAGGER, _SMALL_TAGGER), None: ()},
    None: {None: ()},
}


def choose_checkpoint(
    request: RunRequest, task: Task[Any], scan: CorpusScan, machine: Machine, budget: Budget
) -> tuple[RunRequest, Budget]:
    """Return the request with a name in place of `auto`, and the budget with the download taken off its clock.

    With few labelled texts, or time to tune on few, the checkpoint is one for `--method frozen`.
    """
    if request.model.model_name_or_path != AUTO:
        return request, budget
    if (tuning := task.tuning(scan)) is None:
        raise TercetError(f"--model_name_or_path {AUTO} has no checkpoint for {request.task_spec.name}. Name a model.")
    languages = request.output.languages or ()
    language = languages[0] if len(languages) == 1 else None
    workload = guess_workload(task, scan, tuning)
    measured = cache(partial(budget.measured, machine))
    if tuning.labels:
        examples = scan.examples + (len(scan.validation) if scan.held_out_keys else 0)
        is_few = examples <= max(_FEW_EXAMPLES, _FEW_PER_LABEL * tuning.labels)
        can_freeze = workload.is_in_memory and not tuning.is_pair and not request.values.keys() & NEED_STEPS
        freezes = can_freeze and (is_few or not pays_for_tuning(tuning, language, workload, measured(LARGE_WIDTH)))
        request = request.with_defaults({"method": FROZEN if freezes else FINE_TUNE})
    is_frozen = request.values.get("method") == FROZEN
    models = suitable_models(tuning, language, is_frozen)
    if language != "zh":  # a Chinese checkpoint with fewer layers still beats a multilingual one
        needed = enough_for_a_head(workload, tuning) if is_frozen else workload
        models = by_fit(models, needed, measured(models[0].width), is_frozen)
    table = _WITH_SKILL[None if request.model.keep_layers else tuning.skill]  # a head needs all of its layers
    if trained := table.get(language, table[None]):
        models = [*trained_by_fit(trained, workload, measured(trained[0].width)), *models]
    elapsed = budget.elapsed()
    name = run_on_rank_zero(_first_available, models)
    model = next(model for model in models if model.name == name)
    method = f" with --method {FROZEN}" if is_frozen else ""
    logger.info(f"Chose {name} ({model.million_parameters} million parameters, licence {model.licence}){method}.")
    return request.updated({"model_name_or_path": name}), budget.set_to(elapsed)


def pays_for_tuning(tuning: Tuning, language: str | None, workload: Workload, budget: Budget) -> bool:
    """Return whether there is time to tune the upper half of a large encoder on enough examples of each label."""
    flops = TokenFlops.of_shape({"hidden_size": LARGE_WIDTH, "num_hidden_layers": 12}).in_blocks(frozen_layers=6)
    examples = budget.flops(SHARES.training) / flops / min(SHORTEST_CROP, workload.tokens / workload.examples)
    return examples >= max(_TUNED_PER_LABEL * tuning.labels, 0 if language == "zh" else _MIN_TUNED_EXAMPLES)


def suitable_models(tuning: Tuning, language: str | None, is_frozen: bool) -> Sequence[PublicModel]:
    """Return the checkpoints for a task and a language, the best first."""
    if is_frozen:
        table = _FOR_FEW_LABELS if tuning.labels <= _FEW_LABELS else _FOR_VECTORS
    else:
        table = {"tuning": _FOR_TUNING, "vectors": _FOR_VECTORS, "similarity": _FOR_SIMILARITY}[tuning.checkpoints]
    return table.get(language, table[None])


def by_fit(models: Sequence[PublicModel], workload: Workload, budget: Budget, is_frozen: bool) -> list[PublicModel]:
    """Put those checkpoints first of which the budget pays for the largest part.

    A large checkpoint must fit twice. If it only just fits, a narrow one learns more, from four times the examples.
    """

    def affordable_share(model: PublicModel) -> float:
        own = replace(budget, seconds=budget.seconds / 2) if model.width >= LARGE_WIDTH else budget
        return affordable_layers(model.layer, model.layers, workload, own, is_frozen) / model.layers

    return sorted(models, key=affordable_share, reverse=True)


def trained_by_fit(models: Sequence[PublicModel], workload: Workload, budget: Budget) -> list[PublicModel]:
    """Order trained checkpoints. They need few steps, so only a very short limit favours small ones."""
    has_time = affordable_layers(models[0].layer, models[0].layers, workload, budget, is_frozen=False) > 0
    return list(models) if has_time else sorted(models, key=lambda model: model.layers)


def _first_available(models: Sequence[PublicModel]) -> str:
    """Download the checkpoints in turn until one arrives, and return its name."""
    for name in available_first([model.name for model in models]):
        try:
            read_config(name)
            load_tokenizer(name)
            weight_files(name)
        except TercetError as error:
            logger.warning(f"Cannot use {name}: {error}")
            continue
        return name
    raise TercetError(
        f"None of the checkpoints for --model_name_or_path {AUTO} could be downloaded. Check the connection, "
        "set HF_ENDPOINT to a mirror of the Hub, or give a model's folder."
    )


def choose_student(request: RunRequest, tuning: Tuning | None) -> RunRequest:
    """Start a student from the lowest layers of its teacher, unless the user has said what it starts from."""
    options = request.model
    if not options.teacher or options.model_name_or_path or options.preset or options.config_overrides:
        return request
    layers = max(1, round(_STUDENT_DEPTH * read_config(options.teacher).num_hidden_layers))
    if request.optimization.max_minutes and tuning and tuning.labels and not tuning.is_pair:
        request = request.with_defaults({"crop_length": SHORTEST_CROP})
    return request.with_defaults({"model_name_or_path": options.teacher, "keep_layers": layers})
