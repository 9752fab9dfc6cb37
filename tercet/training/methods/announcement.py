"""Makes a run known once its plan is final: on the Hub, on the screen and in run.yaml. Each method does this."""

from dataclasses import replace
from importlib import metadata

import yaml

from ...distributed.collectives import run_on_rank_zero
from ...hub.earlier_versions import start_of
from ...hub.upload import reserve_repository
from ...utils.logging import logger
from ..checkpoints.records import start_records
from ..resolved_run import PreparedRun

_LIBRARIES = ("tercet", "torch", "transformers", "tokenizers", "accelerate")


def with_repository(prepared: PreparedRun) -> PreparedRun:
    """Create the Hub repository if the model is to be uploaded. Returns the run with the repository's full name."""
    run = prepared.run
    if not run.request.output.push_to_hub:
        return prepared
    base_model = start_of(run.spec.options.model_name_or_path, run.spec.options.revision)
    full_name = run_on_rank_zero(reserve_repository, run.request.output, run.spec.model_class.__name__, base_model)
    return replace(prepared, run=replace(run, request=run.request.updated({"hub_model_id": full_name})))


def record_start(prepared: PreparedRun) -> None:
    """Say what is trained, write run.yaml, and start the logs. Until now, the output folder is as it was."""
    _announce(prepared)
    run = prepared.run
    versions = {name: _version(name) for name in _LIBRARIES}
    record = {"task": run.request.task_spec.name, **run.to_options(), "versions": versions}
    text = yaml.safe_dump(record, sort_keys=False, allow_unicode=True)
    checkpoint = prepared.checkpoint and prepared.checkpoint.folder
    run_on_rank_zero(start_records, run.request.output.output_dir, text, checkpoint)


def _announce(prepared: PreparedRun) -> None:
    """Log the sizes of the data and the model, and the hardware."""
    run, scan = prepared.run, prepared.corpus.scan
    accelerator = run.machine.accelerator
    if not run.spec.start.is_pretrained and run.task.spec.tunes_encoder:
        logger.info("This model starts from nothing. A pretrained one is usually far better: --model_name_or_path auto")
    data = f"{scan.examples:,} training examples of {run.workload.tokens:,} tokens" if scan.is_complete else "A stream"
    vocabulary = f", {run.spec.vocabulary:,} in the vocabulary" if run.spec.vocabulary else ""
    sharded = ", sharded" if run.machine.runtime.fsdp and accelerator.num_processes > 1 else ""
    logger.info(
        f"{data}, and {len(scan.validation):,} validation examples. {prepared.parameters:,} parameters{vocabulary}. "
        f"{accelerator.num_processes} × {accelerator.device.type}{sharded}, {run.machine.runtime.precision}."
    )


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # run from a checkout
        return None
