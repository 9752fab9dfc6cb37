"""The report in real Chromium. Every test also fails on a console error or a network request."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import ROOT, small_model
from playwright.sync_api import expect
from transformers import AutoTokenizer

import tercet
from tercet.configuration.heads import HEADS

HOSTILE = '</script><img src="x" onerror="alert(1)"><!-- $script {step}'
PHONE = {"width": 390, "height": 700}
TEXT_FILES = [yaml.safe_load(path.read_bytes()) for path in ROOT.glob("tercet/inspection/page/*.yaml")]
TEXTS = {name: text for texts in TEXT_FILES for name, text in texts.items()}


def each_view(page):
    for tab in page.get_by_role("tab").all():
        tab.click()
        yield page.locator("main")


def settle(page):
    """Wait until the page has handled its scroll events."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def with_details(report, **details):
    return replace(report, _details=report._details | details)


def number_in_the_tip(page):
    expect(page.locator("#tip")).to_be_visible()
    return float(page.locator("#tip").text_content().rpartition(" ")[2])


@pytest.fixture(scope="module")
def long_text(chinese_tokenizer):
    model = small_model("bert", vocab_size=len(chinese_tokenizer), max_position_embeddings=64)
    return tercet.inspect(model, "我爱吃苹果，苹果也爱我。" * 4, tokenizer=chinese_tokenizer)


@pytest.fixture(scope="module")
def translation(translator):
    return tercet.inspect(translator.folder, ["red cat runs today.", "blue cat."])


def test_the_slider_and_the_timeline_move_through_training(opened, translation, translator):
    replay = [json.loads(line) for line in Path(translator.folder, "replay.jsonl").read_text().splitlines()]
    page = opened(translation.html())
    expect(page.locator("#moment .said")).to_have_text(replay[-1]["output"])
    page.get_by_role("slider").press("Home")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.locator("#moment h2")).to_have_text(f"Step {replay[1]['step']}")
    page.locator(".timeline button").nth(3).click()
    assert page.locator("#moment .said").text_content() == (replay[3]["output"] or "writes nothing")
    expect(page.get_by_role("slider")).to_have_value("3")
    page.locator(".chart .picture").click(position={"x": 2, "y": 100})
    expect(page.locator("#moment h2")).to_have_text("Step 0, before training")


