"""An embedding model's prompts are used and kept as sentence-transformers uses and keeps them."""

import json

import numpy as np
import pytest
import torch
from helpers import close, prepared_run, sentences
from sentence_transformers import SentenceTransformer

import tercet
from tercet.inference.torch_loading import load_to_embed
from tercet.utils.hardware import to_tensors

PROMPTS = {"query": "red cat ", "document": "blue dog sleeps ", "topic": "here "}
QUERIES = ["bird sings.", "green dog runs slowly."]
CORPUS = ["red cat runs today.", "dog.", "green bird sings slowly here."]
PAIRS = [{"question": " ".join(words[:2]), "answer": " ".join(words)} for words in sentences(40)]


def stock(folder, **options):
    return SentenceTransformer(str(folder), device="cpu", **options)


@pytest.fixture(scope="module", params=["mean", "mean without the prompt", "cls without the prompt"])
def prompted(request, bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompted")
    model = stock(bert.folder, prompts=PROMPTS, default_prompt_name="topic")
    model[1].pooling_mode = request.param.split()[0]
    model.set_pooling_include_prompt("without" not in request.param)
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def assert_same_as_stock(model, folder):
    theirs = stock(folder)
    assert (theirs.prompts, theirs.default_prompt_name) == (PROMPTS, "topic")
    close(tercet.embed(model, CORPUS), theirs.encode(CORPUS))
    scores = np.zeros((len(QUERIES), len(CORPUS)), np.float32)
    for hit in tercet.search(model, QUERIES, corpus=CORPUS):
        scores[QUERIES.index(hit["query"]), hit["index"]] = hit["score"]
    close(scores, theirs.similarity(theirs.encode_query(QUERIES), theirs.encode_document(CORPUS)).numpy())


def test_embed_and_search_use_the_prompts(prompted):
    assert_same_as_stock(prompted, prompted)


@pytest.mark.slow
def test_the_prompts_last_through_training_converting_and_saving(prompted, tmp_path):
    tercet.train("embed", train_file=PAIRS, model_name_or_path=prompted, output_dir=tmp_path / "trained", max_steps=1)
    loaded = tercet.TercetBertModel.from_pretrained(tmp_path / "trained")
    loaded.save_pretrained(tmp_path / "saved")
    stock(tmp_path / "trained").tokenizer.save_pretrained(tmp_path / "saved")
    tercet.convert(tmp_path / "trained", tmp_path / "converted", to="transformers")
    for name in ("trained", "saved", "converted"):
        assert_same_as_stock(loaded, tmp_path / name)
        assert stock(tmp_path / name)[1].include_prompt == stock(prompted)[1].include_prompt


def training_vectors(folder, rows):
    """Return the texts and the vectors that the loss gets for the first example of an epoch."""
    run = prepared_run("embed", train_file=rows, validation_file=rows, model_name_or_path=str(folder), max_steps=1)
    batch = to_tensors(run.processor.collate(run.corpus.first_table, np.arange(3), 0, 0), torch.device("cpu"))
    texts = [run.processor.tokenizer.decode(batch["input_ids"].flatten()[row[row >= 0]]) for row in batch["places"][:2]]
    model = load_to_embed(folder, None).model
    with torch.no_grad():
        return texts, run.processor.batch_loss.features(model, batch)["vectors"][0].numpy()


def test_a_pair_is_learnt_as_a_query_and_a_document(prompted):
    _, vectors = training_vectors(prompted, PAIRS)
    theirs = stock(prompted)
    close(vectors, np.stack([theirs.encode_query(PAIRS[0]["question"]), theirs.encode_document(PAIRS[0]["answer"])]))


@pytest.mark.parametrize("kind", ["scored pairs", "labelled texts", "plain texts"])
def test_texts_of_equal_rank_are_learnt_with_the_default_prompt(prompted, kind):
    rows = {
        "scored pairs": [row | {"score": number % 3} for number, row in enumerate(PAIRS)],
        "labelled texts": [{"text": row["answer"], "label": row["answer"].split()[0]} for row in PAIRS],
        "plain texts": [{"text": row["answer"]} for row in PAIRS],
    }[kind]
    texts, vectors = training_vectors(prompted, rows)
    assert all(text.startswith("[CLS] here ") for text in texts)
    close(vectors, stock(prompted).encode([text.removeprefix("[CLS] here ").removesuffix(" [SEP]") for text in texts]))


def test_a_prompt_for_passages_serves_for_documents(bert, tmp_path):
    stock(bert.folder).save(str(tmp_path), create_model_card=False)
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"passage": "blue dog "}}))
    theirs = stock(tmp_path)
    expected = theirs.similarity(theirs.encode(QUERIES[0]), theirs.encode(CORPUS[0], prompt_name="passage")).item()
    assert tercet.search(tmp_path, QUERIES[0], corpus=CORPUS[:1])[0]["score"] == pytest.approx(expected, abs=1e-5)
