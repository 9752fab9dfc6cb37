"""Forecasts of two series that statsmodels ships, scored on their last fifth, which no run sees."""

import json

from harness import Figures, Places, evaluate, main, spread, train
from statsmodels.datasets import co2 as mauna_loa
from statsmodels.datasets import sunspots as yearly_sunspots

SEEDS = 3


def _score(places: Places, table: str, **options: object) -> Figures:
    header, *rows = table.splitlines(keepends=True)
    cut, runs = len(rows) * 4 // 5, []
    seen, unseen = (places.model.with_suffix(f".{name}.csv") for name in ("train", "test"))
    seen.write_text("".join([header, *rows[:cut]]))
    for seed in range(SEEDS):
        train("forecast", places, train_file=seen, seed=seed, **options)
        config = json.loads((places.model / "config.json").read_text())
        unseen.write_text("".join([header, *rows[cut - config["context_length"] :]]))  # the first rows are only history
        runs.append(evaluate(places, unseen))
    errors = {name: spread([run[name] for run in runs]) for name in runs[0] if name.endswith(("mae", "rmse"))}
    settings = {name: config[name] for name in ("context_length", "horizon", "season")}
    return settings | errors | {"met": errors["mae"]["most"] < errors["seasonal_naive_mae"]["least"]}


def co2(places: Places) -> Figures:
    return _score(places, mauna_loa.load().data.to_csv(index_label="date"))


def sunspots(places: Places) -> Figures:
    return _score(places, yearly_sunspots.load().data.to_csv(index=False), season=11)


if __name__ == "__main__":
    main(__doc__, {run.__name__: run for run in (co2, sunspots)})
