"""Follows each guide, with its training cut short. With TERCET_GUIDES=full, the guides run exactly as typed."""

import re
import sys

import pytest
from guide_runner import Block, Download, Guide, lines_not_printed, load_guide, read_blocks, run_blocks
from helpers import ROOT, corpus_text

every_guide = pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.stem)
needs_bash = pytest.mark.skipif(sys.platform == "win32", reason="the guides are typed into a POSIX shell")


@pytest.mark.slow
@needs_bash
@every_guide
def test_a_guide_runs_and_prints_what_it_shows(page, tmp_path):
    guide = load_guide(page)
    run = run_blocks(read_blocks(page.read_text("utf-8")), guide, tmp_path)
    for block, output in zip(run.blocks, run.outputs, strict=True):
        assert lines_not_printed(block, output, guide.learnt) == [], output
    guide.check(run)


@every_guide
def test_the_chinese_guide_has_the_same_commands_and_outputs(page):
    def without_comments(path):
        blocks = read_blocks(path.read_text("utf-8"))
        return [block._replace(code=re.sub(r"(?m)(^| +)# .*", "", block.code)) for block in blocks]

    assert without_comments(ROOT / "docs/zh" / page.name) == without_comments(page)


@every_guide
def test_a_guide_shows_output_and_its_description_is_up_to_date(page):
    guide, blocks = load_guide(page), read_blocks(page.read_text("utf-8"))
    code = "".join(block.code for block in blocks)
    assert any(block.shown for block in blocks)
    assert [text for text in (*guide.downloads, *guide.shorter) if text not in code] == []


def test_only_a_text_block_right_below_a_command_is_its_output():
    page = "```sh\na\n```\n\n```text\nb\n```\n```text\nc\n```\n```python\nd\n```\nOr:\n```text\ne\n```\n"
    assert read_blocks(page) == [Block("sh", "a\n", "b\n"), Block("python", "d\n", "")]


def test_a_models_numbers_may_differ_but_not_its_words_or_a_files_numbers():
    shown, output = "f1   0.91\nrecall 0.5\n…\nlabel: good, …\n", "label: bad, sure\nf1 0.2\n"
    assert lines_not_printed(Block("sh", "tercet", shown), output) == ["recall 0.5", "label: good, …"]
    assert lines_not_printed(Block("sh", "tercet", shown), output, ["good"]) == ["recall 0.5"]
    assert lines_not_printed(Block("sh", "head", "f1 0.91\nf1 0.2\n"), output) == ["f1 0.91"]


@needs_bash
def test_the_blocks_share_a_shell_whose_curl_gives_the_corpus(tmp_path):
    guide = Guide(print, {"https://example.invalid/dev": Download("sst2/dev.txt.gz")})
    blocks = [
        Block("sh", "export NAME=a.txt\ncurl -L -o $NAME https://example.invalid/dev\n", ""),
        Block("python", "import os\nprint(open(os.environ['NAME'], encoding='utf-8').read(), end='')\n", ""),
    ]
    assert run_blocks(blocks, guide, tmp_path).output_of("import os") == corpus_text("sst2/dev.txt.gz")


@needs_bash
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("curl -L -o a.txt https://example.invalid/other\ntrue\n", "unknown address"),
        ("python -c 'print(1 / 0)' | cat\n", "ZeroDivisionError"),
    ],
)
def test_a_command_that_fails_is_noticed(code, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        run_blocks([Block("sh", code, "")], Guide(print), tmp_path)
