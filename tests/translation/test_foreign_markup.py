"""The markup of site generators and frameworks, and the guard for markup that no format knows."""

import json
import re

import pytest
from document_samples import changing, texts_of, translated
from translate.storage.pypo import pofile

from tercet.translation.segments import to_parts, to_texts
from tercet.translation.text.text_engine import Output, TranslatorProfile
from tercet.translation.text.text_translator import TextTranslator

UNKNOWN = "the text has markup that tercet does not know"
BROKEN = "the translation would break the markup"
CUE = "WEBVTT\n\n00:00.100 --> 00:04.000\n"


@pytest.fixture(params=[False, True], ids=["in fragments", "with placeholder tokens"])
def shouting(request):
    """Translates through the text layer, with a model that writes its input in upper case."""
    profile = TranslatorProfile(copies_placeholders=request.param)
    layer = TextTranslator(lambda texts: [Output(text.upper()) for text in texts], lambda text: 1, profile)

    def translate(segments):
        return [to_texts(new.parts) for new in layer.translate([layer.protect(to_parts(one)) for one in segments])]

    return translate


def both_sides(example):
    """Return the source and the translation of an example in which «» marks the prose."""
    return re.sub("[«»]", "", example), re.sub("«(.*?)»", lambda prose: prose[1].upper(), example)


def in_message(text, translate):
    catalogue = pofile()
    catalogue.addsourceunit(text)
    return pofile.parsestring(translated(".po", bytes(catalogue).decode(), translate).encode()).units[1].target


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "example",
    [
        "«read» [«the rules»]({{ site.baseurl }}/rules/) «first.»",
        '«see» [«this»]({% link a/b.md %}), [«that»]({{< ref "c (d).md" >}}) «and» ![«a cat»]({{ "/c.png" | url }}).',
        "«see» [«this»][a] «at» {{ site.url }}/files/a.pdf «or» https://{{ host }}/b\n\n[a]: {{ site.url }}/a",
        "«try»\n{% highlight python %}\nfor a in b:\n\n    print(a)\n{% endhighlight %}\n«then»",
        '{{< highlight go "a=b" >}}\nfunc a() {}\n\nb *c*\n{{< /highlight >}}\n\n«done»',
        "{%- comment -%}\nto do\n{%- endcomment -%}\n\n{# a note #}\n«one»",
        '{{< figure\n  src="a_b.png"\n\n  caption="a *cat*"\n>}}\n«one» {{<link a="b"\nc="d">}} «two»',
        '{% include note.html content="see {{ a }} [b](c)" %}\n{{% note %}}\n«one»\n{{% /note %}}',
        "{% if a %}\n2. «one»\n{% endif %}\n\n{% raw %}`{{ a }}`{% endraw %} «two»",
        "«write» `{%` «and» `%}` «around» `{% highlight a %}` «and» `{% endhighlight %}`",
        "«a» | «b»\n-|-\n{% for a in b %}\n«c» {{ a | b }} | «d»\n{% endfor %}",
        "| «no» | «header» |\n| «two» | «rows» |",
        '<div>\n{% if a %}\n    <p>«one»</p>\n</div>\n\n«see» <a href={{ b }}>«two»</a> <%= c("d") %>',
        '=== "«by post»"\n\n    «a»\n\n\n    ===+ "«b»"\n        «c»\n\n            code\n=== "«d»"\n    «e»',
        '- «one»\n\n    ???+ tip inline "«title»"\n\n        «two»\n\n!!!note\n    «three»\n«four»',
        '«one»\n<<< @/a/b.js{2}\n\n--8<-- "a/b.md"\n\n--8<--\na.md\nb.md\n--8<--\n\n{!a/b.md!}\n\n[!INCLUDE [a](b.md)]',
        "::: a.b\n    options:\n      b: true\n\n/// note\n«one»\n///\n\n*[API]: a way\n\n(a-label)=\n# «two»",
        '«one»\n{: .note }\n\n[«two»](a){:target="_blank"} «and» [«three»](b){ .md-button } «four»',
        "import Tabs from '@theme/Tabs';\n\n«see» <Badge a={b} c={'d e'} /> «now»",
        "«see» [«one»][a.b], [a.b][], [«two»](my file.md), {ref}`a-b`, ++ctrl+c++, [@doe99] «and» \\(a_b + c\\)",
        "«it is [sic] 5 * 3 < 20, ~5 | a#, c:\\dir or price*»",
        "#«hashtag»",
    ],
)
def test_only_the_prose_of_a_site_page_changes(example, line_end, shouting, caplog):
    source, expected = both_sides(example.replace("\n", line_end))
    assert translated(".md", source, shouting) == expected
    assert not caplog.text


@pytest.mark.parametrize(
    "example",
    [
        '<p>«one»</p><textarea title="«two»">\n<img alt="a door"></p></textarea><p>«three»',
        '<xmp><img alt="a"></xmp><script>"<img alt=b>"</script>«one»<![CDATA[ a > b ]]><!-- <p>c -->',
        "<p>«one»</p>{% highlight html %}<p>code</p>{% endhighlight %}{# a note #}<p>«two» {{ a({b: 'c'}) }}",
        '<a href=/a/ title="«a» {% b "c" %}">«one»</a><p translate=no><a href=/b/>two</a>',
    ],
)
def test_only_the_prose_of_html_changes(example, shouting):
    source, expected = both_sides(example)
    assert translated(".html", source, shouting) == expected


