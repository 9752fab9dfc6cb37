"""Each task learns a generated problem, end to end."""

import json
import random

import pytest
import transformers
from helpers import CHINESE, SMALL, WORDS, corpus, sentences, write_lines
from safetensors.torch import load_file

import tercet

SHAPE = "hidden_size=64,num_hidden_layers=2,dropout=0"
COLOURS = WORDS[:3]


def train(task, folder, lines, name="data.jsonl", **options):
    options = {"config_overrides": SHAPE, "max_steps": 80, **options}
    return tercet.train(task, train_file=write_lines(folder / name, lines), output_dir=folder / "model", **options)


def predictions(cli, folder, *arguments, stdin=""):
    return [json.loads(line) for line in cli("predict", folder / "model", *arguments, stdin=stdin).out.splitlines()]


@pytest.mark.parametrize("family", ["bert", "gpt"])
def test_single_labels_keep_their_names(family, cli, tmp_path):
    rows = [{"text": " ".join(words), "label": words[1]} for words in sentences(400)]
    metrics = train("classify", tmp_path, rows, family=family)
    assert (metrics["accuracy"], metrics["f1"]) == (1, 1)
    found = predictions(cli, tmp_path, stdin="red dog runs here\n\nblue cat sings today\n")
    assert (len(found), found[0]["label"], found[2]["label"]) == (3, "dog", "cat")
    (stock,) = transformers.pipeline("text-classification", str(tmp_path / "model"))("red dog runs here")
    assert stock == {"label": "dog", "score": pytest.approx(found[0]["score"], abs=1e-5)}


@pytest.mark.slow
def test_pairs_of_texts(cli, tmp_path):
    both = zip(sentences(600), sentences(600, seed=1), strict=True)
    rows = [f"{' '.join(first)}\t{' '.join(second)}\t{second[0]}" for first, second in both]
    assert train("classify", tmp_path, rows, name="data.tsv", max_steps=200)["accuracy"] > 0.95
    assert predictions(cli, tmp_path, stdin="red cat runs here\tblue dog sings today\n")[0]["label"] == "blue"


def test_several_labels(cli, tmp_path):
    rows = [{"text": " ".join(words), "labels": sorted({"red", "cat"} & set(words))} for words in sentences(400)]
    assert train("classify", tmp_path, rows)["accuracy"] == 1
    found = predictions(cli, tmp_path, stdin="red cat runs here\nblue dog runs here\n")
    assert [result["labels"] for result in found] == [["cat", "red"], []]


def test_regression(cli, tmp_path):
    rows = [{"text": " ".join(words), "score": COLOURS.index(words[0]) / 2} for words in sentences(400)]
    assert train("classify", tmp_path, rows)["mse"] < 0.01
    expected = {"score": pytest.approx(0.5, abs=0.1), "needs_review": False, "unfamiliar": False}
    assert predictions(cli, tmp_path, stdin="green cat runs here\n") == [expected]


@pytest.mark.parametrize("add_tokens", [None, ["zebra"]])
def test_frozen_layers_stay_as_they_are_but_added_tokens_learn(add_tokens, bert, tmp_path):
    rows = [{"text": " ".join(words), "label": words[0]} for words in sentences(100)]
    options = {"model_name_or_path": bert.folder, "config_overrides": None, "max_steps": 3, "add_tokens": add_tokens}
    train("classify", tmp_path, rows, frozen_layers=1, **options)
    before, after = (load_file(f"{folder}/model.safetensors") for folder in (bert.folder, tmp_path / "model"))
    same = {name for name in after if name in before and after[name][: len(before[name])].equal(before[name])}
    lowest = {name for name in after if name.startswith(("model.layers.0.", "model.embed_"))}
    assert same == lowest - ({"model.embed_tokens.weight"} if add_tokens else set())
    with pytest.raises(tercet.TercetError, match="--frozen_layers is 99"):
        train("classify", tmp_path, rows, frozen_layers=99, overwrite_output_dir=True, **options)


def test_a_trained_encoder_is_fine_tuned_and_cut_texts_are_counted(bert, tmp_path):
    rows = [{"text": " ".join(words), "label": words[0]} for words in sentences(400)]
    rows.append({"text": "red " * 20, "label": "red"})
    metrics = train(
        "classify", tmp_path, rows, model_name_or_path=bert.folder, config_overrides=None, max_seq_length=16
    )
    assert metrics["accuracy"] == 1
    assert metrics["cut"] == {"texts longer than 16 tokens (--max_seq_length)": 1}


