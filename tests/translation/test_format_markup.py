"""Markdown and HTML. The output is read back with html5lib, as a browser would read it."""

import html5lib
import pytest
from document_samples import (
    AWKWARD,
    HTML,
    MARKDOWN,
    at_random,
    awkward,
    changing,
    segments_of,
    texts_of,
    translated,
)
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

render = MarkdownIt().enable(["table", "strikethrough"]).use(footnote_plugin).use(front_matter_plugin).render


def parse(html):
    return html5lib.parse(html, namespaceHTMLElements=False)


def structure(html):
    return [
        (node.tag, sorted(node.attrib), node.get("href"), node.tag in ("code", "script", "style") and node.text)
        for node in parse(html).iter()
    ]


def test_markdown_gives_its_prose_and_nothing_else():
    assert segments_of(".md", MARKDOWN) == [
        ("line 5", "A title"),
        ("line 7", "Underlined"),
        ("line 10", "Some ¦soft¦ and ¦strong¦ words, wrapped by hand, with ¦ and a ¦link¦."),
        ("line 12", "After a break¦ & ¦ *."),
        ("line 12", "a cat"),
        ("line 14", "Quoted and ¦struck¦there¦, not ¦."),
        ("line 17", "Done"),
        ("line 19", "Name"),
        ("line 19", "Use"),
        ("line 21", "This | that"),
        ("line 29", "In ¦HTML¦"),
        ("line 31", "A note."),
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("> - one\n>   two  \n>   three\n", "> - ONE TWO  \n>   THREE\n"),
        ("中文的\n换行 a\n", "中文的换行 A\n"),
        ("\u3000\none\n", "\u3000\nONE\n"),
        ("-\tone\n\n\ttwo\n", "-\tONE\n\n\tTWO\n"),
        ("a | a\n-|-\na | \n", "A | A\n-|-\nA | \n"),
        ("## 1. one {#one}\n", "## 1. ONE {#one}\n"),
        ("+++\na = 'b'\n+++\none\n", "+++\na = 'b'\n+++\nONE\n"),
        ("---\n\none\n\n---\n", "---\n\nONE\n\n---\n"),
        ("> [!NOTE]\n> one\n", "> [!NOTE]\n> ONE\n"),
        (":::tip\none\n:::\n", ":::tip\nONE\n:::\n"),
        ('!!! note "one"\n    two\n\n!!! Tip\n    two\n', '!!! note "ONE"\n    TWO\n\n!!! Tip\n    TWO\n'),
        ("pay $5 or $6 for $x_i$\n\n$$\ny\n$$\n", "PAY $5 OR $6 FOR $x_i$\n\n$$\ny\n$$\n"),
        ("see https://a.org/~b_c. :tada: {{ a_b }} a_b", "SEE https://a.org/~b_c. :tada: {{ a_b }} A_B"),
        ('press <kbd>ctrl</kbd> <img alt="one">', 'PRESS <kbd>ctrl</kbd> <img alt="ONE">'),
        ("a <i translate=no>b <i>c</i> ![d](e)</i> f", "A <i translate=no>b <i>c</i> ![d](e)</i> F"),
        ("[![one](a.svg)](b) ***two***", "[![ONE](a.svg)](b) ***TWO***"),
    ],
)
def test_markdown_as_people_write_it(source, expected):
    assert translated(".md", source) == expected


def test_emphasis_and_bare_urls_still_work_between_chinese_characters():
    words = {"a": "他说", "b": "“好”", "c": "然后", "d": " 走 ", "e": "了", "f": "吧"}
    result = translated(".md", "a **b** c _d_ e https://a.org f", changing(lambda text: words[text.strip()]))
    assert result == "他说 **“好”** 然后 _走_ 了 https://a.org 吧"


@pytest.mark.parametrize("text", [AWKWARD, "# a", "1. a", "- a", "> a", "---", "a #", "~~~", "<div>", "[a]: b", "+"])
def test_a_translation_stays_text_in_markdown(text):
    result = translated(".md", "# a\n\nb\n---\n\nc\n\n- d\n\ne | f\n-|-\n", changing(lambda _: text))
    blocks = [node for node in parse(render(result)).iter() if node.tag in ("h1", "h2", "p", "li", "th")]
    assert [node.text for node in blocks] == [text] * 6


def test_a_translation_that_would_break_the_markup_is_reported(caplog):
    source = "pay `$a` now"
    assert translated(".md", source, changing(lambda text: "$5")) == source
    assert "line 1: the translation would break the markup" in caplog.text


@pytest.mark.parametrize("seed", range(20))
def test_any_translation_keeps_the_structure(seed):
    assert structure(render(translated(".md", MARKDOWN, at_random(seed)))) == structure(render(MARKDOWN))
    assert structure(translated(".html", HTML, at_random(seed))) == structure(HTML)


def test_html_gives_its_prose_and_nothing_else():
    assert segments_of(".html", HTML) == [
        ("line 2", "Tea & cake"),
        ("line 3", "A shop"),
        ("line 5", "Us"),
        ("line 5", "¦Home¦ |"),
        ("line 5", "¦About¦"),
        ("line 7", 'a "cat"'),
        ("line 6", "Some ¦bold¦ words, with ¦ and ¦."),
        ("line 7", "Next\xa0line¦"),
        ("line 8", "Item ¦"),
        ("line 9", "Again"),
        ("line 10", "Send"),
        ("line 10", "Your name"),
    ]


def test_a_translation_stays_text_in_html():
    page = parse(translated(".html", HTML, awkward))
    attributes = [
        page.find(".//img").get("alt"),
        page.find(".//a[2]").get("title"),
        page.find(".//meta").get("content"),
    ]
    assert [page.findtext(".//title"), page.findtext(".//b"), *attributes] == [AWKWARD] * 5


def test_the_tags_of_a_template_stay():
    source = '<p title="hi {{ a }}">{% if a < b %}one{% endif %} <?php echo "<b>"; ?> two'
    assert translated(".html", source) == source.replace("hi", "HI").replace("one", "ONE").replace("two", "TWO")


def test_an_omitted_end_tag_ends_the_ban_on_translation():
    assert texts_of(".html", "<table><tr translate=no><td>a<td><p>b<tr><td>c</table><p translate=no>d<h1>e") == [
        "c",
        "e",
    ]
