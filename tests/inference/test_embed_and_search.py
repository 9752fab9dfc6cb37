"""Embeds and searches with any encoder, and exchanges models with sentence-transformers."""

import json
import shutil

import numpy as np
import pytest
from helpers import close, sentences, write_lines
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

import tercet

TEXTS = ["red cat runs today.", "blue dog Runs.", "", "green bird sings slowly here. " * 9]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def embedder(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedder")
    rows = [{"question": " ".join(words), "answer": " ".join(words[:2])} for words in sentences(80)]
    tercet.train(
        "embed", train_file=rows, model_name_or_path=bert.folder, output_dir=folder, max_steps=3, max_seq_length=16
    )
    return folder


def theirs(folder, **options):
    return SentenceTransformer(str(folder), device="cpu", **options).encode(TEXTS)


def test_sentence_transformers_gives_the_same_vectors_also_after_converting(embedder, tmp_path):
    ours = tercet.embed(embedder, TEXTS)
    close(np.linalg.norm(ours, axis=1), np.ones(4, np.float32))
    close(ours, theirs(embedder, trust_remote_code=True))
    for target in ("transformers", "tercet"):
        close(
            ours, theirs(tercet.convert(embedder, tmp_path / target, to=target), trust_remote_code=target == "tercet")
        )


@pytest.mark.slow
def test_a_public_model_keeps_its_pooling_its_normalization_and_its_length():
    long_texts = [*TEXTS, "word " * 200 + "other " * 100]
    close(tercet.embed(MINILM, long_texts), SentenceTransformer(MINILM, device="cpu").encode(long_texts))


@pytest.mark.parametrize("pooling", ["cls", "max"])
def test_a_model_that_sentence_transformers_saved_keeps_its_pooling_through_training(embedder, tmp_path, pooling):
    stock = SentenceTransformer(str(tercet.convert(embedder, tmp_path / "stock", to="transformers")), device="cpu")
    stock[1].pooling_mode = pooling
    del stock[2]
    stock.save(str(tmp_path / "saved"), create_model_card=False)
    close(tercet.embed(tmp_path / "saved", TEXTS), stock.encode(TEXTS))
    rows = [{"text": " ".join(words)} for words in sentences(30)]
    tercet.train(
        "embed", train_file=rows, model_name_or_path=tmp_path / "saved", output_dir=tmp_path / "m", max_steps=1
    )
    config = json.loads((tmp_path / "m/config.json").read_text())
    assert (config["sentence_pooling"], config["sentence_normalize"]) == (pooling, False)


def test_a_module_that_tercet_lacks_is_refused_for_embedding_only(embedder, tmp_path):
    folder = shutil.copytree(embedder, tmp_path / "dense")
    modules = json.loads((folder / "modules.json").read_text())
    modules[2] |= {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}
    (folder / "modules.json").write_text(json.dumps(modules))
    for model in (folder, tercet.convert(folder, tmp_path / "converted", to="tercet")):
        with pytest.raises(tercet.TercetError, match="the modules Transformer, Pooling, Dense"):
            tercet.embed(model, TEXTS)
    rows = [{"text": " ".join(words), "label": words[0]} for words in sentences(30)]
    options = {"train_file": rows, "model_name_or_path": folder, "max_steps": 1}
    tercet.train("embed", output_dir=tmp_path / "alone", config_overrides="sentence_pooling=mean", **options)
    assert tercet.embed(tmp_path / "alone", TEXTS).shape == (4, 32)


def test_any_encoder_gives_the_mean_of_its_token_vectors(bert):
    model, tokenizer = AutoModel.from_pretrained(bert.folder), AutoTokenizer.from_pretrained(bert.folder)
    means = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0).detach() for text in TEXTS]
    close(tercet.embed(bert.folder, TEXTS), np.stack(means))
    close(tercet.embed(model.train(), TEXTS), np.stack(means))
    assert model.training


def test_embed_writes_a_row_for_each_line_or_leaves_the_file_as_it_was(cli, embedder, tmp_path):
    output = tmp_path / "vectors.npy"
    cli("embed", embedder, "--input", write_lines(tmp_path / "texts.txt", TEXTS), "--output", output)
    cli("embed", embedder, "--input", tmp_path / "missing.txt", "--output", output, status=2)
    close(np.load(output), tercet.embed(embedder, TEXTS))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["texts.txt", "vectors.npy"]
    close(np.float32(json.loads(cli("embed", embedder, stdin=TEXTS[0]).out)), np.load(output)[0])


def test_search_ranks_by_cosine_and_reads_the_column_that_the_model_was_trained_on(cli, embedder, tmp_path):
    corpus = write_lines(tmp_path / "faq.csv", ["answer,question", *(f"Yes.,{text}" for text in TEXTS)])
    hits = list(map(json.loads, cli("search", embedder, "--corpus", corpus, TEXTS[1], "--top_k", 9).out.splitlines()))
    vectors = tercet.embed(embedder, TEXTS)
    assert [hit["index"] for hit in hits] == sorted((0, 1, 3), key=lambda row: -vectors[row] @ vectors[1])
    assert hits[0].pop("row") == {"answer": "Yes.", "question": TEXTS[1]}
    assert hits[0] == {"text": TEXTS[1], "score": pytest.approx(1, abs=1e-5), "index": 1, "query": TEXTS[1]}


def test_duplicates_come_in_groups_with_the_largest_first(embedder):
    corpus = [TEXTS[row] for row in (0, 1, 2, 3, 1, 2, 0, 1)]
    groups = tercet.search(embedder, corpus=corpus, duplicates=True, threshold=1)
    assert [group["indices"] for group in groups] == [[1, 4, 7], [0, 6]]
    assert groups[1]["texts"] == [TEXTS[0]] * 2
    with pytest.raises(tercet.TercetError, match="either a query or --duplicates"):
        tercet.search(embedder, corpus=corpus)


def test_search_finds_the_end_of_a_long_text(embedder):
    opening, ending = "red cat runs today. " * 8, "green bird sings slowly here. blue bird sings slowly here. blue dog"
    (hit,) = tercet.search(embedder, ending, corpus=[opening, opening + ending, "green bird"], top_k=1)
    assert (hit["index"], hit["score"]) == (1, pytest.approx(1, abs=1e-5))  # `ending` has the 14 tokens of a window


def test_long_texts_with_the_same_opening_are_no_duplicates(embedder):
    opening = "red cat runs today. " * 4
    corpus = [opening + "green bird sings here. " * 9, opening + "blue dog sleeps slowly. " * 9]
    groups = tercet.search(embedder, corpus=[*corpus, corpus[0]], duplicates=True, threshold=0.999)
    assert [group["indices"] for group in groups] == [[0, 2]]
