"""Carries out `--do_predict`: the trained model predicts for the test data, and is scored if that has labels."""

import json
from pathlib import Path
from typing import Any

from ..data.sources.datasets import open_dataset
from ..data.sources.resolve import content_digest, find_sources
from ..data.sources.source import Source
from ..errors import TercetError
from ..inference.evaluate import evaluate
from ..inference.predict import predict
from ..inference.translate import translate
from ..options.groups import TABLE_OPTIONS
from ..options.keywords import options_among
from ..storage.files import replacing_output
from ..training.setup.request import RunRequest
from ..utils.logging import logger


def find_test_data(request: RunRequest) -> Any:
    """Return the test files or the dataset's test split. What is missing is refused before the run trains."""
    if files := request.values.get("test_file"):
        sources = find_sources(files, Source(""), "test")
        content_digest(sources)  # reads each file
        return [Path(source.name) for source in sources] if isinstance(files, list) else Path(files)
    data = request.data
    splits = open_dataset(data.dataset_name, data.dataset_config_name, data.streaming)
    for name in ("test", "test_matched"):  # the second is MNLI's
        if isinstance(splits, dict) and name in splits:
            return splits[name]
    raise TercetError(f"{data.dataset_name} has no split 'test' for --do_predict. Give --test_file.")


def predict_test_data(request: RunRequest, data: Any) -> None:
    """Write a line for each test example into the model's folder, and the scores to predict_results.json."""
    folder = Path(request.output.output_dir)
    reading = options_among(request.values, [name for name in TABLE_OPTIONS if name != "columns"])
    reading["device"] = request.runtime.device
    writes_text = request.task_spec.is_parallel
    path = folder / ("generated_predictions.txt" if writes_text else "predictions.jsonl")
    size = options_among({"batch_size": request.output.eval_batch_examples}, ["batch_size"])
    with replacing_output(path) as new, new.open("w", encoding="utf-8") as stream:
        (translate if writes_text else predict)(folder, data, output=stream, **reading, **size)
    logger.info(f"The predictions for the test data are in {path}")
    labels = options_among(request.values, ("columns", "label_columns", "label_names", "skip_bad_rows"))
    try:
        metrics = evaluate(folder, data, **reading, **labels)
    except TercetError as error:
        logger.warning(f"The test data is not scored, as is usual if it has no labels. {error}")
        return
    if "new_labels" in metrics and not metrics["f1"]:  # as where each test row has the label -1
        logger.warning("The test data is not scored, since it has none of the model's labels.")
        return
    with replacing_output(folder / "predict_results.json") as new:
        new.write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", "utf-8")
    logger.info(f"Their scores are in {folder / 'predict_results.json'}")
