"""The size of a report on BERT-base, and how soon Chromium has drawn it."""

import shutil
import time

from harness import Figures, Places, main, spread
from playwright.sync_api import sync_playwright

import tercet

TEXTS = (
    "我每天早上都吃一个苹果，因为医生说水果对身体很好。昨天在市场上，我又买了一些香蕉和橘子，准备周末带到山上去，分给朋友们一起吃",
    "苹果发布了新手机。",
)


def bert_base(places: Places) -> Figures:
    report, page_file = (
        tercet.inspect("google-bert/bert-base-chinese", TEXTS, "苹果"),
        places.model.with_suffix(".html"),
    )
    report.save(page_file)
    with sync_playwright() as playwright:
        browser, seconds = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
        for _ in range(3):
            page, started = browser.new_page(), time.perf_counter()
            page.goto(page_file.resolve().as_uri())
            page.get_by_label("Layer 12, head 12").click()
            page.get_by_role("heading", name="Layer 12, head 12").wait_for()
            seconds.append(time.perf_counter() - started)
    figures = {"tokens": len(report.tokens), "megabytes": page_file.stat().st_size / 1e6, "seconds": spread(seconds)}
    return figures | {"met": figures["megabytes"] < 5 and max(seconds) < 2}


if __name__ == "__main__":
    main(__doc__, {"bert_base": bert_base})
