"""An output that exists is kept as a backup. If it is a catalogue, only what it lacks is filled."""

import gettext
import json
import shutil
import subprocess

import pytest
from document_samples import JSON, PO, SAMPLES, XLIFF_1, XLIFF_2, changing, translated, upper
from lxml import etree
from translate.storage.pypo import pofile
from translate.storage.xliff import Xliff1File

from tercet import TercetError
from tercet.data.formats.parallel_text import _po_units, _xliff_units
from tercet.translation.formats.registry import translate_document

GERMAN = "Bitte öffnen Sie das Fenster, weil es heute sehr warm ist und wir frische Luft brauchen"
CHINESE = "请打开窗户，因为今天很热，我们需要新鲜空气"
ENGLISH = "Please open the window, because it is very warm today and we need fresh air"


@pytest.fixture
def fill(tmp_path):
    """Return a function that translates into an existing file, and gives the result and what the model was sent.

    It checks that the earlier file is kept, and that a second run changes nothing.
    """

    def run(extension, source_text, earlier, translate=upper):
        source, target = tmp_path / f"en{extension}", tmp_path / f"out{extension}"
        source.write_bytes(source_text.encode())
        target.write_bytes(earlier.encode())
        sent = []

        def recording(segments):
            sent.extend(text.strip() for segment in segments for text in segment.texts if text)
            return translate(segments)

        translate_document(source, target, recording)
        result = target.read_bytes()
        translate_document(source, target, translate)
        assert target.read_bytes() == result
        backups = [path.read_bytes().decode() for path in tmp_path.glob("out.backup*")]
        assert backups == ([] if result.decode() == earlier else [earlier])
        return result.decode(), sent

    return run


def test_each_earlier_document_is_kept(tmp_path):
    (tmp_path / "a.md").write_text("text")
    for earlier in ("first", "second"):
        (tmp_path / "b.md").write_text(earlier)
        translate_document(tmp_path / "a.md", tmp_path / "b.md", upper)
    files = {path.name: path.read_text() for path in tmp_path.glob("b.*")}
    assert files == {"b.md": "TEXT", "b.backup.md": "first", "b.backup2.md": "second"}


@pytest.mark.parametrize(("extension", "text"), SAMPLES, ids=[extension for extension, _ in SAMPLES])
def test_a_second_run_changes_nothing(extension, text, fill):
    assert fill(extension, text, translated(extension, text))[0] == translated(extension, text)


def test_json_gets_what_it_lacks_in_its_own_layout(fill, caplog):
    source = {
        "first": "new one",
        "menu": {"open": "open", "save": "save", "quit": "quit"},
        "ok": "ok",
        "days": ["monday", "tuesday"],
        "files": "files",
        "help": {"about": "about", "size": 2},
        "none": "none",
    }
    earlier = {
        "mine": "我的",
        "menu": {"quit": "退出", "open": ""},
        "ok": "ok",
        "days": ["周一"],
        "files": {"other": "文件"},
        "none": None,
    }
    expected = {
        "first": "NEW ONE",
        "mine": "我的",
        "menu": {"quit": "退出", "open": "OPEN", "save": "SAVE"},
        "ok": "ok",
        "days": ["周一", "TUESDAY"],
        "files": {"other": "文件"},
        "help": {"about": "ABOUT", "size": 2},
        "none": "NONE",
    }

    def saved(catalogue):
        return "\ufeff" + json.dumps(catalogue, indent="\t", ensure_ascii=False).replace("\n", "\r\n")

    result, sent = fill(".json", json.dumps(source, indent=2), saved(earlier))
    assert result == saved(expected)
    assert sent == ["new one", "open", "save", "tuesday", "about", "none"]
    assert "Kept 5 existing translations, and filled 6 missing ones." in caplog.text


@pytest.mark.parametrize("earlier", ["{}", JSON])
def test_an_empty_catalogue_and_a_copy_of_the_source_are_translated_whole(earlier, fill):
    assert fill(".json", JSON, earlier)[0] == translated(".json", JSON)


def test_arb_keeps_its_locale_and_gets_notes_only_with_new_messages(fill, tmp_path):
    source = {"@@locale": "en", "a": "one", "@a": {"description": "x"}, "b": "two", "@b": {"description": "y"}}
    result, _ = fill(".arb", json.dumps(source), '{"a": "一"}')
    assert result == '{"a": "一", "b": "TWO", "@b": {"description": "y"}}'
    translate_document(tmp_path / "en.arb", tmp_path / "app_zh_TW.arb", upper)
    assert json.loads((tmp_path / "app_zh_TW.arb").read_text())["@@locale"] == "zh_TW"


def po_header(language, forms="nplurals=2; plural=n!=1;"):
    fields = ("Content-Type: text/plain; charset=UTF-8", f"Language: {language}", f"Plural-Forms: {forms}")
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields)


