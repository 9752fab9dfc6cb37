"""A model of each task gives the command's answers on every route, for short, long, paired and Chinese inputs."""

import json
import os

import ctranslate2
import pytest
import transformers as hf
from every_route import FROM_CARD, FROM_ONNX, INPUTS, ask, from_card, spans
from every_task import NAMES, TEXTS
from helpers import ROOT, WITHOUT_TERCET, run_python

import tercet

pytestmark = pytest.mark.slow
PEOPLE = ("Anna", "小明", "Mozart")


def tagged(text, repeats):
    text = f"{text.replace('tea', '20tea')} " * repeats
    kinds = dict.fromkeys(PEOPLE, "PER") | {"北京": "LOC", "tea": "FOOD"}
    places = [(start, word) for start in range(len(text)) for word in kinds if text.startswith(word, start)]
    return {"text": text, "entities": [[start, start + len(word), kinds[word]] for start, word in places]}


def train_all(parent):
    """The encoder has segments, and more positions than the models that come from it are trained on."""
    small = "hidden_size=32,num_attention_heads=2,dropout=0,"
    new = {"config_overrides": small + "num_hidden_layers=1", "max_seq_length": 64, "learning_rate": 0.01}
    tuned = {"model_name_or_path": parent / "bert", "max_seq_length": 24, "learning_rate": 0.01}
    labelled = [{"text": text, "label": text.split()[0]} for text in TEXTS]
    pairs = [
        {"sentence1": one, "sentence2": two, "label": one[0] == two[0]} for one in TEXTS[::3] for two in TEXTS[::7]
    ]
    questions = [{"question": "Who? 谁？", "context": text, "answer": text.split()[0]} for text in TEXTS]
    sentences = [{"text": text} for text in (*TEXTS, *(f"Who? 谁？ 20 {name}" for name in NAMES))]
    marian = {"config_overrides": small + "encoder_layers=1,decoder_layers=1", "recipe": "paper", "warmup_ratio": 0.1}
    marian |= {"learning_rate": 0.004, "batch_tokens": 256, "max_steps": 200}
    runs = {
        "bert": ("bert", sentences, new | {"recipe": "paper", "whole_word_mask": True}),
        "classify": ("classify", labelled, new | {"max_seq_length": 24}),
        "blend": ("classify", labelled, new | {"max_seq_length": 24}),
        "frozen": ("classify", labelled, {"model_name_or_path": parent / "bert", "max_seq_length": 24}),
        "pairs": ("classify", pairs, tuned),
        "embed": ("embed", [{"question": text, "answer": text + " tea"} for text in TEXTS], tuned),
        "tag": ("tag", [tagged(text, repeats) for text in TEXTS for repeats in (1, 4)], tuned | {"max_steps": 100}),
        "qa": ("qa", questions, tuned),
        "gpt": ("gpt", [{"text": text} for text in TEXTS], new),
        "seq2seq": ("seq2seq", [{"source": text, "target": text.upper()} for text in TEXTS], new | marian),
        "forecast": ("forecast", [{"time": step, "value": step % 12} for step in range(200)], {"max_seq_length": 32}),
    }
    for name, (task, rows, options) in runs.items():
        options = {"method": "frozen"} | options if name == "frozen" else {"max_steps": 30} | options
        if task == "classify":  # stock classes cannot hold the n-gram part
            options = options | {"ngrams": name == "blend"}
        tercet.train(task, train_file=rows, output_dir=parent / name, **options)
        if name not in ("forecast", "blend"):
            tercet.convert(parent / name, parent / f"{name}-stock", to="transformers")
        if name in FROM_ONNX:
            tercet.convert(parent / name, parent / f"{name}-onnx", to="onnx")


def from_command(folder, name):
    inputs = INPUTS[name]
    if name == "embed":
        return tercet.embed(folder, inputs).tolist()
    if name == "bert":
        return [tercet.fill_mask(folder, text)[0][0]["token"] for text in inputs]
    if name == "gpt":
        return [tercet.generate(folder, text, max_new_tokens=6, temperature=0)[len(text) :] for text in inputs]
    if name == "seq2seq":
        return tercet.translate(folder, inputs)
    if name == "forecast":
        rows = [{"time": step, "value": value} for step, value in enumerate(inputs[0])]
        return [[result["prediction"] for result in tercet.predict(folder, rows)]]
    columns = {"qa": ("question", "context"), "pairs": ("sentence1", "sentence2")}.get(name)
    results = tercet.predict(folder, [dict(zip(columns, one, strict=True)) for one in inputs] if columns else inputs)
    if name == "tag":
        return [spans(result["entities"]) for result in results]
    return [result["answer" if name == "qa" else "scores"] for result in results]


def check_same(found, expected):
    for one, wanted in zip(found, expected, strict=True):
        is_numeric = isinstance(wanted, dict) or (isinstance(wanted, list) and isinstance(wanted[0], float))
        assert one == (pytest.approx(wanted, abs=2e-4) if is_numeric else wanted)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    train_all(folder := tmp_path_factory.mktemp("routes"))
    return folder


@pytest.fixture(scope="module")
def without_tercet(parent):
    program = "import json, every_route; print(json.dumps(every_route.without_the_package(sys.argv[1])))"
    environment = os.environ | {"HF_MODULES_CACHE": str(parent / "modules")}
    return json.loads(run_python("-c", WITHOUT_TERCET + program, parent, env=environment, cwd=ROOT / "tests").stdout)


@pytest.mark.parametrize("name", INPUTS)
def test_every_route_gives_the_answers_of_the_command(name, parent, without_tercet):
    expected = from_command(parent / name, name)
    assert all(expected)
    assert name in ("forecast", "bert") or expected[0] != expected[1]
    routes = {route: answers[name] for route, answers in without_tercet.items() if name in answers}
    routes["card, with tercet"] = from_card(parent, name)
    if name not in ("forecast", "blend"):
        routes["command, on the stock folder"] = from_command(parent / f"{name}-stock", name)
    if name in ("qa", "seq2seq"):
        auto = hf.AutoModelForQuestionAnswering if name == "qa" else hf.AutoModelForSeq2SeqLM
        stock = auto.from_pretrained(parent / f"{name}-stock")
        run = tercet.pipeline("question-answering" if name == "qa" else "translation", stock)
        routes["stock"] = ask(name, FROM_CARD[name], run)
    if name == "seq2seq":
        routes["ctranslate2"] = tercet.translate(parent / name, INPUTS[name], engine="ctranslate2")
    if name == "gpt":
        routes["ctranslate2"] = from_ctranslate2(tercet.convert(parent / name, parent / "gpt-ct2", to="ctranslate2"))
    for route, found in routes.items():
        print(route)  # shown if the route fails
        check_same(found, expected)


def from_ctranslate2(folder):
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    prompts = list(map(tokenizer.tokenize, INPUTS["gpt"]))
    generator = ctranslate2.Generator(str(folder))
    results = [generator.generate_batch([one], max_length=6, include_prompt_in_result=False)[0] for one in prompts]
    return [tokenizer.decode(result.sequences_ids[0], skip_special_tokens=True) for result in results]