@pytest.mark.slow
def test_tagging_reads_long_texts_to_their_end_and_agrees_with_the_stock_pipeline(cli, tmp_path):
    generator, lines = random.Random(0), []
    words = {"北京": "S-LOC", "上海": "S-LOC", "Tom": "S-PER", "我们": "O", "去": "O", "喜欢": "O", "和": "O"}
    for _ in range(400):
        lines += [f"{word} {words[word]}" for word in generator.choices(list(words), k=generator.randint(2, 14))] + [""]
    assert train("tag", tmp_path, lines, name="data.conll", max_seq_length=16)["f1"] == 1

    short, long = "Tom去北京上海", "我们喜欢" * 30 + "上海"
    found = [result["entities"] for result in predictions(cli, tmp_path, stdin=f"{short}\n\n{long}\n")]
    spans = [[(entity["entity_group"], entity["start"], entity["end"]) for entity in entities] for entities in found]
    assert spans == [[("PER", 0, 3), ("LOC", 4, 6), ("LOC", 6, 8)], [], [("LOC", 120, 122)]]
    as_json = json.dumps({"text": short}) + "\n" + json.dumps({"tokens": ["Tom", "去", "北京", "上海"]})
    assert [
        [entity["word"] for entity in result["entities"]] for result in predictions(cli, tmp_path, stdin=as_json)
    ] == [["Tom", "北京", "上海"]] * 2
    assert len(predictions(cli, tmp_path, "--input", tmp_path / "data.conll")) == 400
    stock = transformers.pipeline("token-classification", str(tmp_path / "model"), aggregation_strategy="simple")
    assert [(entity["entity_group"], entity["start"], entity["end"]) for entity in stock(short)] == spans[0]


@pytest.mark.slow
def test_answering_in_long_contexts_and_declining(cli, tmp_path):
    generator, rows = random.Random(0), []
    for _ in range(500):
        before, after = ("".join(generator.choices("的了是在和", k=generator.randint(1, 30))) for _ in range(2))
        city = generator.choice(["北京", "上海", "哈尔滨", ""])
        answers = {"text": [city], "answer_start": [len(before)]} if city else {"text": [], "answer_start": []}
        rows.append({"question": "哪里？", "context": before + city + after, "answers": answers})
    assert train("qa", tmp_path, rows, max_seq_length=32, max_steps=120)["exact_match"] == 1

    asked = [{"question": "哪里？", "context": context} for context in ("的了" * 100 + "哈尔滨是", "是在和的了")]
    far, none = predictions(cli, tmp_path, "--input", write_lines(tmp_path / "new.jsonl", asked))
    assert (far["answer"], far["start"], far["end"], none["answer"]) == ("哈尔滨", 200, 203, "")
    reader = tercet.pipeline("question-answering", tmp_path / "model")
    assert reader(**asked[0]) == pytest.approx(far, abs=1e-4)
    assert [result["answer"] for result in reader(asked)] == ["哈尔滨", ""]


@pytest.mark.slow
def test_summarization(tmp_path):
    def text(words):
        return "".join(map(CHINESE.get, words))

    documents = [sentences(3, seed) for seed in range(600)]
    rows = [{"text": "。".join(map(text, document)), "summary": text(document[0][:2])} for document in documents]
    shape = "hidden_size=64,encoder_layers=1,decoder_layers=1,dropout=0"
    options = {"config_overrides": shape, "tokenizer_type": "char", "max_seq_length": 12, "max_steps": 200}
    metrics = train("seq2seq", tmp_path, rows, **options)
    assert min(metrics["rouge1"], metrics["rouge2"], metrics["rougeL"]) > 0.9
    assert metrics["cut"] == {"sources longer than 12 tokens (--max_seq_length)": 600}
    with pytest.warns(UserWarning, match="15 tokens was cut to the 12"):
        result = tercet.pipeline("summarization", tmp_path / "model")("蓝狗跑今。红猫睡这。绿鸟唱慢")
    assert result == [{"summary_text": "蓝狗"}]