@pytest.mark.parametrize(
    "example",
    [
        "«call» :func:`open_door`«, then» :py:meth:`~a.b` «or» :c:expr:`a < b`.",
        "«see» :ref:`«the rules» <house-rules>` «and» `«our site» <https://a.org/b>`_.",
        "«see» `the index`_, python_, [#note]_ «and» |version| «or» {func}`a`::",
        "«pass» ``a | b`` «or» ``'`'`` «to» :func:`c`, «*not* the **last one**»",
        "«welcome,» :name. «in» :days «days, from» :min-:max «at 10:30. note: this»",
        '«open» <a href=":url">«it»</a> «at» https://a.org/:id/__b__ «for» **:name**',
        "«hi» %user%, %<count>d, @name, @:menu.open, $t(a.b), __who__ «and» $1 «with» --dry-run",
        "[0,1] «one apple»|[2,*] :count «apples»",
        "«two» :class:`list`\\ s «here»",
        "«read» [«the terms»](/legal/terms) «of» {{ a | b }} «or write to» a@b.org",
    ],
)
def test_only_the_prose_of_a_message_changes(example, shouting, caplog):
    source, expected = both_sides(example)
    assert in_message(source, shouting) == expected
    assert json.loads(translated(".json", json.dumps([source]), shouting)) == [expected]
    assert "is kept" not in caplog.text


def test_each_plural_of_laravel_is_translated_alone():
    assert texts_of(".json", '["[0,1] one apple|[2,*] :count apples"]') == ["one apple", "¦ apples"]


def test_xliff_has_the_placeholders_of_other_catalogues():
    source = "<xliff><trans-unit><source>hi %name%, see :func:`a` &amp; :days</source></trans-unit></xliff>"
    assert ">HI %name%, SEE :func:`a` &amp; :days</target>" in translated(".xlf", source)


def test_restructured_text_gets_the_spaces_that_it_needs_in_chinese():
    words = {"a": "调用", "b": "（和", "c": " 规则 ", "d": "给", ".": "。"}
    result = in_message("a :func:`f` b :ref:`c <t>` d :name.", changing(lambda text: words[text.strip()]))
    assert result == "调用 :func:`f` （和 :ref:`规则 <t>` 给:name。"


def test_a_cue_with_a_time_on_each_word_is_one_sentence():
    source = CUE + "we<00:01.000><c> bake</c><00:02.000><c> dark</c><00:03.000><c> bread</c>"
    assert texts_of(".vtt", source) == ["we bake dark bread"]
    assert (
        translated(".vtt", source) == CUE + "WE<00:01.000><c> BAKE</c><00:02.000><c> DARK</c><00:03.000><c> BREAD</c>"
    )
    result = translated(".vtt", source, changing(lambda _: "我们今天烤黑面包"))
    assert result == CUE + "我们<00:01.000><c>今天</c><00:02.000><c>烤黑</c><00:03.000><c>面包</c>"


@pytest.mark.parametrize(
    ("extension", "source"),
    [
        (".md", "::card\none\n::"),
        (".md", "one\n+++ a directive\ntwo"),
        (".md", "@@@ note"),
        (".md", "one {% unclosed a_b"),
        (".md", "see [one](a (b c) d) now"),
        (".html", "<p>one <b two</p>"),
        (".html", "<p>one <{{ tag }}>two</p>"),
        (".srt", "1\n00:00:01,000 --> 00:00:02,000\none {\\unclosed"),
        (".po", '#, c-format\nmsgid "one %<"\nmsgstr ""\n'),
    ],
)
def test_a_text_that_cannot_be_written_back_is_kept_and_listed(extension, source, caplog):
    assert texts_of(extension, source) == []
    assert translated(extension, source) == source
    assert re.search(rf"line \d: {UNKNOWN}", caplog.text)


@pytest.mark.parametrize(
    ("extension", "source", "translation"),
    [
        (".md", "one", ["{{ eins }}"]),
        (".md", "one <!-- a --> two", ["", " eins zwei"]),
        (".html", "<p>one</p>", ["{% eins %}"]),
        (".srt", "1\n00:00:01,000 --> 00:00:02,000\none", ["10:30 -> eins"]),
        (".vtt", CUE + "one", ["{\\an8}eins"]),
        (".json", '["one | two"]', ["eins | zwei"]),
        (".json", '["{n, plural, other {one}}"]', ["eins}"]),
        (".json", '["one :name two"]', ["eins ", "s zwei"]),
        (".po", 'msgid "one :func:`a` two"\nmsgstr ""\n', ["`eins ", " zwei"]),
        (".xlf", "<xliff><trans-unit><source>one</source></trans-unit></xliff>", ["{{ eins }}"]),
    ],
)
def test_a_translation_with_another_structure_is_not_written(extension, source, translation, caplog):
    assert translated(extension, source, lambda segments: [translation] * len(segments)) == source
    assert BROKEN in caplog.text