def test_a_shown_weight_is_the_models(opened, translation, translator):
    page = opened(translation.html())
    page.get_by_role("tab", name="Heads").click()
    page.locator("select[name=kind]").select_option("cross")
    page.get_by_label("Layer 2, head 2").click()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#detail h2").first).to_have_text("Layer 2, head 3")
    page.locator("#detail .picture").first.focus()
    for key in ("ArrowDown", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    model = tercet.TercetSeq2SeqForConditionalGeneration.from_pretrained(translator.folder)
    ids = AutoTokenizer.from_pretrained(translator.folder)("red cat runs today.", return_tensors="pt").input_ids
    out = model(ids, decoder_input_ids=model.generate(ids, num_beams=1)[:, :-1], output_attentions=True)
    assert number_in_the_tip(page) == pytest.approx(out.cross_attentions[1][0, 2, 1, 2].item(), abs=1e-4)
    page.locator("#detail canvas").last.hover()
    expect(page.locator("#tip")).to_have_text(re.compile(r"→ .*: 0\.\d{4}"))


def test_a_token_shows_only_its_own_lines(opened, translation):
    page = opened(translation.html())
    page.get_by_role("tab", name="Alignment").click()
    weights = translation.attention["cross"].mean((0, 1))
    page.locator(".links .token").first.hover()
    assert page.locator(".links").first.locator("path:not([style*=none])").count() == (weights[:, 0] >= 0.02).sum()


def test_a_click_on_a_token_holds_until_the_next_click(opened, translation):
    page = opened(translation.html(), "#alignment")
    drawn = translation.attention["cross"].mean((0, 1)) >= 0.02
    tokens, lines = page.locator(".links .token"), page.locator(".links").first.locator("path:not([style*=none])")
    for expected in (drawn[:, 0].sum(), drawn.sum()):
        tokens.first.click()
        tokens.nth(1).hover()
        page.locator("h1").click()
        assert lines.count() == expected
    assert drawn[:, 0].sum() < drawn.sum()


def test_a_tapped_head_comes_into_view(opened, translation):
    page = opened(translation.html(), "#heads", viewport=PHONE, has_touch=True, is_mobile=True)
    page.get_by_label("Layer 1, head 2").tap()
    expect(page.locator("#detail h2")).to_have_text("Layer 1, head 2")
    for part in ("#detail h2", "#detail .picture"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=0.99)


def test_the_list_of_snapshots_stays_still_under_the_pointer_and_follows_the_slider(opened, translation):
    replay = [{"step": step, "output": "a"} for step in range(40)]
    page = opened(with_details(translation, replay=replay).html())
    settle(page)
    entry = page.locator(".timeline button").nth(32)
    entry.hover()
    before = entry.bounding_box()
    entry.click()
    settle(page)
    assert entry.bounding_box() == before
    page.get_by_role("slider").press("Home")
    expect(page.locator(".timeline button").first).to_be_in_viewport(ratio=0.9)


@pytest.mark.parametrize(
    "text", ["我爱吃苹果。", "他在家里看了一本书，也吃了饭。", "苹果发布了新手机。", "I am so unhappily wed."]
)
def test_the_example_of_whole_word_masking_masks_a_word_of_several_tokens(text, opened, chinese_tokenizer):
    model = small_model("bert", vocab_size=len(chinese_tokenizer), max_position_embeddings=64)
    page = opened(tercet.inspect(model, text, tokenizer=chinese_tokenizer).html(), "#inputs")
    words = page.locator("h3:text('whole word') + .tokens > span:has(mark)").all_text_contents()
    assert max(word.count("[MASK]") for word in words) > 1
    assert {word.replace("[MASK]", "") for word in words} == {""}


@pytest.mark.slow
@pytest.mark.parametrize("family", ["translator", "bert", "gpt"])
def test_every_view_opens_by_keyboard_in_both_themes_and_text_stays_text(family, opened, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(family).folder, tmp_path / "<b>模型")
    with (folder / "replay.jsonl").open("a") as replay:
        replay.write(json.dumps({"step": 999, "loss": 1, "output": HOSTILE}) + "\n")
    page = opened(tercet.inspect(folder, ["</script> red cat", "cat"]).html())
    assert (page.locator("h1").text_content(), page.locator("#moment .said").text_content()) == ("<b>模型", HOSTILE)
    assert "Tercet" not in page.locator("#about").text_content()
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("html")).to_have_attribute("data-theme", scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.get_by_role("tab").first.focus()
        for tab in [*page.get_by_role("tab").all()[1:], page.get_by_role("tab").first]:
            page.keyboard.press("ArrowRight")
            expect(tab).to_have_attribute("aria-selected", "true")
            assert page.locator("main .card").count() == page.locator("main .card > h2 + .note").count()
            assert page.locator("main .legend").count() and not page.locator("img").count()
            assert not re.search("undefined|NaN|null", page.locator("main").text_content())
    assert len(backgrounds) == 2


def test_a_notebook_shows_the_same_page(opened, translation):
    frame = opened(f'<link rel="icon" href="data:,">{translation._repr_html_()}').frame_locator("iframe")
    frame.get_by_role("tab", name="Heads").click()
    expect(frame.locator("#detail h2").first).to_have_text("Layer 1, head 1")


def test_a_weight_has_one_colour_before_and_after_training(opened, translation):
    now, before = (np.full_like(translation.attention["cross"], 0.1) for _ in range(2))
    now[..., 1] = 0.87
    report = replace(
        translation,
        attention=translation.attention | {"cross": now},
        attention_before=translation.attention_before | {"cross": before},
    )
    page = opened(report.html(), "#alignment")
    first_two_cells = (
        """(maps) => maps.map((map) => [0, 1].map((x) => map.getContext("2d").getImageData(x, 0, 1, 1).data.join()))"""
    )
    expect(page.locator("main h2")).to_have_text(["Now", "Before training"])
    (weak, strong), untrained = page.locator("main canvas").evaluate_all(first_two_cells)
    assert untrained == [weak, weak] and weak != strong
    page.get_by_role("tab", name="Heads").click()
    page.locator("select[name=kind]").select_option("cross")
    assert page.locator("#detail canvas").evaluate_all(first_two_cells) == [[weak, strong], [weak, weak]]
    page.locator("select[name=when]").select_option(label="before training")
    assert page.locator(".heads canvas").evaluate_all(first_two_cells)[0] == [weak, weak]


def test_a_snapshot_and_the_tip_show_the_same_loss_even_in_a_long_log(opened, translation):
    log = [{"step": 2 * number, "loss": 10 / number} for number in range(1, 3001)]
    replay = [{"step": step, "loss": 99, "output": "a"} for step in (8, 6000)]
    page = opened(with_details(translation, log=log, replay=replay).html())
    dot = page.locator(".chart circle").first.bounding_box()
    page.mouse.click(dot["x"] + dot["width"] / 2, dot["y"] - 20)
    expect(page.locator("#moment h2")).to_have_text("Step 8")
    for place in ("#tip", "#moment .losses"):
        expect(page.locator(place)).to_have_text("Training loss, mean of steps 7 to 8: 2.500")
    assert "99" not in page.locator("#moment").text_content()


def test_each_output_is_named_and_marked(opened, translation):
    replay = [{"step": step, "output": text, "expected": "红猫"} for step, text in enumerate(["", "红", "红猫"])]
    page = opened(with_details(translation, replay=[*replay, {"step": 3, "output": "free text"}]).html())
    expect(page.locator(".timeline button")).to_have_text(
        ["0writes nothing✗ wrong", "1红✗ wrong", "2红猫✓ right", "3free text"]
    )
    page.get_by_role("slider").press("Home")
    expect(page.locator("#moment")).to_contain_text("writes nothing ✗ wrong")


@pytest.mark.slow
def test_the_special_tokens_and_the_masks_are_explained(opened, translation, long_text):
    page = opened(translation.html(), "#inputs")
    expect(page.locator("footer dt")).to_contain_text(["<s>", "</s>"])
    expect(page.locator("main h2 + .note")).to_contain_text(["whole map is blue", "triangle", "whole map is blue"])
    page = opened(long_text.html())
    assert {"[CLS]", "[SEP]", "[MASK]"} <= set(page.locator("footer dt").all_text_contents())
    assert "[PAD]" not in page.locator("footer").text_content()


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 800, 1024])
def test_nothing_is_cut_off_or_shrunk_in_a_narrow_window(opened, translation, long_text, width):
    overflows = "(nodes) => nodes.filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.className)"
    heights = "(nodes) => nodes.map((node) => node.getBoundingClientRect().height)"
    for report, may_scroll in ((translation, ""), (long_text, ":not(.scroller)")):
        page = opened(report.html(), viewport={"width": width, "height": 700})
        for view in each_view(page):
            assert page.locator(f"html, .card, .scroller{may_scroll}").evaluate_all(overflows) == []
            assert min(view.locator("svg text, .rows span").evaluate_all(heights)) >= 11
            for rows, picture in zip(view.locator(".rows").all(), view.locator(".map .picture").all(), strict=True):
                assert rows.bounding_box()["height"] == pytest.approx(picture.bounding_box()["height"], abs=1)


