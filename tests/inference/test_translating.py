"""`tercet translate` on documents, with a real model and both engines."""

import csv
import json
import random
import shutil

import pytest
from helpers import ROOT, WORDS, write_lines

import tercet
from tercet.translation.ctranslate2_engine import open_ctranslate2

ENGINES = pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
PARAGRAPH = " ".join(["cat. dog."] * 6)  # whose translation fits a limit of ten tokens only sentence by sentence


def without(fields, translator, tmp_path):
    """Returns a copy of the folder as an earlier release would have saved it."""
    folder = shutil.copytree(translator.folder, tmp_path / "older")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config.keys() - fields}))
    return folder


@ENGINES
def test_a_document_comes_back_with_only_its_text_changed(engine, cli, translator, tmp_path):
    source = "# red cat.\n\ndog. blue bird.\n\n```\nred cat.\n```\n\n- 12345\n- https://example.com/dog\n"
    (tmp_path / "a.md").write_text(source)
    cli("translate", translator.folder, "--input", tmp_path / "a.md", "--output", tmp_path / "b.md", "--engine", engine)
    expected = source.replace("# red cat.", "# 红猫。").replace("dog. blue bird.", "狗。蓝鸟。")
    assert (tmp_path / "b.md").read_text("utf-8") == expected


def test_json_is_a_catalogue_or_rows_by_the_output(translator, tmp_path):
    (tmp_path / "en.json").write_text('{"one": "red cat.", "two": "dog."}')
    tercet.translate(translator.folder, tmp_path / "en.json", output=tmp_path / "zh.json")
    assert (tmp_path / "zh.json").read_text("utf-8") == '{"one": "红猫。", "two": "狗。"}'
    (tmp_path / "rows.json").write_text('[{"text": "red cat."}, {"text": "dog."}]')
    assert tercet.translate(translator.folder, tmp_path / "rows.json") == ["红猫。", "狗。"]


