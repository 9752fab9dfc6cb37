"""Fine-tunes pretrained BERTs on real labelled data, with default options and a time limit."""

import gzip
import json
from pathlib import Path
from typing import Any

import transformers as hf
from harness import Figures, Places, main, train

from tercet.architectures.loading import load
from tercet.data.sources.source import Source
from tercet.export.to_transformers import as_stock
from tercet.pipelines.question_answering import QuestionAnsweringPipeline
from tercet.tasks.question_answering.reader import read_questions
from tercet.tasks.tagging.prediction import find_entities
from tercet.tasks.tagging.reader import read_tagged
from tercet.tasks.torch_engine import TorchEngine

CHINESE = "google-bert/bert-base-chinese"
COMPARED = 40  # examples on which the stock class must predict the same


def fine_tune(task: str, places: Places, base: str, training: Path, validation: Path, minutes: float) -> Figures:
    """The published development set is the validation file."""
    files = {"train_file": training, "validation_file": validation}
    return train(task, places, model_name_or_path=base, max_minutes=minutes, **files)


def stock_twin(ours: hf.PreTrainedModel) -> hf.PreTrainedModel:
    """The stock class with our trained weights, and the length of our windows."""
    stock = as_stock(ours.cpu())
    stock.config.input_length = ours.config.input_length
    return stock


def without_scores(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{key: value for key, value in result.items() if key != "score"} for result in results]


def sst2(places: Places) -> Figures:
    data = places.data / "sst2"
    run = fine_tune("classify", places, "google-bert/bert-base-uncased", data / "train.txt.gz", data / "dev.txt.gz", 18)
    return run | {"met": run["accuracy"] >= 0.90}


def chnsenticorp(places: Places) -> Figures:
    data = places.data / "chnsenticorp"
    run = fine_tune("classify", places, CHINESE, data / "train.tsv.gz", data / "dev.tsv.gz", 22)
    return run | {"met": run["train_examples"] == 9600 and run["accuracy"] >= 0.91}


def wnut17(places: Places) -> Figures:
    data = places.data / "wnut17"
    run = fine_tune("tag", places, "google-bert/bert-base-cased", data / "train.conll.gz", data / "dev.conll.gz", 12)
    return run | {"met": run["f1"] >= 0.50}


def uner_zh(places: Places) -> Figures:
    data = places.data / "uner_zh"
    run = fine_tune("tag", places, CHINESE, data / "train.iob2.gz", data / "dev.iob2.gz", 3)
    ours, tokenizer = load(str(places.model))
    texts = [record.text for record in read_tagged(Source(str(data / "dev.iob2.gz")))][:COMPARED]
    found, expected = (
        list(map(without_scores, find_entities(TorchEngine(model, tokenizer), texts)))
        for model in (ours, stock_twin(ours))
    )
    return run | {"met": any(found) and found == expected}


def cmrc2018(places: Places) -> Figures:
    """Trains on the trial set. Reading the whole development set would take longer than the run: a 20th is scored."""
    data, sample = places.data / "cmrc2018", places.model.with_suffix(".json")
    articles = json.loads(gzip.decompress((data / "dev.json.gz").read_bytes()))["data"]
    sample.write_text(json.dumps({"data": articles[::20]}), encoding="utf-8")
    run = fine_tune("qa", places, CHINESE, data / "trial.json.gz", sample, 10)
    ours, tokenizer = load(str(places.model))
    questions = [record._asdict() for record in read_questions(Source(str(sample)))][: COMPARED // 2]
    found, expected = (
        without_scores(QuestionAnsweringPipeline(model=model, tokenizer=tokenizer, device=ours.device)(questions))
        for model in (ours, stock_twin(ours))
    )
    return run | {"met": found == expected}


if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in (sst2, chnsenticorp, wnut17, uner_zh, cmrc2018)})