TEMPLATE = """
msgid "open"
msgstr ""

#. A verb
#: main.c:2
msgctxt "menu"
msgid "open"
msgstr ""

msgid "close"
msgstr ""

msgid "save"
msgstr ""

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

msgid "a day"
msgid_plural "days"
msgstr[0] ""
msgstr[1] ""

msgid "back"
msgstr ""
"""
POLISH = """
# Ask Ola
msgid "open"
msgstr "otwarty"

#, fuzzy
msgid "close"
msgstr "zamknij"

#: old.c:1
#| msgid "store"
msgid "save"
msgstr ""

msgid "a day"
msgid_plural "days"
msgstr[0] "dzień"
msgstr[1] "dni"
msgstr[2] ""

msgid "mine"
msgstr "moje"

#~ msgid "gone"
#~ msgstr ""
#~ "nie ma"

#~ msgid "back"
#~ msgstr "wstecz"
"""
NEW_ENTRIES = """
#. A verb
#: main.c:2
#, fuzzy
msgctxt "menu"
msgid "open"
msgstr "OPEN"

#, fuzzy, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d FILE"
msgstr[1] "%d FILES"
msgstr[2] "%d FILES"
"""
POLISH_HEADER = po_header("pl", "nplurals=3; plural=n==1 ? 0 : n<5 ? 1 : 2;")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_po_gets_what_it_lacks_by_context_and_with_its_own_plural_forms(line_end, fill, caplog):
    result, sent = fill(".po", po_header("") + TEMPLATE, (POLISH_HEADER + POLISH).replace("\n", line_end))
    expected = (
        POLISH.replace(
            '#| msgid "store"\nmsgid "save"\nmsgstr ""', '#, fuzzy\n#| msgid "store"\nmsgid "save"\nmsgstr "SAVE"'
        )
        .replace('msgid "a day"', '#, fuzzy\nmsgid "a day"')
        .replace('[2] ""', '[2] "DAYS"')
        .replace('#~ msgid "back"\n#~ msgstr', 'msgid "back"\nmsgstr')
    )
    assert result == (POLISH_HEADER + expected + NEW_ENTRIES).replace("\n", line_end)
    assert sent == ["save", "days", "open", "file", "files"]
    assert "Kept 4 existing translations, and filled 4 missing ones." in caplog.text


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
@pytest.mark.parametrize(("options", "expected"), [((), "open"), (("--use-fuzzy",), "OPEN")])
def test_msgfmt_uses_a_machine_translation_only_when_asked(options, expected, fill, tmp_path):
    fill(".po", po_header("") + TEMPLATE, POLISH_HEADER + POLISH)
    subprocess.run(["msgfmt", "--check", *options, "out.po"], cwd=tmp_path, check=True)
    with (tmp_path / "messages.mo").open("rb") as file:
        compiled = gettext.GNUTranslations(file)
    assert (compiled.gettext("open"), compiled.pgettext("menu", "open")) == ("otwarty", expected)


@pytest.mark.parametrize(("language", "expected"), [("de_DE", ("Zu", False)), ("en", ("CLOSE", True))])
def test_the_inputs_own_translations_are_taken_unless_they_are_in_the_source_language(language, expected, fill):
    entry = '\nmsgid "close"\nmsgstr "{}"\n'
    source = po_header(language) + entry.format("Zu") + entry.format("Zu").replace("msgid", 'msgctxt "b"\nmsgid')
    result, _ = fill(".po", source, po_header("de") + entry.format(""))
    assert [(unit.target, unit.isfuzzy()) for unit in pofile.parsestring(result.encode()).units[1:]] == [expected] * 2


def xliff_1(units, language="de", namespaces=""):
    file = f'<file original="{language}" source-language="en" target-language="{language}">'
    root = f'<xliff{namespaces} version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
    return f"{root}{file}<body>{units}</body></file></xliff>"


def unit(name, source, rest=""):
    return f'\n <trans-unit id="{name}"><source>{source}</source>{rest}</trans-unit>'


def machine(text):
    return f'<target state="needs-review-translation">{text}</target>'


def test_xliff_1_gets_what_it_lacks_by_id(fill, caplog):
    namespace = ' xmlns:my="urn:my"'
    group = '<group id="g">{}</group>'
    source = group.format(unit("a", "open") + unit("b", "save", "<my:x/>")) + unit("c", "now") + unit("d", "later")
    kept = unit("a", "open", '<target state="final">Auf</target><note>Checked</note>')
    others = unit("mine", "x", "<target>y</target>") + unit("d", "soon", "<target>Bald</target>")
    earlier = group.format(kept) + unit("c", "then", '<target state="new"/><note>Short</note>') + others
    result, sent = fill(".xlf", xliff_1(source, namespaces=namespace), xliff_1(earlier, "de-DE"))
    expected = group.format(kept + unit("b", "save", machine("SAVE") + "<my:x/>"))
    expected += unit("c", "now", machine("NOW") + "<note>Short</note>") + others
    assert result == xliff_1(expected, "de-DE", namespace)
    assert sent == ["save", "now"]
    assert "has changed, so check them: unit d." in caplog.text
    assert [one.isreview() for one in Xliff1File.parsestring(result.encode()).units] == [
        False,
        True,
        True,
        False,
        False,
    ]