def test_a_wide_map_scrolls_with_the_cursor(opened, long_text):
    page = opened(long_text.html(), viewport=PHONE)
    picture = page.locator("#detail .picture").first
    picture.focus()
    is_uncovered = """(picture) => {
        const { x, y, width, height } = picture.querySelector(".cursor").getBoundingClientRect();
        return picture.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    for keys, cell in ((["ArrowRight", "ArrowDown"] * 45, (45, 45)), (["ArrowLeft"] * 40, (45, 5))):
        for key in keys:
            page.keyboard.press(key)
        settle(page)
        assert picture.evaluate(is_uncovered)
        expect(page.locator("#tip")).to_be_in_viewport(ratio=0.99)
        assert number_in_the_tip(page) == pytest.approx(long_text.attention["self"][0, 0][cell], abs=1e-4)
        expect(page.locator("#tip")).to_contain_text(f"(token {cell[1] + 1}):")


def test_the_tip_goes_away_on_scrolling_and_on_escape(opened, long_text):
    page = opened(long_text.html(), viewport=PHONE)
    page.locator("#detail .picture").first.focus()
    for leave in (
        lambda: page.keyboard.press("Escape"),
        lambda: page.evaluate("scrollBy(0, 60)"),
        lambda: page.locator("#detail .scroller").first.evaluate("(map) => map.scrollBy(60, 0)"),
    ):
        page.keyboard.press("ArrowDown")
        settle(page)
        expect(page.locator("#tip")).to_be_visible()
        leave()
        expect(page.locator("#tip")).to_be_hidden()


def test_a_tap_reads_its_own_cell(opened, translation):
    page = opened(translation.html(), "#alignment", viewport=PHONE, has_touch=True, is_mobile=True)
    now, before = (weights["cross"].mean((0, 1)) for weights in (translation.attention, translation.attention_before))
    for which, weights, row, column in ((0, now, 2, 3), (0, now, 1, 1), (1, before, 3, 2)):
        picture = page.locator(".picture").nth(which)
        side = picture.bounding_box()["height"] / len(weights)
        picture.tap(position={"x": (column + 0.5) * side, "y": (row + 0.5) * side})
        settle(page)
        assert number_in_the_tip(page) == pytest.approx(weights[row, column], abs=1e-4)
        expect(page.locator("#tip")).to_contain_text(re.compile(rf"token {row + 1}\) → .*token {column + 1}\)"))
    page.locator(".links .token").first.tap()
    expect(page.locator("#tip")).to_be_hidden()
    assert page.locator(".links").first.locator("path:not([style*=none])").count() == (now[:, 0] >= 0.02).sum()
    page.get_by_role("tab", name="One token").tap()
    page.locator(".chart .picture").tap(position={"x": 3, "y": 50})
    assert number_in_the_tip(page) == pytest.approx(translation.cosines[0], abs=1e-3)


def test_a_reload_keeps_the_tab(opened, translation):
    page = opened(translation.html(), "#unknown")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Replay")
    page.get_by_role("tab", name="Heads").click()
    page.reload()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Heads")
    expect(page.locator("#detail")).to_be_visible()


@pytest.mark.slow
def test_the_page_is_in_chinese_where_the_browser_asks(opened, translation, long_text):
    for report in (translation, long_text):
        page = opened(report.html(), locale="zh-CN")
        expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
        for _ in each_view(page):
            own_text = page.locator("#about, #theme, [role=tab], h2, h3, .note, th, label, .legend, footer dd")
            assert [text for text in own_text.all_text_contents() if not re.search("[一-鿿]", text)] == []
            assert not re.search("undefined|NaN|[{}]", " ".join(own_text.all_text_contents()))
    expect(opened(translation.html(), locale="de-DE").get_by_role("tab").first).to_have_text("Replay")


def test_each_text_has_both_languages_with_the_same_placeholders():
    assert len(TEXTS) == sum(map(len, TEXT_FILES))  # no name is in two files
    for name, (english, chinese) in TEXTS.items():
        assert set(re.findall(r"{\w+}", english)) == set(re.findall(r"{\w+}", chinese)), name
        assert re.search("[一-鿿]", chinese), name


def test_every_kind_of_model_has_its_description():
    assert [head.suffix for head in HEADS if head.takes_text and f"model.{head.suffix}" not in TEXTS] == []
