"""The encoding of a file is detected, and a broken line is never read as other characters."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tercet import TercetError
from tercet.data.sources.lines import read_lines
from tercet.data.sources.source import STANDARD_INPUT, Source

LINES = {
    "utf-8": ["Das Mädchen grüßt.", "今天天气很好", "l’été à Paris", "北京是中国的首都。"],
    "gbk": ["北京是中国的首都。", "今天天气很好", "我不知道", "朱镕基是一位总理。"],
    "cp950": ["台北是一個很大的城市。", "今天天氣很好", "我不知道", "約翰‧史密斯是我的朋友。"],
    "cp1252": ["Das Mädchen grüßt.", "l’été à Paris", "“naïve”", "¿Cuántos años tienes?"],
    "euc_kr": ["안녕하세요 반갑습니다", "오늘 날씨가 좋습니다"],
    "cp1251": ["привет, как дела", "сегодня хорошая погода"],
    "cp1250": ["Zásilka přišla pozdě a byla poškozená.", "Děkuji, všechno funguje výborně."],
    "windows-1250": ["Przesyłka dotarła późno i była uszkodzona.", "Dziękuję, wszystko działa świetnie."],
    "iso8859-2": ["Przesyłka dotarła późno i była uszkodzona.", "Dziękuję, wszystko działa świetnie."],
    "cp1254": ["Kargo geç geldi ve kutu hasarlıydı.", "Teşekkürler, her şey çok iyi çalışıyor."],
    "cp1257": ["Siunta atėjo vėlai ir buvo pažeista.", "Ačiū, viskas veikia puikiai."],
    "windows-1252": ["It’s fine", "I don’t like it", "It cost £20, which is too much"],
}


def encode(lines, encoding):
    return "".join(f"{line}\n" for line in lines).encode(encoding)


def read(path, content, **settings):
    path.write_bytes(content)
    return [line for _, line in read_lines(Source(str(path), **settings))]


@pytest.mark.parametrize("encoding", LINES)
def test_a_file_is_read_from_one_line_up(encoding, tmp_path):
    for count in (1, 2, 3, 4, 50, 5000):
        lines = (LINES[encoding] * count)[:count]
        assert read(tmp_path / "a.txt", encode(lines, encoding)) == lines


@pytest.mark.parametrize("encoding", ["gbk", "cp950"])
def test_a_few_lines_of_one_character_each(encoding, tmp_path):
    lines = [f"{character} O" for character in "我不知道。"]
    assert read(tmp_path / "a.conll", encode(lines, encoding)) == lines


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_the_first_byte_outside_ascii_may_come_late_and_memory_stays_constant(encoding, tmp_path):
    ascii_lines = b"plain text " * 100 + b"\n"
    (tmp_path / "a.txt").write_bytes(ascii_lines * 30_000 + encode(LINES[encoding], encoding) + ascii_lines * 30_000)
    read(tmp_path / "b.txt", encode(LINES[encoding], encoding))  # chardet loads its models
    tracemalloc.start()
    found = [line for _, line in read_lines(Source(str(tmp_path / "a.txt"))) if not line.isascii()]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == LINES[encoding]
    assert peak < 8 * 2**20  # the file has 66 MB


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("given", [None, "gbk"])
def test_a_byte_order_mark_decides(encoding, given, tmp_path):
    for lines in ([], ["plain"], ["一"], LINES["utf-8"]):
        assert read(tmp_path / "a.txt", "\ufeff".encode(encoding) + encode(lines, encoding), encoding=given) == lines


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "cp950"])
@pytest.mark.parametrize(("count", "broken"), [(4, 0), (20, 19), (300, 0), (300, 150)])
def test_a_line_that_ends_inside_a_character_is_reported_or_skipped(encoding, count, broken, tmp_path):
    lines = (LINES[encoding] * count)[:count]
    encoded = [line.encode(encoding) for line in lines]
    encoded[broken] += "好".encode(encoding)[:-1]
    content = b"\n".join(encoded) + b"\n"
    given = {}
    if broken == 0:  # the broken byte is in chardet's sample
        with pytest.raises(TercetError, match=r"line 1: .*a character is broken. Name the encoding"):
            read(tmp_path / "a.txt", content)
        given = {"encoding": encoding}
    with pytest.raises(TercetError, match=f"line {broken + 1}: this is not"):
        read(tmp_path / "a.txt", content, **given)
    lines[broken] = ""
    assert read(tmp_path / "a.txt", content, skip_bad_rows=True, **given) == lines


@pytest.mark.parametrize("labels", [("好评", "差评"), ("是", "否")])
def test_chinese_labels_among_english_texts_are_not_garbled(labels, tmp_path):
    texts = ["The room was clean and the staff were kind.", "Nothing worked, and nobody came to help us."]
    content = "".join(f"{texts[number % 2]}\t{labels[number % 2]}\n" for number in range(40)).encode("gbk")
    with pytest.raises(TercetError, match="Name the encoding"):
        read(tmp_path / "a.txt", content)


def test_one_broken_byte_in_a_file_of_one_long_line_is_reported(tmp_path):
    half = "Das Mädchen grüßt. ".encode() * 50
    with pytest.raises(TercetError, match="line 1: this is not UTF-8"):
        read(tmp_path / "a.txt", half + b"\xe9" + half)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_typed_line_is_read_without_waiting_for_the_next(encoding, monkeypatch):
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as pipe, ThreadPoolExecutor(1) as reader, open(write_end, "wb", 0) as keyboard:
        monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=pipe))
        lines = read_lines(Source(STANDARD_INPUT))
        for number, line in enumerate(["a", *LINES[encoding]], start=1):
            keyboard.write(encode([line], encoding))
            assert reader.submit(next, lines).result(timeout=30) == (number, line)