@pytest.mark.slow
def test_dialogue_learns_to_reply_and_to_stop_although_padding_is_the_end_token(cli, tmp_path):
    def turns(words):
        return [{"role": "user", "content": " ".join(words)}, {"role": "assistant", "content": CHINESE[words[-1]]}]

    rows = [
        {"messages": [turn for words in sentences(1 + seed % 2, seed) for turn in turns(words)]} for seed in range(400)
    ]
    cli("tokenizer", "--train_file", write_lines(tmp_path / "all.jsonl", rows), "--output_dir", tmp_path / "tokenizer")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "tokenizer")
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    # The users' words are random: a loss this low shows that only the replies are scored.
    assert train("gpt", tmp_path, rows, tokenizer_name=tmp_path / "tokenizer", max_steps=200)["loss"] < 0.05

    model = tmp_path / "model"
    assert cli("generate", model, "red cat runs here", "--temperature", 0).out == "这\n"
    assert (
        cli("generate", model, "--temperature", 0, stdin="red cat runs today\nblue dog sings slowly\n").out
        == "今\n慢\n"
    )
    (chat,) = transformers.pipeline("text-generation", str(model))(
        turns(["red", "cat", "runs", "here"])[:1], do_sample=False
    )
    assert chat["generated_text"][-1] == {"role": "assistant", "content": "这"}


def test_next_sentence_prediction_is_on_under_paper_and_says_why_where_it_cannot_be(files, capsys, tmp_path):
    options = {"config_overrides": SMALL, "max_steps": 2}
    metrics = tercet.train("bert", train_file=files.text, output_dir=tmp_path / "pairs", recipe="paper", **options)
    assert "next_sentence_accuracy" in metrics

    one_document = [" ".join(words) + "." for words in sentences(50)]
    with pytest.raises(tercet.TercetError, match=r"1 document.*blank line"):
        train("bert", tmp_path, one_document, name="one.txt", next_sentence=True)
    assert "next_sentence_accuracy" not in train(
        "bert", tmp_path, one_document, name="one.txt", recipe="paper", **options
    )
    assert "Next-sentence prediction is off" in capsys.readouterr().err


def test_whole_word_masking_saves_the_users_dictionary_with_the_model(tmp_path):
    lines = [f"第{number}个语言模型很好。" for number in range(60)]
    terms = write_lines(tmp_path / "terms.txt", ["语言模型 10 n"])
    train("bert", tmp_path, lines, name="text.txt", whole_word_mask=True, user_dictionary=terms, max_steps=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
    assert tokenizer.whole_word_ids("语言模型很好") == [None, 0, 0, 0, 0, 1, 2, None]


def test_evaluate_masks_the_same_whole_words_as_a_run(tmp_path):
    lines = [f"第{number}个语言模型很好。" for number in range(60)]
    held_out = write_lines(tmp_path / "held_out.txt", [f"语言模型有{number}个问题。" for number in range(30)])
    run = train("bert", tmp_path, lines, name="text.txt", validation_file=held_out, whole_word_mask=True, max_steps=20)
    words, tokens = (tercet.evaluate(tmp_path / "model", held_out, whole_word_mask=whole) for whole in (True, False))
    assert words["loss"] == pytest.approx(run["loss"], rel=1e-4)
    assert tokens["loss"] != pytest.approx(run["loss"], rel=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "name", "examples", "labels"),
    [
        ("gpt", "wikitext2/valid.txt.gz", 720, None),
        ("bert", "wikitext2/valid.txt.gz", 2461, None),
        ("classify", "chnsenticorp/dev.tsv.gz", 1200, 2),
        ("classify", "sst2/dev.txt.gz", 872, 2),
        ("tag", "wnut17/dev.conll.gz", 1009, 13),
        ("tag", "uner_zh/dev.iob2.gz", 500, 7),
        ("qa", "cmrc2018/trial.json.gz", 1002, None),
        ("qa", "xquad/en.json.gz", 1190, None),
    ],
)
def test_real_files_train_as_they_are(task, name, examples, labels, tmp_path):
    """Every example and every label that the data set is known to have is used, or counted as skipped."""
    options = {"config_overrides": SMALL + ",num_hidden_layers=1", "max_steps": 2}
    metrics = tercet.train(task, train_file=corpus(name), output_dir=tmp_path, **options)
    skipped = {"questions without text or without a context": 2} if name.startswith("cmrc") else {}
    assert (metrics["steps"], metrics["skipped"]) == (2, skipped)
    assert metrics["train_examples"] + metrics["validation_examples"] + sum(skipped.values()) == examples
    assert labels is None or len(json.loads((tmp_path / "config.json").read_text())["label2id"]) == labels
    assert 0 < metrics["loss"] < 12
