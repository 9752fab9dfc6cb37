"""One measurement of ours or of the peer. Each runs in a new process, so that none inherits another's memory."""

import io
import itertools
import json
import multiprocessing
import re
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import sacrebleu
import torch
import torch.nn.functional as F
from corpora import Corpus
from harness import ROOT, Figures, asked_precision
from peer import Peer, stock_model, stock_steps
from torch._dynamo.utils import counters as compile_counters
from torch.utils.flop_counter import FlopCounterMode
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from tercet.data.corpus.corpus import DataPosition
from tercet.data.corpus.interfaces import encode_validation
from tercet.data.sources.lines import read_lines
from tercet.data.sources.source import Source
from tercet.distributed.ddp import GlobalBatch
from tercet.distributed.launch import detect_machine, launch
from tercet.pipelines.chunked import batches_by_length
from tercet.tasks.batches import validation_batches
from tercet.training.dataloader import iterate_batches
from tercet.training.loop import Step, train_steps
from tercet.training.optim.optimizers import make_optimizers
from tercet.training.optim.schedule import Schedule
from tercet.training.resolved_run import PreparedRun
from tercet.training.run import prepare
from tercet.training.setup.request import parse_request
from tercet.utils import hardware

RELEASE = "17fd12f"  # the last one
WARM_UP = 8  # steps before speed is measured: first allocations, and compilation for more than one shape


def apart(trial: Callable[..., Figures], *arguments: Any, **options: Any) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(trial, *arguments, **options).result()


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def set_up(task: str, **given: Any) -> PreparedRun:
    request = parse_request(task, {"output_dir": "unused", "cache": False} | asked_precision() | given)
    with launch(request.runtime) as accelerator:
        return prepare(request, detect_machine(accelerator, request.runtime))


def our_batches(setup: PreparedRun) -> Iterator[GlobalBatch]:
    return iterate_batches(setup.corpus, setup.processor, setup.run.hyper, setup.strategy.shard, DataPosition())


def our_steps(setup: PreparedRun, batches: Iterable[GlobalBatch] | None = None) -> Iterator[Step]:
    """A time limit counts from the first step."""
    optimizers = make_optimizers(setup.strategy, setup.run.hyper, setup.run.spec.start.is_pretrained)
    return train_steps(setup.strategy, optimizers, batches or our_batches(setup), Schedule(setup.run.hyper), Step())


def _start(corpus: Corpus, peer: Peer | None, **given: Any) -> tuple[PreparedRun, PreTrainedModel, Iterator[Step]]:
    if peer and not peer.expert:  # an allocator setting is ours, and no part of the example scripts
        hardware.keep_freed_memory = lambda: None
    setup = set_up(corpus.task, **corpus.options | given)
    if peer:
        model = stock_model(setup, peer)
        return setup, model, stock_steps(setup, model, peer)
    return setup, setup.strategy.model, our_steps(setup)


def _product_rate(device: torch.device, precision: str | None) -> float:
    """The FLOPs per second of a few large matrix products, at this moment."""
    size, count = (512, 4) if device.type == "cpu" else (4096, 2)
    matrix = torch.ones(size, size, device=device)
    with hardware.autocast(device, precision):
        matrix = matrix @ matrix / size  # which also has the type of the precision
        started = now()
        for _ in range(count):
            matrix @ matrix
    return count * 2 * size**3 / (now() - started)


def throughput(corpus: Corpus, peer: Peer | None, seconds: float, **given: Any) -> Figures:
    """Real tokens a second, and the share of the machine's matrix-product rate that the step's products come to."""
    setup, _, steps = _start(corpus, peer, max_steps=10**6, **given)
    list(itertools.islice(steps, WARM_UP))
    graphs = None
    while graphs != (graphs := compile_counters["stats"]["unique_graphs"]):  # again, if a new shape was compiled
        spent, tokens, rates = 0.0, 0, []
        while spent < seconds:  # the machine's rate drifts, so it is measured between the steps
            started = now()
            while time.perf_counter() - started < seconds / 12:
                tokens += next(steps).tokens
            spent += now() - started
            rates.append(_product_rate(setup.strategy.accelerator.device, setup.strategy.runtime.precision))
    speed = tokens / spent
    # The counter sees only torch's products. It misses those inside a fused kernel, such as attention's.
    with FlopCounterMode(display=False) as counter, torch.compiler.set_stance("force_eager"):
        counted = sum(step.tokens for step in itertools.islice(steps, 2))
    return {"speed": speed, "share": speed * counter.get_total_flops() / counted / statistics.fmean(rates)}


