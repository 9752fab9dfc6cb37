"""A classifier's and a tagger's report.html in real Chromium. A console error or a network request fails a test."""

import csv
import random
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from helpers import SMALL, sentences
from playwright.sync_api import expect

import tercet

HOSTILE = '</script><img src="x" onerror="alert(1)"><!-- $script {count}'
LABELS = [HOSTILE, *(f"why_is_my_card_payment_or_transfer_still_pending_{number}" for number in range(76))]


def train(task, folder, **options):
    options |= {"ngrams": False} if task == "classify" else {}  # so that there are many mistakes
    metrics = tercet.train(task, output_dir=folder, config_overrides=SMALL, max_steps=2, **options)
    with (folder / "errors.csv").open(encoding="utf-8-sig", newline="") as file:
        errors = list(csv.DictReader(file))
    return SimpleNamespace(metrics=metrics, errors=errors, html=(folder / "report.html").read_text("utf-8"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("private"), random.Random(0)
    rows = [(f"topic{number % 77} {number} {HOSTILE}", LABELS[number % 77]) for number in range(77 * 5)]
    rows[::3] = [(text, generator.choice(LABELS[:4])) for text, _ in rows[::3]]
    with (folder / "tickets.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return train("classify", folder / "<b>intents", train_file=folder / "tickets.csv", holdout="stratified")


def test_the_page_names_the_model_and_the_data_and_lists_the_mistakes_as_text(opened, run):
    page = opened(run.html)
    assert page.locator("h1").text_content() == "<b>intents"
    expect(page.locator("#about")).to_contain_text(f"{run.metrics['train_examples']} examples from tickets.csv")
    assert "private0" not in run.html  # the folder
    expect(page.locator(".lead").first).to_have_text(run.metrics["verdict"])
    expect(page.locator("footer")).to_contain_text(f"{run.metrics['validation_examples']} examples were held out")
    while page.get_by_role("button", name="Show more").is_visible():
        page.get_by_role("button", name="Show more").click()
    assert page.locator(".mistakes p").all_text_contents() == [row["text"] for row in run.errors]
    expect(page.locator(".mistakes li").first).to_contain_text(f"row {run.errors[0]['row']}your label")
    assert HOSTILE in page.locator("#labels tbody th").all_text_contents() and not page.locator("img").count()

    pairs = Counter(f"{row['label']} → {row['predicted_label']}" for row in run.errors)
    counts = list(map(int, page.locator("#pairs td").all_text_contents()))
    assert counts == [count for _, count in pairs.most_common(10)]
    assert [pairs[name] for name in page.locator("#pairs tbody th").all_text_contents()] == counts
    page.locator("#pairs button").first.click()
    expect(page.locator(".mistakes li")).to_have_count(counts[0])
    expect(page.locator(".mistakes li").first).to_be_in_viewport()


def test_the_curve_ends_with_the_accuracy_on_all_rows(opened, run):
    page = opened(run.html)
    chart = page.locator("#trust .picture")
    chart.hover(position={"x": chart.bounding_box()["width"] - 1, "y": 50})
    expect(page.locator("#tip")).to_have_text(re.compile(rf"100% of the rows .* {run.metrics['accuracy']:.3f}"))


def test_the_thresholds_for_review_are_listed(opened, run):
    rows = opened(run.html).locator("#trust tbody tr")
    assert [level["share"] for level in run.metrics["review"]] == [0] * 5  # two steps can promise nothing
    expect(rows).to_have_text([f"{target}%–0%" for target in (80, 90, 95, 98, 99)])


@pytest.mark.parametrize("locale", ["en-US", "zh-CN"])
def test_77_long_labels_fit_a_phone(locale, opened, run):
    page = opened(run.html, viewport={"width": 390, "height": 700}, locale=locale)
    too_wide = "(nodes) => nodes.filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.className)"
    assert page.locator("html, .card, .scroller").evaluate_all(too_wide) == []
    own_text = page.locator("#about, .lead, h2, .note, thead th:not(:empty), footer dd, [role=status]:visible")
    assert {bool(re.search("[一-鿿]", text)) for text in own_text.all_text_contents()} == {locale == "zh-CN"}
    assert not re.search("undefined|NaN|null|false", page.locator("body").inner_text())


@pytest.mark.slow
@pytest.mark.parametrize("task", ["tag", "classify"])
def test_entities_and_several_labels_have_a_page_too(task, opened, tmp_path):
    generator = random.Random(0)
    rows = [{"tokens": words, "tags": generator.choices(["O", "B-A", "B-B"], k=4)} for words in sentences(200)]
    if task == "classify":
        rows = [{"text": " ".join(row["tokens"]), "labels": sorted({*row["tags"]} - {"O"})} for row in rows]
    run = train(task, tmp_path / "model", train_file=rows)
    page = opened(run.html)
    expect(page.locator(".mistakes li").first).to_contain_text(f"your label: {run.errors[0]['label'] or '(none)'}")
    expect(page.locator("#pairs")).to_contain_text("(none)")
    assert not re.search("undefined|NaN|null|false", page.locator("body").inner_text())
