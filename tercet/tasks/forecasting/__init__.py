"""Forecasting a numeric series. An example is a window of the past, with the values that follow it."""

from dataclasses import dataclass

from ...configuration.heads import FORECAST
from ...options.fields import fields_of, option
from ...options.groups import TokenizerOptions
from ..spec import TaskSpec


@dataclass(frozen=True)
class ForecastOptions:
    horizon: int | None = option("Number of time steps to forecast.", otherwise="one season")
    season: int | None = option("Number of time steps in one cycle of the series.", otherwise="chosen from the dates")


SPEC = TaskSpec(
    name="forecast",
    summary="Train a forecaster on a table of times and numbers.",
    example="--train_file sales.csv --output_dir sales --horizon 6",
    task_class=f"{__name__}.task:ForecastTask",
    predictor_class=f"{__name__}.task:ForecastPredictor",
    heads=(FORECAST,),
    options=ForecastOptions,
    excluded_options=(
        *fields_of(TokenizerOptions),
        "streaming",
        "model_name_or_path",
        "recipe",
        "label_smoothing_factor",
    ),
    fixed_options={"cache": False},  # there is nothing to tokenize
    validation_share=0.2,
    has_tokenizer=False,
)
