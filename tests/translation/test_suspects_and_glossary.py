import json
import math

import pytest

from tercet import TercetError
from tercet.tasks.translation.glossary_file import read_glossary
from tercet.translation.glossary import Glossary
from tercet.translation.suspects import find_doubts
from tercet.translation.text.protected_text import text_of
from tercet.translation.text.text_engine import TranslatorProfile
from tercet.translation.text.text_translator import Output, TextTranslator

PROFILE = TranslatorProfile(copies_placeholders=True, length_ratio=1.1, input_length=20)


def doubts(source, text, **output):
    translator = TextTranslator(lambda texts: [Output(text, **output)], lambda one: 1, PROFILE)
    parts = translator.protect([source])
    return "; ".join(find_doubts(parts, translator.translate([parts])[0], PROFILE))


@pytest.mark.parametrize(
    ("source", "text", "output", "expected"),
    [
        ("Take 25 mg a day", "Nimm 52 mg am Tag", {}, "the number 25 is missing"),
        ("Hello {name} there", "Hallo du da", {}, "the model lost '{name}', so its place is a guess"),
        ("A dog runs over the grass", "Ein Hund und und und und rennt", {}, "the output repeats itself"),
        ("I am very happy today", "我很很很很高兴", {}, "the output repeats itself"),
        ("A dog runs", "Ein Hund", {"is_finished": False}, "the output reached the length limit"),
        ("A dog runs over the grass and barks at a cat", "Ein Hund", {}, "the output is far shorter than is usual"),
        ("Hi", "Ein Hund rennt über das Gras", {}, "the output is far longer than is usual"),
        ("A dog runs", "Ein Hund rennt", {"source_tokens": 21}, "the source is longer than any in training"),
        ("A dog runs", "Ein Hund rennt", {"score": math.log(0.25)}, "low confidence (0.25)"),
        ("A dog runs", "Ein Hund rennt", {"score": math.log(0.8)}, ""),
        ("It costs 1,500.50 now", "Es kostet 1.500,50", {}, ""),
        ("He is 25 and has 2 dogs", "他二十五岁，有两只狗", {}, ""),
        ("On 12.06.2026 at home", "2026年6月12日在家", {}, ""),
        ("ha ha ha ha ha", "ho ho ho ho ho", {}, ""),
    ],
)
def test_doubts(source, text, output, expected):
    assert doubts(source, text, **output) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a hot dog, a dog and dogs", "a Hotdog, a Hund and dogs"),
        ("a hot\u00a0dog", "a Hotdog"),
        ("Red is red", "Rot is rot"),
        ("IT is it", "EDV is it"),
        ("我的学校和学校长", "我的school和school长"),
        ("用C++写dog", "用Cpp写Hund"),
    ],
)
def test_terms_are_whole_words_and_the_longest_wins(source, expected):
    terms = {"dog": "Hund", "hot dog": "Hotdog", "red": "rot", "IT": "EDV", "学校": "school", "C++": "Cpp"}
    assert text_of(Glossary(terms).with_terms_fixed([source])) == expected


def test_a_term_is_followed_if_each_use_has_its_translation():
    glossary = Glossary({"dog": "Hund"})
    assert glossary.is_followed(["a dog"], ["ein Hund"])
    assert not glossary.is_followed(["a dog"], ["ein Hundert"])
    assert not glossary.is_followed(["a dog and a dog"], ["ein Hund"])


TERMS = {"English": "英语", "API": "接口", "Key": "密钥"}
ROWS = "".join(f"{term},{translation}\n" for term, translation in TERMS.items())
MODEL_COLUMNS = [{"name": "en", "kind": "text", "role": "source"}, {"name": "zh", "kind": "text", "role": "target"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terms.csv", ROWS),
        ("terms.txt", ROWS.replace(",", "\t")),
        ("terms.csv", "source,target\n" + ROWS),
        ("terms.csv", "Term,Translation,Note\n" + ROWS.replace("\n", ",see the guide\n")),
        ("terms.csv", "Chinese,English\n" + "".join(f"{new},{term}\n" for term, new in TERMS.items())),
        ("terms.csv", "translation,term\n" + "".join(f"{new},{term}\n" for term, new in TERMS.items())),
        ("terms.csv", ROWS.replace(",", ",,")),
        ("terms.json", json.dumps(TERMS)),
        ("terms.jsonl", "".join(json.dumps({"source": term, "target": new}) + "\n" for term, new in TERMS.items())),
    ],
)
def test_glossary_files(name, content, tmp_path):
    (tmp_path / name).write_text(content, "utf-8")
    assert read_glossary(tmp_path / name, MODEL_COLUMNS).translations == TERMS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dog,Hund\ncat,\n", "line 2: 'cat' has no translation"),
        ("dog,Hund\ndog,Köter\n", "line 2: 'dog' is translated as"),
    ],
)
def test_a_broken_glossary_names_its_line(content, message, tmp_path):
    (tmp_path / "terms.csv").write_text(content, "utf-8")
    with pytest.raises(TercetError, match=message):
        read_glossary(tmp_path / "terms.csv")
