"""Runs the studies in `studies/` with `tercet compare`, and adds what its table does not show."""

import gzip
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import Figures, Places, main
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSeq2SeqLM, AutoTokenizer

from tercet.data.sources.source import Source
from tercet.experiments.runner import summarize
from tercet.hub.download import read_log
from tercet.inspection.report import before_training
from tercet.tasks.tagging.reader import read_tagged
from tercet.utils.plotting import points_of

STUDIES = Path(__file__).resolve().parent / "studies"
PARTS = STUDIES / "one_way.py"
PROMPTS, CONTEXT = 1000, 32


def _command(places: Places, *arguments: object) -> None:
    """The files name the corpora from within their folder."""
    command = [sys.executable, "-m", "tercet", *map(str, arguments)]
    subprocess.run(command, cwd=places.data, stdout=sys.stderr, check=True)


def study(name: str, places: Places) -> Figures:
    _command(places, "compare", STUDIES / f"{name}.yaml", "--parts", PARTS, "--output_dir", places.model.resolve())
    return {variant: result["summary"] | _course(_folders(places, variant)) for variant, result in _results(places)}


def _results(places: Places) -> Iterable[tuple[str, Figures]]:
    return json.loads((places.model / "results.json").read_bytes()).items()


def _folders(places: Places, variant: str) -> list[Path]:
    return [places.model / run["folder"] for run in dict(_results(places))[variant]["runs"] if not run["diverged"]]


def _course(folders: list[Path]) -> Figures:
    """How fast and how steadily it went: the validation loss on the way, and the training loss's worst setback."""
    logs = [read_log(folder / "log.jsonl") for folder in folders]
    on_the_way = zip(*(points_of(log, "eval_loss") for log in logs), strict=True)
    training = [np.array([loss for _, loss in points_of(log, "loss")]) for log in logs]
    return {
        "loss_by_step": {points[0][0]: summarize([loss for _, loss in points]) for points in on_the_way},
        "largest_rise": summarize([float((losses - np.minimum.accumulate(losses)).max()) for losses in training]),
    }


@torch.no_grad()
def _over_seeds(places: Places, variant: str, measure: Callable[[Path], float]) -> Figures | None:
    return summarize([measure(folder) for folder in _folders(places, variant)])


def positions(places: Places) -> Figures:
    """And how far the encoder's vector for 我 in 我打你 is from that in 你打我, as a share of its length.

    These models read English, and Chinese only as bytes that they never saw. So an English sentence is tried too.
    """

    def distance(words: Sequence[str], folder: Path) -> float:
        encoder = AutoModelForSeq2SeqLM.from_pretrained(folder).get_encoder()
        tokenizer = AutoTokenizer.from_pretrained(folder)
        me, hit, you = (tokenizer.encode(word, add_special_tokens=False) for word in words)
        first, second = encoder(torch.tensor([me + hit + you, you + hit + me])).last_hidden_state
        return ((first[: len(me)] - second[-len(me) :]).norm() / first[: len(me)].norm()).item()

    figures = study("positions", places)
    return figures | {
        "".join(words).strip(): {variant: _over_seeds(places, variant, partial(distance, words)) for variant in figures}
        for words in ("我打你", (" dog", " chases", " man"))
    }


def families(places: Places) -> Figures:
    """And each family as a writer: how often it guesses the next token of unseen Wikipedia text from its left alone.

    The encoders are also made taggers. BERT's first weights, fine-tuned alike, show what pretraining gave either task.
    """
    seen = gzip.decompress((places.data / "zhwiki/text.txt.gz").read_bytes()).decode()
    sentences = read_tagged(Source(str(places.data / "uner_zh/train.iob2.gz")))
    texts = [sentence.text for sentence in sentences if sentence.text[:CONTEXT] not in seen]

    def accuracy(writes: bool, folder: Path) -> float:
        model = (AutoModelForCausalLM if writes else AutoModelForMaskedLM).from_pretrained(folder)
        tokenizer = AutoTokenizer.from_pretrained(folder)
        rows = tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        rows = [row[: CONTEXT + 1] for row in rows if len(row) > CONTEXT][:PROMPTS]
        assert len(rows) == PROMPTS
        # BERT gets no [SEP], which would tell it that the text ends there.
        given = [row[:-1] if writes else [tokenizer.cls_token_id, *row[:-1], tokenizer.mask_token_id] for row in rows]
        guesses = torch.cat([model(ids).logits[:, -1].argmax(-1) for ids in torch.tensor(given).split(32)])
        return (guesses == torch.tensor(rows)[:, -1]).float().mean().item()

    figures = study("families", places)
    writers = {
        variant: _over_seeds(places, variant, partial(accuracy, variant == "gpt")) for variant in ("bert", "gpt")
    }
    encoders = ("bert", "one-way", "whole-word")
    taggers = {variant: _over_seeds(places, variant, partial(_tagger_f1, places, False)) for variant in encoders}
    untrained = {
        "then_accuracy": _over_seeds(places, "bert", partial(_untrained_accuracy, places)),
        "tagger_f1": _over_seeds(places, "bert", partial(_tagger_f1, places, True)),
    }
    return figures | {"next_token_accuracy": writers, "tagger_f1": taggers, "without_pretraining": untrained}


def _untrained(folder: Path) -> Path:
    start = folder.with_name(f"{folder.name}-untrained")
    before_training(AutoModelForMaskedLM.from_pretrained(folder), folder)[0].save_pretrained(start)
    AutoTokenizer.from_pretrained(folder).save_pretrained(start)
    return start


def _fine_tuned(places: Places, start: Path, name: str, *arguments: object) -> Figures:
    folder = start.resolve().with_name(f"{start.name}-{name}")
    if not (folder / "metrics.json").exists():
        given = ["--model_name_or_path", start.resolve(), "--output_dir", folder, "--overwrite_output_dir"]
        _command(places, "train", *arguments, *given)
    return json.loads((folder / "metrics.json").read_bytes())


def _untrained_accuracy(places: Places, folder: Path) -> float:
    options = f"{folder.resolve()}-then/run.yaml"
    return _fine_tuned(places, _untrained(folder), "then", "classify", "--options", options)["accuracy"]


def _tagger_f1(places: Places, untrained: bool, folder: Path) -> float:
    files = ["--train_file", "uner_zh/train.iob2.gz", "--validation_file", "uner_zh/dev.iob2.gz"]
    given = ["--num_train_epochs", 3, "--max_seq_length", 128, "--seed", folder.name.removeprefix("seed-")]
    start = _untrained(folder) if untrained else folder
    return _fine_tuned(places, start, "tagger", "tag", *files, *given, "--optimizer", "adamw", "--parts", PARTS)["f1"]


if __name__ == "__main__":
    plain = {path.stem: partial(study, path.stem) for path in sorted(STUDIES.glob("*.yaml"))}
    main(__doc__, plain | {"positions": positions, "families": families})
