"""Word documents. python-docx writes the input and reads the output."""

import io
from zipfile import ZipFile

import docx
import pytest
from document_samples import AWKWARD, awkward, copy, segments_of, texts_of, translated_bytes, upper
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from tercet import TercetError
from tercet.translation.formats import docx as docx_format


def saved(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def with_paragraph(xml):
    document = docx.Document()
    document.element.body.insert(0, parse_xml(f"<w:p {nsdecls('w', 'wp')}>{xml}</w:p>"))
    return saved(document)


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{it}"/></w:r>' for it in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{run(result)}{end}"


@pytest.fixture(scope="module")
def report():
    document = docx.Document()
    document.add_heading("A title")
    paragraph = document.add_paragraph("One sen")
    paragraph.add_run("tence & a ")
    paragraph.add_run("bold").bold = True
    paragraph.add_run(" word.\tAfter a tab")
    document.add_table(1, 1).cell(0, 0).text = "A cell"
    document.sections[0].header.paragraphs[0].text = "A header"
    document.sections[0].footer.paragraphs[0].text = "A footer"
    notes = f"<w:footnotes {nsdecls('w')}><w:footnote><w:p>{run('A note')}</w:p></w:footnote></w:footnotes>"
    kind = docx.opc.constants.CONTENT_TYPE.WML_FOOTNOTES
    part = Part(PackURI("/word/footnotes.xml"), kind, notes.encode(), document.part.package)
    document.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    return saved(document)


def test_a_copy_is_the_same_file(report):
    assert translated_bytes(".docx", report, copy) == report


def test_every_part_gives_its_text_and_split_runs_are_joined(report):
    assert sorted(segments_of(".docx", report)) == [
        ("document, paragraph 1", "A title"),
        ("document, paragraph 2", "After a tab"),
        ("document, paragraph 2", "One sentence & a ¦bold¦ word."),
        ("document, paragraph 3", "A cell"),
        ("footer1, paragraph 1", "A footer"),
        ("footnotes, paragraph 1", "A note"),
        ("header1, paragraph 1", "A header"),
    ]


def test_the_translation_has_the_same_styles_and_parts(report):
    result = translated_bytes(".docx", report, upper)
    document = docx.Document(io.BytesIO(result))
    title, paragraph = document.paragraphs
    assert (title.text, title.style.name) == ("A TITLE", "Heading 1")
    runs = [(run.text, run.bold) for run in paragraph.runs if run.text]
    assert runs == [("ONE SENTENCE & A ", None), ("BOLD", True), (" WORD.\tAFTER A TAB", None)]
    assert document.tables[0].cell(0, 0).text == "A CELL"
    assert document.sections[0].header.paragraphs[0].text == "A HEADER"
    before, after = ZipFile(io.BytesIO(report)), ZipFile(io.BytesIO(result))
    assert after.namelist() == before.namelist()
    changed = {name for name in after.namelist() if after.read(name) != before.read(name)}
    assert changed == {f"word/{name}.xml" for name in ("document", "header1", "footer1", "footnotes")}


def test_a_translation_stays_text(report):
    assert docx.Document(io.BytesIO(translated_bytes(".docx", report, awkward))).paragraphs[0].text == AWKWARD


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        (run("a") + "<w:proofErr/>" + run("b", '<w:lang w:val="de"/><w:rFonts w:hint="eastAsia"/>'), ["ab"]),
        (run("a") + '<w:bookmarkStart w:name="_GoBack"/><w:bookmarkEnd/>' + run("b"), ["ab"]),
        (run("a") + f"<w:hyperlink>{run('b')}</w:hyperlink>" + run("c"), ["a¦b¦c"]),
        (run("a") + "<w:r><w:footnoteReference/></w:r>" + run("b"), ["a¦b"]),
        (run("a") + field("DATE", "May") + run("b") + field(" HYPERLINK x", "c"), ["a¦b¦c"]),
        (run("a") + f'<w:fldSimple w:instr="AUTHOR">{run("Ann")}</w:fldSimple>' + run("b"), ["a¦b"]),
        (run("a") + run("code", '<w:rStyle w:val="VerbatimChar"/>') + run("b"), ["a¦b"]),
        (f"<w:del><w:r><w:delText>a</w:delText></w:r></w:del><w:ins>{run('b')}</w:ins>", ["b"]),
        (f"<w:r><w:pict><w:txbxContent><w:p>{run('box')}</w:p></w:txbxContent></w:pict></w:r>{run('a')}", ["a", "box"]),
        ('<w:r><w:drawing><wp:docPr id="1" descr="A cat"/></w:drawing></w:r>', ["A cat"]),
    ],
)
def test_what_word_puts_into_a_paragraph(xml, expected):
    content = with_paragraph(xml)
    assert texts_of(".docx", content) == expected
    assert texts_of(".docx", translated_bytes(".docx", content, upper)) == [text.upper() for text in expected]


def test_a_damaged_document_and_one_past_the_limit_are_refused(report, monkeypatch):
    with pytest.raises(TercetError, match="damaged"):
        translated_bytes(".docx", report[:2000] + bytes(100) + report[2100:], upper)
    monkeypatch.setattr(docx_format, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(TercetError, match="more than the limit"):
        translated_bytes(".docx", report, upper)
