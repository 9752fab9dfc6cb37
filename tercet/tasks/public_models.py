"""The public checkpoints that `--model_name_or_path auto` chooses from, and the rules that fit one to a time limit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..modeling.flops import FLOPS_PER_WEIGHT, FORWARD_SHARE, TokenFlops

AUTO = "auto"
NEED_STEPS = {"max_steps", "num_train_epochs", "frozen_layers", "lora_r", "teacher"}  # no frozen run can obey these
_MIN_LAYERS = 3
_LARGE_WIDTH = 768
_MIN_TUNING_TOKENS = 60_000  # a model that would see fewer gives way to a smaller one
_ENCODING_SHARE = 0.6  # of the time limit, for one pass of a frozen encoder


@dataclass(frozen=True)
class PublicModel:
    name: str
    layers: int
    width: int
    million_parameters: int
    licence: str

    @property
    def is_large(self) -> bool:
        return self.width >= _LARGE_WIDTH

    @property
    def is_mostly_vocabulary(self) -> bool:
        return 2 * self.flops().in_blocks() / FLOPS_PER_WEIGHT < 1e6 * self.million_parameters

    def flops(self, layers: int | None = None) -> TokenFlops:
        return TokenFlops.of_shape({"hidden_size": self.width, "num_hidden_layers": layers or self.layers})


class Start(NamedTuple):
    """A checkpoint, with the options that suit it. Options that the user gave come first."""

    model: PublicModel
    options: dict[str, Any]


_MINILM_6 = PublicModel("sentence-transformers/all-MiniLM-L6-v2", 6, 384, 23, "Apache-2.0")
_MINILM_12 = PublicModel("sentence-transformers/all-MiniLM-L12-v2", 12, 384, 33, "Apache-2.0")
_MULTILINGUAL_MINILM = PublicModel(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 12, 384, 118, "Apache-2.0"
)
_E5 = PublicModel("intfloat/e5-small-v2", 12, 384, 33, "MIT")
_ROBERTA = PublicModel("FacebookAI/roberta-base", 12, 768, 125, "MIT")
_CHINESE_BERT = PublicModel("google-bert/bert-base-chinese", 12, 768, 102, "Apache-2.0")
_XLM_ROBERTA = PublicModel("FacebookAI/xlm-roberta-base", 12, 768, 278, "MIT")

# By language, the best first. None stands for any other language, and for a mixture.
ModelTable = dict[str | None, tuple[PublicModel, ...]]
_FOR_TUNING: ModelTable = {
    "en": (_ROBERTA, _E5, _MINILM_6),
    "zh": (_CHINESE_BERT, _XLM_ROBERTA),
    None: (_XLM_ROBERTA, _MULTILINGUAL_MINILM),
}
FOR_VECTORS: ModelTable = {
    "en": (_MINILM_12, _MINILM_6, _MULTILINGUAL_MINILM),
    "zh": (_CHINESE_BERT, _MULTILINGUAL_MINILM),
    None: (_MULTILINGUAL_MINILM, _XLM_ROBERTA),
}
# MiniLM's vectors say what a text is about, which suits many intents or topics. E5's also keep its tone.
_FOR_FEW_LABELS = FOR_VECTORS | {"en": (_E5, _MINILM_12, _MINILM_6)}
# BERT knows Chinese topics better, but MiniLM has already learnt which sentences mean the same.
FOR_SIMILARITY = FOR_VECTORS | {"zh": (_MULTILINGUAL_MINILM, _CHINESE_BERT)}
EMBEDDERS = (_MINILM_6, _MINILM_12, _MULTILINGUAL_MINILM, _E5)  # whose vectors are worse without their top layers
_FEW_LABELS = 5


def is_short_run(tokens: float, flops: TokenFlops, budget: float) -> bool:
    """Return whether `budget` FLOPs pay for less than two epochs of `tokens` through all layers.

    In such a run, more examples teach more than the lower layers could learn, so those layers are frozen. There is
    also little to overfit, so dropout is skipped. It would take a fifth of a CPU's time.
    """
    return 2 * tokens * flops.in_blocks() > budget


def starts_for_tuning(
    language: str | None,
    tokens: float,
    budget: float,
    enough_layers: int = 12,
    table: ModelTable | None = None,
    kept_whole: Sequence[PublicModel] = (),
) -> list[Start]:
    """Return the checkpoints to fine-tune on `tokens` an epoch within `budget` FLOPs, the best first.

    A large model that cannot see all the data once keeps only the `enough_layers` that the task needs most.
    The models in `kept_whole` keep all their layers.
    """
    wanted = min(3 * tokens, _MIN_TUNING_TOKENS)

    def affordable_layers(model: PublicModel) -> int:
        depths = range(model.layers, _MIN_LAYERS, -1)
        return next((depth for depth in depths if wanted * model.flops(depth).in_blocks(depth // 2) <= budget), 0)

    starts = []
    for model in _by_fit(table or _FOR_TUNING, language, affordable_layers):
        layers = model.layers if model in kept_whole else affordable_layers(model) or _MIN_LAYERS
        if model.is_large and tokens * model.flops(layers).in_blocks() > budget:
            layers = min(layers, enough_layers)
        options: dict[str, Any] = {}
        if is_short_run(tokens, model.flops(layers), budget):
            options = {"frozen_layers": _frozen_layers(model, layers), "skip_dropout": True}
        elif budget < math.inf and model.is_mostly_vocabulary:  # updating that table would take much of each step
            options = {"frozen_layers": 1}
        starts.append(_start(model, layers, options))
    return starts


def starts_for_encoding(language: str | None, tokens: float, budget: float, labels: int) -> list[Start]:
    """Return the checkpoints that can encode `tokens` once within `budget` FLOPs, the best first."""

    def affordable_layers(model: PublicModel) -> int:
        layer_flops = tokens * FORWARD_SHARE * model.flops(1).total
        return model.layers if budget == math.inf else min(model.layers, int(_ENCODING_SHARE * budget / layer_flops))

    models = _by_fit(_FOR_FEW_LABELS if labels <= _FEW_LABELS else FOR_VECTORS, language, affordable_layers)
    return [_start(model, max(_MIN_LAYERS, affordable_layers(model)), {}) for model in models]


def _by_fit(
    table: ModelTable, language: str | None, affordable_layers: Callable[[PublicModel], int]
) -> Sequence[PublicModel]:
    """Put the checkpoints that fit whole first. A language's own checkpoint stays first with fewer layers."""
    models = table.get(language, table[None])
    if language == "zh":
        return models
    return sorted(models, key=lambda model: -affordable_layers(model) / model.layers)


def _frozen_layers(model: PublicModel, kept: int) -> int:
    """Freeze the kept layers of the model's lower half, but leave three to train, or half of very few."""
    return max(kept // 2, min(model.layers // 2, kept - _MIN_LAYERS))


def _start(model: PublicModel, layers: int, options: dict[str, Any]) -> Start:
    kept = {"keep_layers": layers} if layers < model.layers else {}
    return Start(model, kept | options)
