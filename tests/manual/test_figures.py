"""The tables of figures are those of the benchmarks' records."""

import re
import runpy

import jinja2
import pytest
from helpers import ROOT

TABLES = runpy.run_path(str(ROOT / "benchmarks/tables.py"))
HEADLINE = "<!-- table: headline -->\n<!-- end -->"


@pytest.mark.parametrize("page", TABLES["PAGES"], ids=lambda page: page.name)
def test_a_pages_tables_are_current(page):
    text = page.read_text("utf-8")
    assert "<!-- table: " in text
    assert text == TABLES["with_tables"](text, TABLES["read_records"]()), "Run `make figures`."


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_each_figure_in_a_readme_is_on_the_figures_page(readme):
    def figures(text):
        return set(re.findall(r"\d+\.\d+", text))

    tables = "".join(re.findall(r"(?s)<!-- table: .*?<!-- end -->", (ROOT / readme).read_text("utf-8")))
    assert len(figures(tables)) >= 12
    assert figures(tables) <= figures((ROOT / "docs/figures.md").read_text("utf-8"))


def test_a_table_follows_its_record_and_a_missing_figure_is_an_error():
    records = TABLES["read_records"]()
    records["time_to_quality"]["multi30k"]["stock"]["test_bleu"] = 12.34
    assert "time to sacreBLEU 12.3 |" in TABLES["with_tables"](HEADLINE, records)
    del records["speed"]["memory"]
    with pytest.raises(jinja2.UndefinedError):
        TABLES["with_tables"](HEADLINE, records)
