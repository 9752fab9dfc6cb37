import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercet.tokenization.boundaries import bounded_pieces, halve, is_chinese, split_sentences
from tercet.tokenization.templates import overlapping_windows

texts = st.text("ab 。.!?”\n中,", max_size=60)


@pytest.mark.parametrize(
    "sentences",
    [
        ["他说：“好。”", "我们走吧！", "真的？"],
        ["Dr. Smith paid 3.50 for it. ", "Was it J. Doe's? ", '"Yes!" ', "Fine"],
        ["很好!", "Go to a.b/c?d=1 now."],
    ],
)
def test_sentences_end_at_chinese_and_western_punctuation(sentences):
    assert split_sentences("".join(sentences)) == sentences


@given(texts, st.integers(1, 20))
def test_splitting_loses_nothing(text, size):
    assert "".join(split_sentences(text)) == "".join(halve(text)) == "".join(bounded_pieces(text, size)) == text
    assert max(map(len, bounded_pieces(text, size))) <= size
    assert len(text) < 2 or all(halve(text))


@given(st.integers(0, 200), st.integers(1, 50))
def test_windows_cover_everything(length, size):
    windows = overlapping_windows(length, size)
    assert {place for start, end in windows for place in range(start, end)} == set(range(length))
    assert all(end - start <= size for start, end in windows)


def test_chinese_is_told_from_text_that_only_quotes_it():
    assert is_chinese(["Tom是我的朋友。"])
    assert not is_chinese(["The word for cat is 猫."])