def unpack_commit(commit: str, folder: Path) -> Path:
    """Write the project as it was at a commit into `folder`."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def logged_speed(task: str, output: Path, package: Path = ROOT, **options: Any) -> float:
    """Train with the package in that folder. Returns the median speed of the steps after the second."""
    options = asked_precision() | options
    flags = [f"--{name}={value.resolve() if isinstance(value, Path) else value}" for name, value in options.items()]
    flags += [f"--output_dir={output.resolve()}", "--overwrite_output_dir", "--logging_steps=1"]
    subprocess.run(
        [sys.executable, "-m", "tercet", "train", task, *flags], cwd=package, check=True, capture_output=True
    )
    log = map(json.loads, (output / "log.jsonl").read_text().splitlines()[2:])
    return statistics.median(line["tokens_per_second"] for line in log)


def memory(corpus: Corpus, peer: Peer | None, **given: Any) -> Figures:
    """The weights, and the most that some steps add to them. On a CPU that is resident memory, which needs Linux."""
    setup, model, steps = _start(corpus, peer, max_steps=12, **given)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    if setup.strategy.accelerator.device.type == "cuda":
        if peer:
            setup.strategy.model.cpu()
        torch.cuda.reset_peak_memory_stats()
        list(steps)
        return {"megabytes": torch.cuda.max_memory_allocated() / 1e6}
    return {"megabytes": (weights + resident_growth(lambda: list(steps))) / 1e6}


def resident_growth(work: Callable[[], object]) -> int:
    hardware.return_freed_memory()  # what set-up has freed would otherwise be used again, unseen
    Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    before = _resident_peak()
    work()
    return _resident_peak() - before


def _resident_peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def quality(corpus: Corpus, peer: Peer | None, keep: Path | None = None, **given: Any) -> Figures:
    """Train to the limit, and score the last weights: on the validation split, and on the test text if there is one."""
    setup, model, steps = _start(corpus, peer, **given)
    started = now()
    *_, last = steps
    figures = {"seconds": now() - started, "steps": last.number, "epochs": last.epochs}
    figures |= {"parameters": model.num_parameters()} | _scores(setup, model.eval(), setup.corpus.scan.validation)
    figures |= _test_scores(setup, model, corpus) if corpus.test else {}
    if keep:
        model.save_pretrained(keep)
        setup.processor.tokenizer.save_pretrained(keep)
    return figures


def saved_quality(corpus: Corpus, folder: Path) -> Figures:
    """Score the model in a folder on the test text, as `quality` does."""
    setup = set_up(corpus.task, **corpus.options, model_name_or_path=folder, max_steps=1)
    return _test_scores(setup, setup.strategy.model.eval(), corpus)


def _test_scores(setup: PreparedRun, model: PreTrainedModel, corpus: Corpus) -> Figures:
    source, *targets = (Source(str(path)) for path in corpus.test)
    records = list(setup.run.task.read([(source, targets[0] if targets else None)]).records)
    return {f"test_{name}": value for name, value in _scores(setup, model, records).items()}


def ablation(corpus: Corpus, shape: dict[str, int], changes: dict[str, dict[str, Any]], **common: Any) -> Figures:
    """The validation loss with the options in `common`, and with each of the `changes` to them."""
    losses = {}
    for name, change in ({"fast": {}} | changes).items():
        given = change | {"config_overrides": shape | change.get("config_overrides", {})}
        setup, model, steps = _start(corpus, None, **common | given)
        list(steps)
        with torch.no_grad():
            validation = setup.evaluator.validate(model.eval(), (), setup.corpus.validation_table)
        losses[name] = round(validation.metrics["loss"], 3)
    return losses


@torch.no_grad()
def _scores(setup: PreparedRun, model: PreTrainedModel, records: Sequence[Any]) -> Figures:
    """The same batches and the same formula for both sides."""
    total = right = count = 0.0
    for _, batch in validation_batches(setup.processor, model, encode_validation(setup.processor, records).table):
        labels = batch.pop("shift_labels", batch.get("labels"))
        logits = model(**batch).logits[labels != -100].float()
        labels = labels[labels != -100]
        total += F.cross_entropy(logits, labels, reduction="sum").item()
        right, count = right + (logits.argmax(-1) == labels).sum().item(), count + len(labels)
    scores = {"loss": total / count, "accuracy": right / count}
    if model.config.is_encoder_decoder:
        sources, targets = zip(*records, strict=True)
        outputs = translate(model, setup.processor.tokenizer, sources, batch_size=64, num_beams=4)
        scores |= {"bleu": bleu(outputs, targets), "outputs": outputs}
    return scores


def translate(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, sources: Sequence[str], batch_size: int, **options: Any
) -> list[str]:
    """Through `generate()`, in batches of similar length."""
    features, outputs = [{"input_ids": ids} for ids in tokenizer(list(sources))["input_ids"]], {}
    for rows, batch in batches_by_length(features, batch_size, tokenizer.pad_token_id, model.device):
        ids = model.generate(**batch, max_length=min(100, model.config.max_position_embeddings), **options)
        outputs.update(zip(rows, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
    return [outputs[row].strip() for row in range(len(features))]


def bleu(outputs: Sequence[str], targets: Sequence[str]) -> float:
    chinese = re.search("[一-鿿]", "".join(targets[:10]))
    return sacrebleu.corpus_bleu(outputs, [targets], tokenize="zh" if chinese else "13a").score


def lines(path: Path) -> list[str]:
    return [line for _, line in read_lines(Source(str(path)))]
