"""The report in real Chromium. Every test also fails on a console error or a network request."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import Error, expect, sync_playwright
from transformers import AutoTokenizer

import tercet

HOSTILE = '</script><img src="x" onerror="alert(1)"><!-- $script'


@pytest.fixture(scope="module")
def browser():
    found = filter(
        None, map(shutil.which, (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"))
    )
    with sync_playwright() as playwright:
        try:
            yield playwright.chromium.launch(executable_path=(program := next(found, None)))
        except Error:
            if program:
                raise
            pytest.skip("there is no Chromium; `make test` installs one, or set CHROMIUM")


@pytest.fixture
def opened(browser, tmp_path):
    page, faults = browser.new_page(), []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: request.url != (tmp_path / "page.html").as_uri() and faults.append(request.url))

    def show(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def translation(translator):
    return tercet.inspect(translator.folder, ["red cat runs today.", "blue cat."])


def test_the_slider_and_the_timeline_move_through_training(opened, translation, translator):
    replay = [json.loads(line) for line in Path(translator.folder, "replay.jsonl").read_text().splitlines()]
    page = opened(translation.html())
    expect(page.locator("#moment .said")).to_have_text(replay[-1]["output"])
    page.get_by_role("slider").press("Home")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.locator("#moment h2")).to_contain_text(f"Step {replay[1]['step']},")
    page.locator(".timeline button").nth(3).click()
    assert page.locator("#moment .said").text_content() == replay[3]["output"]
    expect(page.get_by_role("slider")).to_have_value("3")
    page.locator(".curve").click(position={"x": 45, "y": 100})
    expect(page.locator("#moment h2")).to_have_text("Step 0, before training")


def test_a_shown_weight_is_the_models(opened, translation, translator):
    page = opened(translation.html())
    page.get_by_role("tab", name="Heads").click()
    page.locator("select[name=kind]").select_option("cross")
    page.get_by_label("Layer 2, head 2").click()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#detail h2").first).to_have_text("Layer 2, head 3")
    page.locator("#detail canvas").first.focus()
    for key in ("ArrowDown", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    model = tercet.TercetSeq2SeqForConditionalGeneration.from_pretrained(translator.folder)
    ids = AutoTokenizer.from_pretrained(translator.folder)("red cat runs today.", return_tensors="pt").input_ids
    out = model(ids, decoder_input_ids=model.generate(ids, num_beams=1)[:, :-1], output_attentions=True)
    shown = float(page.locator("#tip").text_content().rpartition(" ")[2])
    assert shown == pytest.approx(out.cross_attentions[1][0, 2, 1, 2].item(), abs=1e-4)
    page.locator("#detail canvas").last.hover()
    expect(page.locator("#tip")).to_have_text(re.compile(r"→ .*: 0\.\d{4}"))


def test_a_token_shows_only_its_own_lines(opened, translation):
    page = opened(translation.html())
    page.get_by_role("tab", name="Alignment").click()
    weights = translation.attention["cross"].mean((0, 1))
    page.locator(".links .token").first.hover()
    assert page.locator(".links path:not([style*=none])").count() == (weights[:, 0] >= 0.02).sum()


@pytest.mark.parametrize("family", ["translator", "bert", "gpt"])
def test_every_view_opens_by_keyboard_in_both_themes_and_text_stays_text(family, opened, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(family).folder, tmp_path / "<b>模型")
    with (folder / "replay.jsonl").open("a") as replay:
        replay.write(json.dumps({"step": 999, "loss": 1, "output": HOSTILE}) + "\n")
    page = opened(tercet.inspect(folder, ["</script> red cat", "cat"]).html())
    assert (page.locator("h1").text_content(), page.locator("#moment .said").text_content()) == ("<b>模型", HOSTILE)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("html")).to_have_attribute("data-theme", scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.get_by_role("tab").first.focus()
        for tab in [*page.get_by_role("tab").all()[1:], page.get_by_role("tab").first]:
            page.keyboard.press("ArrowRight")
            expect(tab).to_have_attribute("aria-selected", "true")
            assert page.locator("main .legend").count() and not page.locator("img").count()
            assert not re.search("undefined|NaN|null", page.locator("main").text_content())
    assert len(backgrounds) == 2


def test_a_notebook_shows_the_same_page(opened, translation):
    frame = opened(f'<link rel="icon" href="data:,">{translation._repr_html_()}').frame_locator("iframe")
    frame.get_by_role("tab", name="Heads").click()
    expect(frame.locator("#detail h2").first).to_have_text("Layer 1, head 1")