def test_an_existing_catalogue_is_filled_and_earlier_files_are_kept(cli, translator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = {"en.json": '{"one": "red cat.", "two": "dog."}', "zh.json": '{"one": "我的猫"}', "check.csv": "my notes"}
    for name, text in earlier.items():
        (tmp_path / name).write_text(text, "utf-8")
    command = "translate", translator.folder, "--input", "en.json", "--output", "zh.json", "--suspects", "check.csv"
    assert "Kept 1 existing translations, and filled 1 missing ones." in cli(*command).err
    assert (tmp_path / "zh.json").read_text("utf-8") == '{"one": "我的猫", "two": "狗。"}'
    cli(*command)
    backups = {path.name: path.read_text("utf-8") for path in tmp_path.glob("*.backup*")}
    assert backups == {"zh.backup.json": earlier["zh.json"], "check.backup.csv": "my notes"}


def test_a_file_named_after_its_language_is_plain_text(translator, tmp_path):
    tercet.translate(translator.folder, write_lines(tmp_path / "a.en", ["dog.", "", "7"]), output=tmp_path / "a.zh")
    assert (tmp_path / "a.zh").read_text("utf-8") == "狗。\n\n7\n"


@pytest.mark.parametrize(
    ("source", "more", "message"),
    [
        ("a.md", ("--output", "b.html"), "A document keeps its format"),
        ("a.csv", ("--output", "b.txt"), "--output must end in .csv"),
        ("a.md", ("--output", "a.md"), "would replace the input"),
        ("a.csv", ("--suspects", "a.csv"), "would replace the input"),
        ("a.md", ("--output", "b.csv", "--suspects", "b.csv"), "must be different files"),
        ("a.txt", ("--output", "b.txt", "--columns", "2"), "--columns applies to tables"),
        ("a.txt", ("--glossary", "none.csv"), "none.csv"),
        ("a.txt", ("--protect", "maybe"), "--protect must be true or false"),
    ],
)
def test_refusals_write_nothing(source, more, message, cli, translator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / source).write_text("dog.\n")
    assert message in cli("translate", translator.folder, "--input", source, *more, status=2).err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {source: "dog.\n"}


@ENGINES
def test_a_new_model_has_learnt_to_copy_placeholders(engine, cli, translator):
    run = cli("translate", translator.folder, "--engine", engine, stdin="blue {name} sings.\n")
    assert run.out == "蓝{name}唱。\n"
    assert "lost" not in run.err


@pytest.mark.slow
def test_tags_follow_their_words_into_another_order(tmp_path):
    generator = random.Random(0)
    phrases = [generator.sample(WORDS, generator.randint(2, 4)) for _ in range(6100)]

    def pair(words):
        return " ".join(words), " ".join(word.title().replace("B>", "b>") for word in words[::-1])

    shape = "hidden_size=64,encoder_layers=2,decoder_layers=2,dropout=0"
    rows = [list(pair(words)) for words in phrases[100:]]
    tercet.train(
        "seq2seq", train_file=rows, output_dir=tmp_path, config_overrides=shape, batch_tokens=512, max_steps=600
    )
    for words in phrases[:100]:
        place = generator.randrange(len(words))
        words[place] = f"<b>{words[place]}</b>"
    sources, targets = zip(*map(pair, phrases[:100]), strict=True)
    outputs = tercet.translate(tmp_path, list(sources))
    assert sum(map(str.__eq__, outputs, targets)) >= 0.9 * len(targets)


def test_an_older_folder_gets_sentences_and_the_text_between_placeholders(translator, tmp_path):
    folder = without({"translation_unit", "protect_placeholders", "copies_stand_ins"}, translator, tmp_path)
    assert tercet.translate(folder, ["cat. dog.", "12345", "blue {name} dog."]) == [
        "猫。狗。",
        "12345",
        "蓝 {name} 狗。",
    ]
    assert tercet.translate(folder, PARAGRAPH, max_new_tokens=10) == "猫。狗。" * 6
    assert len(tercet.translate(folder, PARAGRAPH, max_new_tokens=10, unit="paragraph")) < 24
    assert tercet.translate(folder, "12345", protect=False) != "12345"
    assert tercet.pipeline("translation", ROOT / "tests/format_1/translation").profile.unit == "sentence"


def test_the_pipeline_follows_the_same_rules(translator):
    translate = tercet.pipeline("translation", translator.folder)
    results = translate(["cat. dog.", "blue {name} sings.", "12345"])
    assert [result["translation_text"] for result in results] == ["猫。狗。", "蓝{name}唱。", "12345"]
    assert translate(PARAGRAPH, max_new_tokens=10) == [{"translation_text": "猫。狗。" * 6}]
    assert len(translate(PARAGRAPH, max_new_tokens=10, unit="paragraph")[0]["translation_text"]) < 24


@ENGINES
def test_a_glossary_fixes_terms(engine, cli, translator, tmp_path):
    terms = write_lines(tmp_path / "terms.csv", ["dog,犬", "cat,猫"])
    run = cli(
        "translate", translator.folder, "--glossary", terms, "--engine", engine, stdin="red dog runs.\nred cat.\n"
    )
    assert run.out == "红犬跑。\n红猫。\n"
    assert "No term" not in run.err
    assert "No term of the glossary" in cli("translate", translator.folder, "--glossary", terms, stdin="bird.").err


@ENGINES
def test_suspects_are_listed_by_line(engine, cli, translator, tmp_path):
    more = "--engine", engine, "--suspects", tmp_path / "suspects.csv"
    run = cli("translate", translator.folder, *more, stdin="red cat.\n\nred 25 cat.\n")
    assert "Check line 3: the number 25 is missing" in run.err
    rows = list(csv.DictReader((tmp_path / "suspects.csv").open(encoding="utf-8-sig")))
    assert [(row["location"], row["source"]) for row in rows] == [("line 3", "red 25 cat.")]


@pytest.mark.parametrize("beams", [1, 4])
def test_both_engines_give_the_mean_log_probability(beams, translator):
    texts = ["red cat runs today.", "dog.", "bird red."]
    ours = tercet.pipeline("translation", translator.folder)
    outputs = ours.generate(texts, 8, scored=True, num_beams=beams)
    for text, output in zip(texts, outputs, strict=True):
        batch = ours.tokenizer(text, text_target=output.text, return_tensors="pt")
        assert output.score == pytest.approx(-ours.model(**batch).loss.item(), abs=1e-4)
    other = open_ctranslate2(ours.model, ours.tokenizer, None)
    scores = [output.score for output in other.generate(texts, 8, scored=True, num_beams=beams)]
    assert scores == pytest.approx([output.score for output in outputs], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_text_that_the_vocabulary_cannot_read_is_not_translated(engine):
    texts = ["translate English to German: Good day.", "房间很脏", "服务很差"]
    assert tercet.translate("google-t5/t5-small", texts[:2], engine=engine, num_beams=1) == ["Guter Tag.", ""]
    with pytest.raises(tercet.TercetError, match="cannot read 2 of the 3"):
        tercet.translate("google-t5/t5-small", texts, engine=engine, num_beams=1)


def test_a_model_that_rewrites_numbers_gets_a_documents_numbers_but_not_its_placeholders(translator, tmp_path):
    folder = without(set(), translator, tmp_path)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"protect_placeholders": False}))
    messages = ["{user_name}", "https://example.com/dog", "12345", "{user_name}: 12345 (a@example.com)"]
    (tmp_path / "en.json").write_text(json.dumps(messages))
    tercet.translate(folder, tmp_path / "en.json", output=tmp_path / "zh.json")
    plain = tercet.translate(folder, messages)
    number = plain[2].removesuffix("。")
    assert number != "12345" and plain[0] != "{user_name}"
    expected = [message.replace("12345", number) for message in messages]
    assert [text.replace("。", "") for text in json.loads((tmp_path / "zh.json").read_text("utf-8"))] == expected


def test_a_text_with_unknown_markup_is_among_the_suspects(cli, translator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.md").write_text("dog.\n\n::red cat.\n")
    run = cli("translate", translator.folder, "--input", "a.md", "--output", "b.md", "--suspects", "check.csv")
    assert (tmp_path / "b.md").read_text("utf-8") == "狗。\n\n::red cat.\n"
    assert "Check line 3: the text has markup that tercet does not know" in run.err
    rows = csv.DictReader((tmp_path / "check.csv").open(encoding="utf-8-sig"))
    assert [(row["location"], row["source"]) for row in rows] == [("line 3", "::red cat.")]
