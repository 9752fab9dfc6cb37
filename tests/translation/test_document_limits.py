"""Large and odd documents, under a cap on memory and CPU time."""

import io
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest
from capped import capped
from document_samples import translated, translated_bytes, upper

from tercet import TercetError

CUE = "00:00:01.000 --> 00:00:02.000\n"
RUN = "<w:r><w:t>text </w:t></w:r>"
TYPES = '<Types><Override PartName="/word/document.xml" ContentType="wordprocessingml.document.main+xml"/></Types>'


def word(body, picture_megabytes=0, method=ZIP_DEFLATED):
    file = io.BytesIO()
    with ZipFile(file, "w", method, compresslevel=1) as archive:
        archive.writestr("[Content_Types].xml", TYPES)
        archive.writestr("word/document.xml", f'<w:document xmlns:w="w"><w:body>{body}</w:body></w:document>')
        with archive.open("word/media/picture.bmp", "w") as picture:
            for _ in range(picture_megabytes):
                picture.write(bytes(2**20))
    return file.getvalue()


def translated_size(extension, content, **caps):
    content = content.encode() if isinstance(content, str) else content
    return capped(lambda: len(translated_bytes(extension, content, upper)), **caps)


def nested_list(depth):
    return "".join(f"{'  ' * level}- item\n" for level in range(depth))


def test_a_deep_list_is_translated_to_its_end():
    assert translated(".md", nested_list(100) + "\nend") == nested_list(100).upper() + "\nEND"


@pytest.mark.parametrize(
    ("extension", "make", "message"),
    [
        (".txt", lambda: "a\n" * 1_000_001, "1,000,000 lines"),
        (".txt", lambda: "a" * (50 * 2**20 + 1), "50 MB"),
        (".txt", lambda: "a " * 500_001, "line 1: one paragraph"),
        (".html", lambda: "\n<p>" + "a " * 500_001, "line 2: one paragraph"),
        (".html", lambda: "<p>a" * 500_001, "500,000 lines and tags"),
        (".md", lambda: "*a* " * 250_001, "500,000 lines and marks"),
        (".md", lambda: nested_list(101), "line 101: lists or quotes are nested"),
        (".md", lambda: ">" * 100_000 + "a", "line 1: lists or quotes are nested"),
        (".srt", lambda: CUE + "-a\n" * 500_000, "500,000 lines and tags"),
        (".vtt", lambda: CUE + "<c>a" * 500_000, "500,000 lines and tags"),
        (".json", lambda: "[" + "1," * 500_000 + "1]", "500,000 lines, commas"),
        (".po", lambda: 'msgid "' + "a\\n" * 500_000 + '"\nmsgstr ""', "500,000 lines and marks"),
        (".po", lambda: " " * (20 * 2**20 + 1), "20 MB"),
        (".xlf", lambda: "<xliff>" + "<a/>" * 500_000 + "</xliff>", "500,000 lines, tags"),
        (".xlf", lambda: "<xliff>" + '<a b="" c="" d=""/>' * 340_000 + "</xliff>", "1,000,000 lines and attributes"),
        (".docx", lambda: word(" " * 50 * 2**20), "bytes of XML"),
        (".docx", lambda: word("<w:p/>" * 2_000_000), "2,000,000 XML elements"),
        (".docx", lambda: word(f"<w:p>{RUN}</w:p>" * 250_001), "250,000 runs"),
        (".docx", lambda: word("", method=ZIP_BZIP2), "not a Word document"),
    ],
)
def test_a_document_past_a_limit_is_refused_at_once(extension, make, message):
    with pytest.raises(TercetError, match=message):
        translated_size(extension, make(), megabytes=200, seconds=3)


@pytest.mark.slow
def test_a_table_whose_rows_the_parser_fills_with_cells_is_refused():
    table = "a|" * 500 + "\n" + "-|" * 500 + "\n" + "a\n" * 100 + "\n"
    with pytest.raises(TercetError, match="200,000 paragraphs"):
        translated_size(".md", table * 100, megabytes=600, seconds=40)


def test_pictures_are_copied_in_little_memory():
    content = word(f"<w:p>{RUN}</w:p>", picture_megabytes=100)
    assert translated_size(".docx", content, megabytes=50, seconds=5)


@pytest.mark.parametrize(
    ("extension", "make"),
    [
        (".html", lambda: "a <b " * 40_000),
        (".html", lambda: '<a b="<a " ' * 20_000),
        (".html", lambda: "a {% b {{ c <% d " * 10_000),
        (".md", lambda: "a <code>" * 5000),
        (".md", lambda: "[^a" * 2000),
        (".md", lambda: "a {% highlight %} " * 5000),
        (".po", lambda: '#, c-format\nmsgid "a %' + "0" * 100_000 + '"\nmsgstr ""\n'),
        (".json", lambda: '{"' + "a" * 100_000 + '": [' + "1," * 20_000 + "1]}"),
        (".docx", lambda: word("<w:p>" + f"{RUN}<w:r><w:rPr><w:b/></w:rPr><w:t>a</w:t></w:r>" * 10_000 + "</w:p>")),
    ],
)
def test_a_repeated_oddity_takes_little_time_and_memory(extension, make):
    assert translated_size(extension, make(), megabytes=200, seconds=6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extension", "make"),
    [
        (".txt", lambda: "ab\n" * 50_000),
        (".md", lambda: "# ab\n" * 10_000 + "ab  \n" * 15_000),
        (".html", lambda: "<p>ab" * 25_000),
        (".srt", lambda: CUE + "-ab\n" * 25_000),
        (".json", lambda: "[" + '"ab",' * 25_000 + "1]"),
        (".po", lambda: "".join(f'msgid "a{number}"\nmsgstr ""\n' for number in range(12_500))),
        (".xlf", lambda: "<xliff>" + "<trans-unit><source>ab</source></trans-unit>" * 12_500 + "</xliff>"),
        (".docx", lambda: word(f"<w:p>{RUN}</w:p>" * 12_500 + "<w:a/>b" * 62_500)),
    ],
)
def test_a_twentieth_of_the_limit_fits_in_a_twentieth_of_1400_megabytes(extension, make):
    translated_bytes(".md", b"a", upper)  # the parser's import is no part of the cost
    assert translated_size(extension, make(), megabytes=70, seconds=30)
