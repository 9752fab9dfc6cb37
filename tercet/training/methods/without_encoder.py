"""Makes a model without layers. It is only what the task fits without an encoder, such as a classifier's n-grams."""

from dataclasses import dataclass

from torch import nn

from ...utils.logging import is_rank_zero
from ..method import TrainedModel
from ..resolved_run import PreparedRun
from ..scoring import Scorer
from .announcement import record_start, with_repository


@dataclass(frozen=True)
class WithoutEncoder:
    def train(self, prepared: PreparedRun) -> TrainedModel:
        prepared = with_repository(prepared)
        scorer = Scorer(prepared)
        record_start(prepared)
        with prepared.strategy.whole_model() as model:
            if model is not None and is_rank_zero():
                model.base_model.layers = nn.ModuleList()  # the plan was made for one narrow layer
                model.config.num_hidden_layers = 0
                scorer.fit_baselines()
                scorer.consider(model, 0, scorer.validate(model))
        return TrainedModel(prepared, scorer, prepared.budget.elapsed())
