"""The rules between a text and a model, with engines whose outputs are known."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tercet.tokenization.sentences import find_sentences
from tercet.translation.document_translator import without_added_stop
from tercet.translation.segments import Segment, to_parts, to_texts
from tercet.translation.text.placeholders import PLACEHOLDER_TOKENS
from tercet.translation.text.protected_text import Protected, find_protected, text_of
from tercet.translation.text.text_engine import TranslatorProfile
from tercet.translation.text.text_translator import Output, TextTranslator


def run(text, engine=str.upper, **profile):
    """Returns the translation, and what the engine was given."""
    inputs = []

    def generate(texts):
        inputs.extend(texts)
        return [Output(engine(one)) for one in texts]

    translator = TextTranslator(generate, lambda one: len(one.split()), TranslatorProfile(**profile))
    (translation,) = translator.translate([translator.protect([text] if isinstance(text, str) else text)])
    return text_of(translation.parts) if isinstance(text, str) else translation.parts, inputs


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("zh", ["我很高兴。", "他是我的朋友。", "我们去学校吧。"]),
        ("zh", ["他说：“我很高兴。", "我们走吧。”", "“好！”"]),
        (
            "en",
            ["Dr. J. Doe came at 3 p.m. on Jan. 5. ", '"Stop!" he said. ', '"I left. ', 'It was late." ', "(So what?)"],
        ),
        ("en", ["Use Node.JS 2.5 or main.py today. ", "It's a 5\" nail. ", 'A "big" one.']),
        ("de", ["Am 3. Oktober kam z. B. Herr Dr. Müller. ", "„Er ging.“ ", "Gut."]),
        ("hi", ["मैं खुश हूँ। ", "वह मेरा दोस्त है।"]),
    ],
)
def test_sentences(language, sentences):
    assert find_sentences("".join(sentences), language) == sentences


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("unit", "input_length"), [("sentence", 5), ("paragraph", 12)])
def test_a_translation_that_outgrows_the_output_limit_is_made_again_in_pieces(unit, input_length):
    def generate(texts):
        sources = map(str.split, texts)
        return [Output(" ".join(words[:8]).upper(), len(words) <= 8, None, len(words)) for words in sources]

    profile = TranslatorProfile(unit=unit, input_length=input_length, max_length=12)
    text = "one two three four five, six seven eight nine ten."
    (translation,) = TextTranslator(generate, lambda one: len(one.split()), profile).translate([[text]])
    assert text_of(translation.parts) == text.upper()


def test_a_model_gets_the_unit_that_it_was_trained_on():
    text = "One two. Three four.  Five six."
    assert run(text) == (text.upper(), ["One two.", "Three four.", "Five six."])
    assert run(text, unit="paragraph")[1] == [text]
    assert run(text, unit="paragraph", input_length=4)[1] == ["One two. Three four.", "Five six."]
    assert run(text, unit="paragraph", input_length=4, summarizes=True)[1] == [text]


def test_sentences_are_joined_as_the_target_script_needs():
    assert run("Hi. <b>Go.</b>", lambda text: "好。")[0] == "好。<b>好。</b>"
    assert run("你好。<b>走吧。</b>好。", lambda text: "Yes.")[0] == "Yes. <b>Yes.</b> Yes."


@pytest.mark.parametrize(
    "protected",
    [
        *("{name}", "{0:.2f}", "{}", "{{ user.name }}", "${total}", "%s", "%1$s", "%(count)d", "%.2f", "%@", "$HOME"),
        *("`ls -l`", "<code>a b</code>", "<b>", "</0>", '<a href="x > y">', "<br/>", "&nbsp;", "{\\an8}", "👍🏽"),
        *("https://a.com/x?y=1&z=2#top", "https://en.wikipedia.org/wiki/A_(b)", "https://a.cn/wiki/中国", "www.a.org"),
        "first.last+tag@mail.example.co.uk",
    ],
)
@pytest.mark.parametrize("sentence", ["See {}.", "(see {}), then", "请看{}，然后"])
def test_what_is_protected(protected, sentence):
    parts = find_protected(sentence.replace("{}", protected))
    assert [part.text for part in parts if isinstance(part, Protected)] == [protected]


@pytest.mark.parametrize("text", ["50% of 100%sure", "a < b and c > d", "$5 or $ 6", "R&D; Q&A", "at 5:30 @ home"])
def test_ordinary_text_is_not_protected(text):
    assert find_protected(text) == [text]


@pytest.mark.parametrize("text", ["12345", "{name}", "https://a.com/b", "<hr> 3.5% <b>%s</b>", "--- * ---", ""])
def test_a_text_with_nothing_to_translate_is_copied(text):
    assert run(text) == (text, [])


def test_a_model_of_numbers_gets_them():
    assert run("26-6-12", lambda text: "六月", protects=False)[0] == "六月"


def test_a_model_that_has_learnt_placeholder_tokens_gets_the_whole_sentence():
    text = "Send <b>the file</b> to {name} at a@b.com."
    expected = "SEND <b>THE FILE</b> TO {name} AT a@b.com."
    assert run(text, copies_placeholders=True) == (
        expected,
        ["Send\x01 the file\x05 to \x0e at \x0f.", "Send the file to \x0e at \x0f."],
    )
    assert run(text, lambda one: f"{one.upper()}.") == (expected, ["Send", "the file", "to", "at"])


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("{n} files in {dir}", "\x0f中有\x0e个文件", "{dir}中有{n}个文件"),
        ("See https://a.com now", "现在看\x0e吧", "现在看 https://a.com 吧"),
        ("这是<b>重要</b>的{x}事", "It is\x01 key\x05 to \x0e us", "It is <b>key</b> to {x} us"),
        ("It is <b>key</b> now", "现在是\x01关键\x05的", "现在是<b>关键</b>的"),
        ("<b>Today</b> I <i>run</i>", "我\x01今天\x05\x02跑\x06了", "我<b>今天</b><i>跑</i>了"),
        ("one two {x} three four", "eins zwei drei vier", "eins zwei {x} drei vier"),
        ("one {x} two", "eins \x0e zwei \x0e\x0f\x01", "eins {x} zwei"),
        ("one <b>two</b> three", "eins\x05 zwei\x01 drei", "eins zwei <b>drei</b>"),
        ("one <b>two</b> three", "eins\x01\x05 zwei drei", "eins <b>zwei</b> drei"),
        ("one <b>two</b> three", "eins zwei drei", "eins <b>zwei</b> drei"),
        ("Write to {x}.", "Schreib uns.", "Schreib uns {x}."),
        ("Write to {x}.", "给我们写信。", "给我们写信{x}。"),
    ],
)
def test_protected_parts_go_where_the_model_puts_them_and_each_once(source, output, expected):
    assert run(source, lambda text: output, copies_placeholders=True)[0] == expected


@pytest.mark.parametrize(
    ("tagged", "plain", "expected"),
    [
        ("Ein\x01 roter Ball\x05 liegt", "Da liegt ein roter Ball.", "Da liegt ein <b>roter Ball</b>."),
        ("Ein\x01 rot\x05 Ball", "Ein sehr roter Ball", "Ein <b>sehr roter</b> Ball"),
        ("一个\x01红\x05球", "这是一个红球。", "这是一个<b>红</b>球。"),
    ],
)
def test_tags_do_not_change_the_words(tagged, plain, expected):
    assert (
        run("A <b>red</b> ball", lambda text: tagged if "\x01" in text else plain, copies_placeholders=True)[0]
        == expected
    )


def test_placeholders_without_names_never_change_places():
    def engine(text):
        return "in \x0f liegt \x0e" if "\x0e" in text else text.upper()

    assert run("file %s is in %d", engine, copies_placeholders=True)[0] == "FILE %s IS IN %d"


def test_a_line_end_inside_a_sentence_does_not_divide_it():
    text = "A dog runs\nover the grass.\nName:\nAge"
    assert run(text) == (text.upper(), ["A dog runs over the grass.", "Name:", "Age"])


def test_each_branch_of_a_plural_is_translated():
    text = "{n, plural, =0 {No files} one {# file} other {# files in {dir}}}"
    expected = "{n, plural, =0 {NO FILES} one {# FILE} other {# FILES IN {dir}}}"
    assert run(text, copies_placeholders=True)[0] == expected


def test_markup_that_holds_the_space_between_two_words_does_not_join_them():
    segment = Segment("", ["a ", "big", "red", " dog"], ["**", "** _", "_"])
    parts, inputs = run(to_parts(segment), copies_placeholders=True)
    assert inputs[-1] == "a big red dog"
    assert to_texts(parts) == [text.upper() for text in segment.texts]


FRAGMENTS = ["dog", "Cat", "狗", " ", " ", ". ", "。", ", ", "\n", '"', "12", "{x}", "%s", "\x0e", "\U000f0001", "- "]
MARKUPS = ["<b>", "</b>", "**", "`a`", "<br>", "</b> <i>", "](a.md)"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)
SEGMENTS = st.builds(
    lambda first, rest: Segment("", [first, *(text for _, text in rest)], [markup for markup, _ in rest]),
    TEXTS,
    st.lists(st.tuples(st.sampled_from(MARKUPS), TEXTS), max_size=8),
)
PROFILES = st.fixed_dictionaries(
    {
        "copies_placeholders": st.booleans(),
        "unit": st.sampled_from(["sentence", "paragraph"]),
        "input_length": st.sampled_from([2, 50]),
    }
)


@settings(max_examples=300)
@given(SEGMENTS, PROFILES)
def test_a_model_that_copies_changes_nothing(segment, profile):
    parts, _ = run(to_parts(segment), str, **profile)
    assert to_texts(parts) == segment.texts


@settings(max_examples=400)
@given(SEGMENTS, PROFILES, st.text(f"ab 猫.{PLACEHOLDER_TOKENS}", max_size=12))
def test_whatever_a_model_writes_each_protected_part_is_kept_and_markup_stays_in_order(segment, profile, output):
    source = to_parts(segment)
    markups = [part for part in source if isinstance(part, Protected)]  # each is equal only to itself
    translated, _ = run(source, lambda text: output, **profile)
    assert [part for part in translated if part in markups] == markups
    for protected in ("{x}", "\U000f0001"):
        assert "".join(to_texts(translated)).count(protected) == "".join(segment.texts).count(protected)


def profile_of(vocabulary=("dog", "cat"), **config):
    return TranslatorProfile.from_config(config, lambda: vocabulary)


def test_what_a_folder_does_not_record_is_inferred():
    assert profile_of(trained_length=45).unit == profile_of(position_encoding="sinusoidal").unit == "sentence"
    assert profile_of(trained_length=250).unit == profile_of(position_encoding="learned").unit == "paragraph"
    assert profile_of(trained_length=250, translation_unit="sentence").unit == "sentence"
    assert profile_of(trained_length=45, summarization=True).unit == "paragraph"
    assert profile_of(min_length=56).summarizes
    assert profile_of().protects
    assert not profile_of(vocabulary=["<s>", "<0x00>", *"0123456789-/.〇一二三四五六七八九十年月日"]).protects


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        (["A ", "dog", ""], ["Ein ", "Hund", "."], ["Ein ", "Hund", ""]),
        (["Hello {name} "], ["你好{name}。 "], ["你好{name} "]),
        (["A dog."], ["Ein Hund."], ["Ein Hund."]),
        (["Wait"], ["Moment..."], ["Moment..."]),
    ],
)
def test_a_heading_gets_no_full_stop(source, translation, expected):
    assert without_added_stop(source, translation) == expected
