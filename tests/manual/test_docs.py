"""Checks the manual's links and wording, and runs the examples of its topic pages, on small files and for one step.

A block marked `sh` or `python` is run. One marked `text` has placeholders, needs the Hub, or takes too long.
"""

import re
import shlex

import pytest
from every_task import KINDS, TEXTS
from helpers import ROOT, SMALL, write_lines

from tercet.configuration.parts import REGISTERED

# The examples in tasks.md train the models that the other pages use.
PAGES = sorted(ROOT.glob("docs/*.md"), key=lambda page: (page.name != "tasks.md", page.name))
MANUAL = [*sorted(ROOT.glob("README*.md")), ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
CHINESE_BERT = "google-bert/bert-base-chinese"
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def write_examples(folder):
    texts = [f"{text} 北京是中国的首都。苹果。" for text in TEXTS]
    for name in ("wiki.txt", "plays.txt", "notes.txt", "corpus.txt", "train.en", "train.de"):
        write_lines(folder / name, texts)
    write_lines(folder / "sales.csv", ["date,sales", *(f"{2000 + n // 12}-{n % 12 + 1},{n % 12}" for n in range(120))])
    write_lines(folder / "news.en", texts[:2])
    write_lines(folder / "pairs.tsv", [f"{text}\t{text[::-1]}" for text in texts])
    write_lines(folder / "reviews.tsv", [f"{number % 2}\t{text}" for number, text in enumerate(texts)])
    write_lines(folder / "names.conll", [f"{text.split()[0]}\tB-PER\nlikes\tO\n" for text in texts])
    write_lines(folder / "questions.jsonl", map(KINDS["question-answering"][1], texts))


@pytest.mark.slow
def test_the_examples_run(cli, tmp_path, monkeypatch):
    write_examples(tmp_path)
    monkeypatch.chdir(tmp_path)
    small = "--tokenizer_name", CHINESE_BERT, "--config_overrides", SMALL, "--max_steps", 1
    cli("train", "bert", "--train_file", "wiki.txt", "--output_dir", "small-bert", *small)
    for field in REGISTERED:
        monkeypatch.setitem(REGISTERED, field, {})
    names, commands = {"__name__": "manual"}, 0
    for page in PAGES:
        for language, block in BLOCK.findall(page.read_text("utf-8")):
            block = block.replace(CHINESE_BERT, "small-bert")  # which other tests load for real
            if language == "python":
                exec(compile(block, page.name, "exec"), names)
                continue
            for words in filter(None, (shlex.split(line, True) for line in block.replace("\\\n", "").splitlines())):
                stdin, words = (words[1], words[3:]) if words[0] == "echo" else ("", words)
                assert words[0] == "tercet", f"{page.name}: {words}"
                words = words[: words.index(">")] if ">" in words else words
                cli(*words[1:], *["--max_steps", 1] * (words[1] in ("train", "compare")), stdin=stdin)
                commands += 1
    assert commands >= 20


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md", *ROOT.glob("benchmarks/**/*.md")], ids=name_of)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def broken_links(page):
    broken = []
    without_code = re.sub(r"(?<!`)(``?)(?!`).+?(?<!`)\1(?!`)", "code", page.read_text("utf-8"))
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", without_code):
        target, _, anchor = link.partition("#")
        path = page.parent / (target or page.name)
        text = re.sub("(?ms)^```.*?^```", "", path.read_text("utf-8", errors="replace")) if path.is_file() else ""
        headings = [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in re.findall("(?m)^#+ (.*)", text)]
        if not path.exists() or (anchor and anchor not in headings):
            broken.append(link)
    return broken


def test_a_link_to_a_missing_page_or_heading_or_to_a_comment_is_found(tmp_path):
    lines = ["# A title", "```sh", "# comment", "```", "[a](#a-title) [b](#comment) [c](absent.md) [d](#other)"]
    lines += ["`[e](in-code.md)` and [`f`](around-code.md)"]
    write_lines(tmp_path / "page.md", lines)
    assert broken_links(tmp_path / "page.md") == ["#comment", "absent.md", "#other", "around-code.md"]


MARKS_OF_THE_PAST = re.compile(
    r"[†‡]|(?<![\w/.-])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}(?![\w/.-])"  # a footnote for older code; a commit
    r"|\b(?:issue|PR) #?\d|\bTODO\b|\btoday's\b|\bpresent defaults\b"
    r"|\b(?:older|earlier|previous|old) (?:code|version|recipe|default)s?\b"
    r"|\b(?:previously|formerly|used to be|since version|new in \d|(?:is|are) now (?:faster|the default))"
    r"|\bchangelog(?!\.md)"
    r"|\| target \| measured\b|\bthe target (?:is|was) [≥≤<>\d]|\btarget for \d"  # a goal, not a translation
    r"|\b(?:meets?|met|miss(?:es|ed)?|holds? .* to) (?:its|the|a|our) target\b"
    r"|旧版|以前的版本|早期版本|更新日志|目标值|未?达标",
    re.IGNORECASE,
)


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_a_page_has_no_history_commit_or_target(page):
    assert MARKS_OF_THE_PAST.findall(" ".join(page.read_text("utf-8").split())) == []


def test_marks_of_the_past_are_told_from_ordinary_words():
    marks = ["`zhwiki` †", "from `0b77d1a`, whose", "with older code", "| target | measured |", "The target is 1e-4."]
    ordinary = ["in one commit", "a source and its target", "/OWNER/REPO/a3d2e0d/train.en", "20200131", "defaced"]
    assert list(filter(MARKS_OF_THE_PAST.search, marks + ordinary)) == marks