def test_the_targets_of_an_xliff_in_the_source_language_are_no_translations(fill):
    earlier = xliff_1("").replace("<body></body>", "<body/>")
    result, _ = fill(".xlf", xliff_1(unit("a", "open", "<target>open</target>"), "en"), earlier)
    assert result == xliff_1(unit("a", "open", machine("OPEN")))


def test_an_id_that_the_input_repeats_gives_its_unit_one_source(tmp_path):
    source, target = tmp_path / "en.xlf", tmp_path / "de.xlf"
    source.write_text(xliff_1(unit("a", "open") + unit("a", "save")))
    target.write_text(xliff_1(unit("a", "old")))
    translate_document(source, target, upper)
    assert target.read_text() == xliff_1(unit("a", "save", machine("SAVE")))


def test_xliff_2_gets_new_units_and_new_files(fill):
    def xliff_2(*files):
        units = '<unit id="{}"><segment><source>{}</source>{}</segment></unit>'
        content = "".join(
            f'<file id="{name}">{"".join(units.format(*one) for one in own)}</file>' for name, own in files
        )
        return f'<xliff version="2.0" srcLang="en" trgLang="de">{content}</xliff>'

    source = xliff_2(("f", [(1, "one", ""), (2, "two", "")]), ("g", [(1, "three", "")]))
    result, _ = fill(".xlf", source, xliff_2(("f", [(1, "one", "<target>eins</target>")])))
    targets = [[(one.text, one.getparent().get("state")) for one in file.iter("target")] for file in etree.XML(result)]
    assert targets == [[("eins", None), ("TWO", "initial")], [("THREE", "initial")]]


def test_a_filled_target_is_never_final_or_approved():
    source = xliff_1(unit("a", "open", '<target state="final"/>')).replace('id="a"', 'id="a" approved="yes"')
    (filled,) = Xliff1File.parsestring(translated(".xlf", source).encode()).units
    assert (filled.target, filled.isreview(), filled.isapproved()) == ("OPEN", True, False)
    assert "final" not in translated(".xlf", XLIFF_2.replace("initial", "final"))


@pytest.mark.parametrize(
    ("extension", "text", "read", "finished"),
    [
        (".po", PO, _po_units, ["Offen"]),
        (".xlf", XLIFF_1, _xliff_units, ["Fertig", "Hotel"]),
        (".xlf", XLIFF_2, _xliff_units, []),
    ],
)
def test_machine_translations_are_neither_trained_on_nor_translated_again(extension, text, read, finished):
    result = translated(extension, text)
    targets = [list(one.texts.values())[1] for one in read(result.encode()) if not one.is_fuzzy]
    assert list(filter(None, targets)) == finished
    assert translated(extension, result, changing(str.lower)) == result


@pytest.mark.parametrize(
    ("extension", "source", "earlier", "message"),
    [
        (".json", JSON, '{"a": "甲",\n}', "out.json: line 2: this is not JSON"),
        (".json", JSON, '["甲"]', "only one of the two is a JSON object"),
        (".po", PO, "Only words", "out.po: this is not a PO catalogue"),
        (".po", po_header("de") + TEMPLATE, POLISH_HEADER + POLISH, "for pl, and the input is one for de"),
        (".po", po_header("zh_CN") + TEMPLATE, po_header("zh_TW"), "for zh_TW, and the input is one for zh_CN"),
        (".xlf", xliff_1(""), xliff_1("", "fr"), "for fr, and the input is one for de"),
        (".xlf", XLIFF_1, XLIFF_2, "the other is XLIFF 2"),
        (".json", json.dumps([ENGLISH] * 11), json.dumps([GERMAN] * 10), "language de, but the model writes zh"),
    ],
    ids=range(8),
)
def test_a_catalogue_that_does_not_fit_is_refused_and_unchanged(extension, source, earlier, message, fill, tmp_path):
    with pytest.raises(TercetError, match=message):
        fill(extension, source, earlier, changing(lambda _: CHINESE))
    assert [path.read_bytes().decode() for path in tmp_path.glob("out*")] == [earlier]


def test_a_document_declares_the_language_of_its_translation():
    chinese = changing(lambda _: CHINESE)
    page = f'<html lang="en-GB"><head></head><p>{ENGLISH}</p></html>'
    expected = f'<html lang="zh"><head><meta charset="utf-8"/></head><p>{CHINESE}</p></html>'
    assert translated(".html", page, chinese) == expected
    assert translated(".html", page) == page.replace(ENGLISH, ENGLISH.upper())
    assert 'trgLang="zh"' in translated(".xlf", XLIFF_2.replace(' trgLang="zh"', ""), chinese)


def test_links_to_a_translated_heading_keep_working():
    source = "# Set up\n\n## Use\n\nUse\n---\n\n[a](#set-up) and [b](#use-1)\n"
    expected = '# <a id="set-up"></a>文\n\n## 文\n\n<a id="use-1"></a>文\n---\n\n[文](#set-up)文[文](#use-1)\n'
    assert translated(".md", source, changing(lambda _: "文")) == expected
