"""What every text format does alike: encodings, line ends, bad files and bad translations."""

import pytest
from document_samples import SAMPLES, changing, copy, segments_of, translated, translated_bytes, upper

from tercet import TercetError
from tercet.translation.formats import registry, text_files

every_format = pytest.mark.parametrize(("extension", "text"), SAMPLES, ids=[extension for extension, _ in SAMPLES])
CHINESE = "我们今天下午去学校看望老师，然后一起回家吃晚饭。\n"


@every_format
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be")])
def test_the_way_a_file_was_saved_is_kept(extension, text, line_end, mark, encoding):
    def saved(text):
        return (mark + text.replace("\n", line_end)).encode(encoding)

    assert translated_bytes(extension, saved(text), copy) == saved(text)
    assert translated_bytes(extension, saved(text), upper) == saved(translated(extension, text)) != saved(text)
    assert segments_of(extension, saved(text)) == segments_of(extension, text)


def test_plain_text_keeps_its_indentation_and_empty_lines():
    assert translated(".txt", "  one \r\n\n\ttwo") == "  ONE \r\n\n\tTWO"
    assert segments_of(".log", "one\n\n two") == [("line 1", "one"), ("line 3", "two")]
    assert translated(".txt", "one\ntwo\n", changing(lambda text: "a\nb")) == "a b\na b\n"


@pytest.mark.parametrize("extension", [".txt", ".md", ".html"])
def test_gb18030_is_detected_and_kept(extension):
    result = translated_bytes(extension, CHINESE.encode("gb18030"), changing(lambda text: text[:2] + "😀"))
    assert result.decode("gb18030") == "我们😀\n"


def test_a_named_encoding_is_used():
    assert translated_bytes(".txt", "été".encode("utf-16-le"), upper, "utf-16-le") == "ÉTÉ".encode("utf-16-le")
    with pytest.raises(TercetError, match="line 2: this is not ascii"):
        translated_bytes(".txt", "a\né".encode(), upper, "ascii")


@pytest.mark.parametrize(
    ("extension", "template"),
    [
        (".html", '<meta charset="{}"><p>café</p>'),
        (".po", 'msgid ""\nmsgstr "Content-Type: text/plain; charset={}\\n"\n\nmsgid "café"\nmsgstr ""\n'),
        (".xlf", '<?xml version="1.0" encoding="{}"?><xliff><trans-unit><source>café</source></trans-unit></xliff>'),
    ],
)
def test_a_declared_encoding_changes_only_if_it_cannot_hold_the_translation(extension, template, caplog):
    content = template.format("ISO-8859-1").encode("latin-1")
    result = translated_bytes(extension, content, upper).decode("latin-1")
    assert "CAFÉ" in result and "ISO-8859-1" in result
    result = translated_bytes(extension, content, changing(lambda text: "咖啡")).decode()
    assert "咖啡" in result and "UTF-8" in result and "ISO-8859-1" not in result
    assert "written as UTF-8" in caplog.text


def test_only_the_control_characters_of_the_source_are_written():
    assert translated(".md", "\x1b[1mone", copy) == "\x1b[1mone"
    assert translated(".md", "\x1bone", changing(lambda text: text + "\x07two")) == "\x1bone two"


def test_an_empty_translation_keeps_the_source_and_is_reported(caplog):
    assert translated(".md", "\n- item\n", changing(lambda text: " ")) == "\n- item\n"
    assert "line 2: the translation is empty" in caplog.text


@pytest.mark.parametrize("extension", [".txt", ".md", ".html", ".srt", ".vtt", ".po"])
def test_an_empty_file_stays_empty(extension):
    assert translated(extension, "") == ""


@pytest.mark.parametrize(
    ("extension", "content", "message"),
    [
        (".pdf", b"%PDF-1.7", "is a PDF"),
        (".txt", b"a\0b\0", "NUL byte"),
        (".json", b'{"a": "b",\n}', "source.json: line 2: this is not JSON"),
        (".json", b"[" * 100_000, "nested too deeply"),
        (".srt", b"Only words\n", "not subtitles"),
        (".vtt", b"Only words\n", "not WebVTT"),
        (".po", b"Only words\n", "not a PO catalogue"),
        (".po", b'msgid "a"\n\nmsgid "b"\nmsgstr ""\n', "not a PO catalogue"),
        (".xlf", b"<xliff>\n<file></xliff>", "line 2: this is not XML"),
        (".xlf", b"<tmx/>", "not XLIFF"),
        (".xlf", b'<!DOCTYPE xliff [<!ENTITY name "text">]><xliff/>', "entity name"),
        (".xlf", b"<xliff>" * 1000, "levels deep"),
        (".docx", b"Only words", "not a Word document"),
    ],
    ids=lambda value: value[:20] if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_refused_and_the_earlier_output_stays(tmp_path, extension, content, message):
    source, target = tmp_path / f"source{extension}", tmp_path / "target"
    source.write_bytes(content)
    target.write_text("earlier")
    with pytest.raises(TercetError, match=message):
        registry.translate_document(source, target, upper)
    assert target.read_text() == "earlier"


def test_a_missing_file_and_a_file_past_the_limit_are_refused(tmp_path, monkeypatch):
    with pytest.raises(TercetError, match=r"Cannot read .*missing\.md"):
        registry.translate_document(tmp_path / "missing.md", tmp_path / "target.md", upper)
    monkeypatch.setattr(text_files, "MAX_DOCUMENT_BYTES", 3)
    with pytest.raises(TercetError, match="larger than the limit"):
        translated(".md", "four")
