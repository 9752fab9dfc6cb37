"""The report in an installed Firefox, which Playwright cannot drive. The browser asks for Chinese."""

import os
import shutil

import pytest
from helpers import free_port
from marionette_driver import Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

import tercet

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which(os.environ.get("FIREFOX", "firefox-esr"))
    if not program:
        pytest.skip("there is no firefox-esr; run tools/install_firefox.sh, or set FIREFOX")
    folder = tmp_path_factory.mktemp("firefox")
    settings = {"prefs": {"intl.accept_languages": "zh-CN, en"}, "gecko_log": str(folder / "log"), "workspace": folder}
    browser = Marionette(bin=program, port=free_port(), headless=True, **settings)
    browser.start_session()
    browser.set_window_rect(width=500, height=700)
    yield browser
    browser.quit()
    browser.cleanup()


@pytest.fixture(scope="module")
def report(translator):
    return tercet.inspect(translator.folder, ["red cat runs today. " * 8, "blue cat."])


@pytest.fixture
def page(firefox, report, tmp_path):
    report.save(tmp_path / "page.html")
    firefox.navigate((tmp_path / "page.html").as_uri())
    return firefox


def find(page, selector):
    return page.find_elements("css selector", selector)


def number_in_the_tip(page):
    (tip,) = find(page, "#tip")
    return float(Wait(page).until(lambda _: tip.text).rpartition(" ")[2])


def test_every_view_is_drawn_in_chinese_within_the_window_and_survives_a_reload(page):
    for index, heading in enumerate(["损失", "现在", "各层的注意力头", "第一处语境", "谁能看到谁"]):
        find(page, "[role=tab]")[index].click()
        page.refresh()
        assert find(page, "main h2")[0].text.startswith(heading)
        assert page.execute_script("const page = document.documentElement; return page.scrollWidth <= page.clientWidth")
        labels, pictures = find(page, ".map .rows"), find(page, ".map .picture")
        assert [one.rect["height"] for one in labels] == pytest.approx([one.rect["height"] for one in pictures], abs=1)
        assert pictures


def test_the_keys_read_a_wide_map_and_scrolling_hides_the_tip(page, report):
    find(page, "[role=tab]")[1].click()
    picture, last = find(page, ".picture")[0], len(report.tokens) - 1
    picture.send_keys(Keys.ARROW_DOWN + Keys.ARROW_RIGHT * last)
    assert number_in_the_tip(page) == pytest.approx(report.attention["cross"][:, :, 1, last].mean(), abs=1e-4)
    cursor, window = find(page, ".cursor")[0].rect, find(page, ".scroller")[0].rect
    assert picture.rect["width"] > window["width"]
    assert window["x"] < cursor["x"] < window["x"] + window["width"] - cursor["width"]
    page.execute_script("window.scrollBy(0, 60)")
    Wait(page).until(lambda _: not find(page, "#tip")[0].is_displayed())


def test_a_click_reads_its_own_cell(page, report):
    find(page, "[role=tab]")[1].click()
    picture, weights = find(page, ".picture")[0], report.attention["cross"].mean((0, 1))
    side = picture.rect["height"] / len(weights)
    x, y = picture.rect["x"] + 3.5 * side, picture.rect["y"] + 0.5 * side
    page.execute_script("window.scrollTo(0, 200)")
    page.actions.sequence("pointer", "mouse").pointer_move(round(x), round(y - 200)).click().perform()
    assert number_in_the_tip(page) == pytest.approx(weights[0, 3], abs=1e-4)
