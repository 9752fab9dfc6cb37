"""SRT and WebVTT. The output is read back with pysubs2."""

from html import unescape

import pysubs2
import pytest
from document_samples import AWKWARD, SRT, VTT, at_random, awkward, changing, segments_of, translated

TIMES = "1\n00:00:01,000 --> 00:00:02,000\n"


def test_a_cue_is_one_sentence_unless_the_speaker_changes():
    assert segments_of(".srt", SRT) == [
        ("line 3", "One sentence that goes on and on over both of its lines."),
        ("line 8", "Who is ¦there¦?"),
        ("line 9", "Me."),
        ("line 13", "¦In italics twice.¦"),
    ]


def test_only_the_text_of_a_webvtt_cue_changes():
    expected = VTT.replace("Good\nbye", "GOOD BYE")
    for word in ("Tea", "cake", "Yes", "please"):
        expected = expected.replace(word, word.upper())
    assert translated(".vtt", VTT) == expected


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("a\nb", "短句", "短句"),
        (
            "a\nb",
            "我们今天下午去学校看望老师，然后一起回家吃晚饭。",
            "我们今天下午去学校看望老师，\n然后一起回家吃晚饭。",
        ),
        ("a\nb", "word " * 9 + "word", "word word word word word\nword word word word word"),
        ("a\nb", "w" * 50, "w" * 50),
        ("a", "word " * 9 + "word", "word " * 9 + "word"),
        ("<i>- a</i>\n<i>- b</i>", "好", "<i>- 好</i>\n<i>- 好</i>"),
        ("a\n\nb", "好", "好\n\n好"),
        ("a", "1 < 2 & <b> -->", "1 < 2 & ＜b> →"),
    ],
)
def test_the_lines_of_a_translated_cue(source, translation, expected):
    assert translated(".srt", TIMES + source, changing(lambda text: translation)) == TIMES + expected


def test_a_translation_stays_text_in_webvtt():
    last_cue = translated(".vtt", VTT, awkward).splitlines()[-2:]
    assert "<" not in "".join(last_cue)
    assert unescape("".join(last_cue)).replace(" ", "") == AWKWARD.replace(" ", "")


@pytest.mark.parametrize("seed", range(20))
def test_any_translation_keeps_the_cues(seed):
    for extension, text in [(".srt", SRT), (".vtt", VTT)]:
        result = translated(extension, text, at_random(seed))
        before, after = ([(cue.start, cue.end) for cue in pysubs2.SSAFile.from_string(it)] for it in (text, result))
        assert after == before
        assert result.count("\n\n") == text.count("\n\n")
