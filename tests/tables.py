"""Small tables for the readers' tests, and what `tercet data` makes of them."""

import csv
import io

import tercet

THINGS = ["umbrella", "lamp", "kettle", "chair", "backpack", "towel"]
VERDICTS = [
    ("is sturdy", "很结实"),
    ("has a hole in it", "漏了一个洞"),
    ("works very well", "比想的还好用"),
    ("broke", "坏了"),
]
ENGLISH = [f"This {thing} {verdict}." for thing in THINGS for verdict, _ in VERDICTS]
CHINESE = [
    f"这个{thing}{verdict}。" for thing in ["雨伞", "台灯", "水壶", "椅子", "背包", "毛巾"] for _, verdict in VERDICTS
]
MOODS = ["good", "bad"] * 12


def as_csv(rows, delimiter=",", **dialect):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def write_csv(path, rows, delimiter=",", encoding="utf-8", **dialect):
    path.write_bytes(as_csv(rows, delimiter, **dialect).encode(encoding))
    return str(path)


def described(task, path, **options):
    return tercet.describe_data(task, train_file=path, **options)


def first(task, path, examples=24, **options):
    """The first record, of a file that must give this many."""
    found = described(task, path, **options)
    assert found["examples"] == examples
    return found["records"][0]
