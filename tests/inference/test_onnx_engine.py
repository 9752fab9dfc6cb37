"""`--engine onnxruntime` gives the results of torch, from a conversion that is made once."""

import json
import shutil

import numpy as np
import pytest
import transformers
from helpers import ROOT, randomize, run_python, sentences, small_model, write_lines

import tercet
from tercet.inference import search_index
from tercet.tokenization.bare_tokenizer import BareTokenizer, save_if_bare
from tercet.tokenization.templates import AS_TEXT

ONNX = {"engine": "onnxruntime"}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROWS = [{"text": f"{' '.join(words)} {n}.", "label": words[1]} for n, words in enumerate(sentences(300))]
TEXTS = [*(row["text"] for row in ROWS[:20]), "", "dog", "red cat runs today. " * 90, "slowly here 9 blue [SEP] 77"]
WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, transformers=None, scipy=None, sklearn=None); "
COMMAND = "import tercet_command; tercet_command.main()"


@pytest.fixture(scope="module")
def classifier(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    options = {"model_name_or_path": bert.folder, "method": "frozen", "ngrams": True}
    assert tercet.train("classify", train_file=ROWS, output_dir=folder, **options)["fast"]["share"] > 0
    return folder


@pytest.fixture(scope="module")
def tagger(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    rows = [{"tokens": words, "tags": ["O", "B-ANIMAL", "O", "O"]} for words in sentences(200)]
    options = {"model_name_or_path": bert.folder, "learning_rate": 3e-3, "max_steps": 20}
    tercet.train("tag", train_file=rows, output_dir=folder, **options)
    return folder


def roughly(value):
    if isinstance(value, dict):
        return {name: roughly(one) for name, one in value.items()}
    if isinstance(value, list):
        return list(map(roughly, value))
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"fast": True}, {"explain": True}, {"long_texts": "windows"}])
def test_a_classifier_gives_the_same_labels_remarks_and_evidence(options, classifier):
    expected = tercet.predict(classifier, TEXTS, **options)
    assert {result["unfamiliar"] for result in expected} == {True, False}
    assert tercet.predict(classifier, TEXTS, **options, **ONNX) == roughly(expected)


@pytest.mark.slow
def test_a_text_gets_the_same_result_alone_and_among_many(classifier):
    among_many = tercet.predict(classifier, [row["text"] for row in ROWS], **ONNX)
    assert tercet.predict(classifier, [ROWS[0]["text"]], **ONNX) == roughly(among_many[:1])


@pytest.mark.slow
def test_a_tagger_finds_the_same_entities(tagger):
    texts = [*TEXTS, "red 🙂 ｃａｔ runs"]
    expected = tercet.predict(tagger, texts)
    assert expected[0]["entities"]
    assert tercet.predict(tagger, texts, **ONNX) == roughly(expected)


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["cls", "max"])
def test_a_loaded_encoder_keeps_its_pooling_and_its_prompt(pooling, bert):
    prompts = {"sentence_prompts": {"a": "red cat "}, "sentence_default_prompt": "a", "sentence_pools_prompt": False}
    model = tercet.TercetBertModel.from_pretrained(bert.folder, sentence_pooling=pooling, **prompts)
    np.testing.assert_allclose(tercet.embed(model, TEXTS, **ONNX), tercet.embed(model, TEXTS), atol=1e-4)


@pytest.mark.slow
def test_a_model_of_the_hub_in_int8_gives_nearly_the_same_vectors_and_matches():
    texts = ["My card has not arrived yet.", "How do I change my PIN?", "The film was long, and far too loud."]
    exact, rounded = tercet.embed(MINILM, texts), tercet.embed(MINILM, texts, **ONNX, quantization="int8")
    assert 0.97 < (exact * rounded).sum(1).min() < 0.99999
    (match,) = tercet.search(MINILM, "Where is my new card?", corpus=texts, top_k=1, **ONNX, quantization="int8")
    assert match["index"] == 0


