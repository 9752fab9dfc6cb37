"""JSON, PO and XLIFF."""

import json

import pytest
from document_samples import (
    AWKWARD,
    JSON,
    PO,
    XLIFF_1,
    XLIFF_2,
    at_random,
    awkward,
    changing,
    segments_of,
    texts_of,
    translated,
)
from lxml import etree
from translate.storage.pypo import pofile

REVIEW = 'state="needs-review-translation"'


def test_only_the_values_of_json_change():
    assert translated(".json", JSON) == (
        "{\n"
        '\t"menu" : {"open": "OPEN \\"IT\\"", "open": "AGAIN", "size": 1.50, "on": true},\n'
        '\t"@menu": {"description": "For translators"},\n'
        '\t"days": ["MONDAY", ["CAF\\u00c9 / BAR"], "", "12"],\n'
        '\t"help": " FIRST LINE.\\nSECOND LINE.\\n",\n'
        '\t"files": "{n, plural, one {# FILE} other {# FILES IN {folder}}}"\n'
        "}\n"
    )
    assert ("key days[1][0]", "café / bar") in segments_of(".json", JSON)


def test_a_translation_stays_text_in_json():
    assert json.loads(translated(".json", JSON, awkward))["days"] == [AWKWARD, [AWKWARD], "", "12"]
    assert translated(".json", '["a"]', changing(lambda text: "中")) == '["中"]'
    assert translated(".json", '["é\\ud83d"]') == '["É\\ud83d"]'


def test_the_syntax_of_catalogues_is_not_text():
    catalogue = {
        "nested": "Then {g, select, male {{n, plural, =0 {he} other {him}}} other {they}} left",
        "vue": "no car | one car",
        "browser": {"message": "Hi $USER$", "placeholders": {"user": {"content": "name"}}},
    }
    expected = ["Then", "he", "him", "they", "left", "no car", "one car", "Hi $USER$"]
    assert texts_of(".json", json.dumps(catalogue)) == expected


def test_only_the_empty_entries_of_a_po_file_are_filled():
    expected = PO.replace('"Open"\nmsgstr ""', '"Open"\nmsgstr "OPEN"')
    expected = expected.replace('now\\n"\nmsgstr ""', 'now\\n"\nmsgstr "SAY \\"HI\\" NOW\\n"')
    for form, text in enumerate(["%d FILE", "%d FILES, 100%% OF THEM", "%d FILES, 100%% OF THEM"]):
        expected = expected.replace(f'[{form}] ""', f'[{form}] "{text}"')
    expected = expected.replace("msgctxt", "#, fuzzy\nmsgctxt").replace("#, c-format", "#, fuzzy, c-format")
    assert translated(".po", PO) == expected.replace('msgid ""\n"Say', '#, fuzzy\nmsgid ""\n"Say')


def test_a_language_with_one_form_gets_the_plural():
    entry = 'msgid "one file"\nmsgid_plural "many files"\nmsgstr[0] ""\n'
    assert translated(".po", entry).endswith('msgstr[0] "MANY FILES"\n')


def test_a_translation_stays_text_in_a_format_string():
    entries = '#, c-format\nmsgid "a %1$-5s"\nmsgstr ""\n\n#, python-brace-format\nmsgid "b {x:{y}}"\nmsgstr ""\n'
    units = pofile.parsestring(translated(".po", entries, changing(lambda text: "5% {a} ")).encode()).units
    assert [unit.target for unit in units] == ["5%% {a} %1$-5s", "5% {{a}} {x:{y}}"]


def test_a_line_break_does_not_become_the_first_character():
    entry = 'msgid "one\\ntwo"\nmsgstr ""\n'
    result = translated(".po", entry, lambda segments: [["", "一二"]])
    assert pofile.parsestring(result.encode()).units[0].target == " \n一二"


def test_a_template_gets_a_charset_and_a_long_translation_is_wrapped():
    text = " ".join([AWKWARD] * 4)
    result = translated(".pot", PO.replace("UTF-8", "CHARSET"), changing(lambda _: text))
    assert "charset=UTF-8" in result
    assert pofile.parsestring(result.encode()).units[1].target == text
    assert max(map(len, result.splitlines())) < 80


def test_only_the_missing_targets_of_xliff_1_are_filled():
    target = f'<target {REVIEW}>TEA &amp; <g id="1">CAKE</g><x id="2"/> FOR <ph id="3">{{name}}</ph></target>'
    assert translated(".xlf", XLIFF_1) == (
        XLIFF_1.replace("<note>", f"{target}\n   <note>")
        .replace('<target state="new"/>', '<target state="needs-review-translation">A &lt; B</target>')
        .replace("'needs-translation'>Copied", "'needs-review-translation'>COPIED")
    )


def test_only_the_missing_targets_of_xliff_2_are_filled():
    assert translated(".xlf", XLIFF_2) == (
        XLIFF_2.replace('<segment state="initial">', "<segment>")
        .replace("<segment>", '<segment state="initial" subState="tercet:needs-review-translation">')
        .replace("</source></segment>", '</source><target>PRESS <pc id="1">HERE</pc><ph id="2"/></target></segment>')
        .replace("<target></target>", '<target>BUY <mrk id="m" translate="no">Brand</mrk></target>')
    )


def test_xliff_2_needs_a_target_language(caplog):
    assert 'trgLang="und">' in translated(".xlf", XLIFF_2.replace(' trgLang="zh"', ""))
    assert "names no target language" in caplog.text


def test_xliff_keeps_a_tools_segments_its_prefix_and_preserved_lines():
    segments = '<x:mrk mtype="seg" mid="1">a\nb</x:mrk> <x:mrk mtype="seg" mid="2">c</x:mrk>'
    unit = f"<x:source>a\nb c</x:source><x:seg-source>{segments}</x:seg-source>"
    source = f'<x:xliff xmlns:x="x"><x:trans-unit xml:space="preserve">{unit}</x:trans-unit></x:xliff>'
    target = segments.replace("a\nb", "A\nB").replace(">c", ">C")
    assert translated(".xlf", source) == source.replace(unit, f"{unit}<x:target {REVIEW}>{target}</x:target>")


@pytest.mark.parametrize("seed", range(20))
def test_any_translation_keeps_the_catalogue(seed):
    assert list(json.loads(translated(".json", JSON, at_random(seed)))) == list(json.loads(JSON))
    before, after = (pofile.parsestring(it.encode()).units for it in (PO, translated(".po", PO, at_random(seed))))
    assert [unit.source for unit in after] == [unit.source for unit in before]
    for text in (XLIFF_1, XLIFF_2):
        root = etree.fromstring(translated(".xlf", text, at_random(seed)).encode())
        for target in root.iter("{*}target"):
            assert [node.tag for node in target] == [node.tag for node in target.getprevious()]
