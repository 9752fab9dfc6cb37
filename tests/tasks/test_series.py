import gzip

import numpy as np
import pytest
from helpers import write_lines

from tercet import TercetError
from tercet.data.sources.source import Source
from tercet.tasks.forecasting.reader import read_series


def read(tmp_path, lines, name="series.csv", **settings):
    return read_series(source := Source(write_lines(tmp_path / name, lines), **settings)), source.counts


@pytest.mark.parametrize(
    ("times", "step", "following", "season"),
    [
        ("2020-01-30|2020-01-31|2020-02-01", "1 days", "2020-02-02", 7),
        ("20200130|20200131|20200201", "1 days", "2020-02-02", 7),
        ("2020/1/4|2020/1/11|2020/1/18", "7 days", "2020-01-25", 52),
        ("2019年11月|2019年12月|2020年1月", "1 months", "2020-02-01", 12),
        ("201911|201912|202001", "1 months", "2020-02-01", 12),
        ("2019-11-30|2019-12-31|2020-01-31", "1 months", "2020-02-29", 12),
        ("2019Q3|2019Q4|2020Q1", "3 months", "2020-04-01", 4),
        ("2020-01-01 7:00|2020-01-01 08:00|2020-01-01T09:00:00", "3600 seconds", "2020-01-01 10:00:00", 24),
        (
            "2020-03-29T00:00+01:00|2020-03-29T01:00+01:00|2020-03-29T03:00+02:00",
            "3600 seconds",
            "2020-03-29 02:00:00+00:00",
            24,
        ),
        ("1700.0|1701.0|1702.0", "1 units", "1703", 1),
    ],
)
def test_times(times, step, following, season, tmp_path):
    series, _ = read(tmp_path, ["When,Sales", *(f"{time},{value}" for value, time in enumerate(times.split("|")))])
    assert (series.channels, series.values.tolist()) == (["sales"], [[0], [1], [2]])
    assert (str(series.clock), series.clock.time(3), series.clock.usual_season) == (step, following, season)


def test_rounded_fractions_of_a_year_stay_on_their_steps(tmp_path):
    series, _ = read(tmp_path, [f"{1958 + month / 12:.3f},{month}" for month in range(700) if month != 5])
    assert series.values[-1] == 699 == len(series.values) - 1


def test_spellings_of_one_table(tmp_path):
    rows = [(f"2020-01-0{day}", day, day / 2) for day in range(1, 5)]
    spellings = {
        "plain.csv": ["date,a,b", *(",".join(map(str, row)) for row in rows)],
        "title.csv": ["Sales of 2020;;", "", "DATE;A;B", ";kg;$", *(";".join(map(str, row)) for row in rows)],
        "index.csv": [",shop,date,a,b", *(f"{number},x,{','.join(map(str, row))}" for number, row in enumerate(rows))],
        "bare.tsv": ["\t".join(map(str, row)) for row in rows],
        "rows.jsonl": [dict(zip(("a", "date", "b"), (row[1], row[0], row[2]), strict=True)) for row in rows],
    }
    for name, lines in spellings.items():
        assert read(tmp_path, lines, name)[0].values.tolist() == [list(row[1:]) for row in rows], name
    (packed := tmp_path / "plain.csv.gz").write_bytes(
        gzip.compress((tmp_path / "plain.csv").read_text().encode("utf-16"))
    )
    assert read_series(Source(str(packed), ["date", "b"])).values[:, 0].tolist() == [0.5, 1, 1.5, 2]


def test_order_and_gaps_are_repaired_and_counted(tmp_path):
    series, counts = read(tmp_path, ["t,x", "3,30", "1,10", "2,NA", "6,60", "5,50"])
    np.testing.assert_array_equal(series.values[:, 0], [10, np.nan, 30, np.nan, 50, 60])
    assert sorted(counts.repaired.values()) == [2, 2]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["2020-01-01,1", "yesterday,2"], "line 3: cannot read the time 'yesterday'"),
        (["03/04/2020,1", "04/04/2020,2"], "line 2: cannot read the time '03/04/2020'"),
        (["2020-02-30,1", "2020-03-01,2"], "line 2: cannot read the time"),
        (["1,1", "2,2", "1,3"], "line 4 has the same time as .*line 2"),
        (["1,1", "2,1 kg"], "line 3: '1 kg' in column x is not a number"),
        (["1,1", "2,inf"], "line 3: 'inf'"),
        (["1,1", "2,1,5"], "line 3: 3 columns"),
        (["1,1", "2,1", "3,1", "4,1", "4.5,1"], "line 6: this time lies between the steps"),
        (["1,1", "2,1", "3,1", "9000000000,1"], "longest gap follows .*line 4"),
        (["1,1", "2020-01-01,1"], "line 3: numbers, dates"),
        (["1,1"], "fewer than two"),
        ([], "no examples"),
    ],
)
def test_refusals(lines, message, tmp_path):
    with pytest.raises(TercetError, match=message):
        read(tmp_path, ["t,x", *lines])


@pytest.mark.parametrize("spelling", ["1,5", "1,235", "1 235", "$3", "7 kg", "12%"])
def test_a_column_of_numbers_in_another_spelling_is_refused_and_not_passed_over(spelling, tmp_path):
    with pytest.raises(TercetError, match="in column b is not a number"):
        read(tmp_path, ["t;a;b", f"1;1;{spelling}", f"2;2;{spelling}"])