@pytest.mark.slow
def test_a_second_search_in_int8_takes_the_vectors_from_the_cache(monkeypatch):
    corpus, sizes = [f"my {word} is here" for word in ("card", "dog", "train", "soup", "bill", "friend")], []
    tercet.search(MINILM, "card", corpus=corpus, **ONNX, quantization="int8")
    embed_ids = search_index.embed_ids
    monkeypatch.setattr(search_index, "embed_ids", lambda *given: sizes.append(len(given[1])) or embed_ids(*given))
    tercet.search(MINILM, "card", corpus=corpus, **ONNX, quantization="int8")
    assert sizes == [1, 1]


@pytest.mark.slow
def test_converted_models_start_without_torch_and_transformers(cli, classifier, tagger, bert, tmp_path):
    corpus, lines = write_lines(tmp_path / "corpus.txt", TEXTS[:20]), "\n".join(TEXTS)
    for command in (
        ("predict", classifier, "--fast"),
        ("predict", tagger),
        ("embed", bert.folder),
        ("search", bert.folder, "red cat", "--corpus", corpus),
    ):
        expected = cli(*command, "--engine", "onnxruntime", stdin=lines).out
        run = run_python("-c", WITHOUT_TORCH + COMMAND, *command, "--engine", "onnxruntime", input=lines, cwd=ROOT)
        assert run.stdout == expected and json.loads(expected.splitlines()[0])


@pytest.mark.slow
def test_a_model_is_converted_once_and_again_when_it_changes(bert, tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path / "cache"))
    folder = shutil.copytree(bert.folder, tmp_path / "model")

    def is_converted():
        run = run_python("-c", COMMAND, "embed", folder, "--engine", "onnxruntime", input="red cat", cwd=ROOT)
        np.testing.assert_allclose([json.loads(run.stdout)], tercet.embed(folder, ["red cat"]), atol=1e-4)
        assert run.stderr.count("\n") == run.stderr.startswith("Converting"), run.stderr
        return "Converting" in run.stderr

    assert [is_converted(), is_converted()] == [True, False]
    randomize(transformers.AutoModelForMaskedLM.from_pretrained(folder)).save_pretrained(folder)
    assert is_converted()


class OwnClassifier(tercet.TercetBertForSequenceClassification):
    pass


@pytest.mark.parametrize(
    ("family", "kind", "cause"),
    [
        ("bert", tercet.TercetBertForQuestionAnswering, "classifiers, taggers and embedders"),
        ("gpt", tercet.TercetGPTForSequenceClassification, "BERT family"),
        ("bert", OwnClassifier, "code of your own"),
    ],
)
def test_a_model_that_the_engine_cannot_run_is_refused(family, kind, cause, bert):
    with pytest.raises(tercet.TercetError, match=f"{cause}.*Leave out --engine"):
        tercet.predict(small_model(family, kind), ["red"], tokenizer=bert.folder, **ONNX)


def test_options_that_do_not_fit_are_refused(cli, bert, monkeypatch):
    assert "needs --engine onnxruntime" in cli("embed", bert.folder, "--quantization", "int8", status=2).err
    monkeypatch.setenv("TERCET_DEVICE", "cuda")
    assert "runs on the CPU" in cli("embed", bert.folder, "--engine", "onnxruntime", status=2).err
    monkeypatch.setattr("tercet.errors.find_spec", lambda name: None)
    assert "pip install '.[onnx]'" in cli("embed", bert.folder, "--engine", "onnxruntime", status=2).err


@pytest.mark.parametrize("name", ["google-bert/bert-base-chinese", "FacebookAI/roberta-base"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_the_bare_tokenizer_encodes_as_transformers_does(name, side, tmp_path):
    whole = transformers.AutoTokenizer.from_pretrained(name, truncation_side=side)
    save_if_bare(whole, tmp_path, decodes=False)
    bare = BareTokenizer(tmp_path)
    fields = {"return_token_type_ids": True, "return_offsets_mapping": True, "return_special_tokens_mask": True}
    for texts in (["房间 [SEP] isn't </s> clean🙂"], ["a b c d e", "f g"], ["a", ""], [["one", "two three"]]):
        for more in ({}, {"add_special_tokens": False}, {"truncation": True, "max_length": 7}):
            options = fields | AS_TEXT | more | {"return_attention_mask": False}
            found, expected = bare(*texts, **options), whole(*texts, **options)
            assert (found, found.word_ids()) == (dict(expected), expected.word_ids())
