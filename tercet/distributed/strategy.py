"""Chooses how a run is spread over its processes."""

from transformers import PreTrainedModel

from .ddp import DataParallel, StrategySettings
from .launch import Machine

Strategy = DataParallel  # the base class of all three


def make_strategy(model: PreTrainedModel, machine: Machine, settings: StrategySettings) -> Strategy:
    """Put each process's part of the model on its device. Sharding and stages are imported only when they are used."""
    if machine.runtime.pipeline_stages > 1:
        from .pipeline import PipelineParallel

        return PipelineParallel(model, machine, settings)
    if machine.runtime.fsdp and machine.accelerator.num_processes > 1:
        from .fsdp import FullySharded

        return FullySharded(model, machine, settings)
    return DataParallel(model, machine, settings)
