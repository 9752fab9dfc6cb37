from collections import Counter
from itertools import groupby

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from helpers import corpus_text, small_model
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

import tercet
from tercet.data.batching.masking import Masker, masking_draws

TEXTS = ["中华人民共和国的首都是北京，我们在那里学习transformer语言模型。" * 2, "他[SEP]很喜欢吃巧克力CT", "好"]


@pytest.fixture(scope="module")
def examples(chinese_tokenizer):
    return [chinese_tokenizer(text) for text in TEXTS] * 20


@pytest.mark.parametrize("whole_words", [False, True])
def test_the_shares_hold_over_many_batches(whole_words, chinese_tokenizer, examples):
    collator, counts = tercet.MaskingCollator(chinese_tokenizer, whole_words, seed=0), Counter()
    original = chinese_tokenizer.pad(examples, return_tensors="pt")["input_ids"]
    special = torch.tensor(chinese_tokenizer.all_special_ids)
    ordinary = ~torch.isin(original, special)
    for _ in range(200):
        batch = collator(examples)
        ids, chosen = batch["input_ids"], batch["labels"] != -100
        assert not chosen[~ordinary].any()
        assert torch.equal(ids[~chosen], original[~chosen])
        assert torch.equal(batch["labels"][chosen], original[chosen])
        masked, kept = ids[chosen] == chinese_tokenizer.mask_token_id, ids[chosen] == original[chosen]
        assert not torch.isin(ids[chosen][~masked], special).any()
        counts.update(all=int(ordinary.sum()), chosen=int(chosen.sum()), masked=int(masked.sum()), kept=int(kept.sum()))
    assert counts["chosen"] / counts["all"] == pytest.approx(0.15, abs=0.002)
    assert counts["masked"] / counts["chosen"] == pytest.approx(0.8, abs=0.007)
    assert counts["kept"] / counts["chosen"] == pytest.approx(0.1, abs=0.005)


def test_words_are_chosen_whole_and_equally_often_whatever_their_length(chinese_tokenizer):
    tokenizer = tercet.TercetWholeWordTokenizer.from_tokenizer(chinese_tokenizer)
    chosen = tercet.MaskingCollator(tokenizer, True, seed=0)([tokenizer(TEXTS[0])] * 6000)["labels"] != -100
    runs = groupby(enumerate(tokenizer.whole_word_ids(TEXTS[0])), key=lambda item: item[1])
    words = [[place for place, _ in run] for word, run in runs if word is not None]
    assert {1, 2, 7} <= set(map(len, words))
    for places in words:
        assert torch.equal(chosen[:, places].all(1), chosen[:, places].any(1))
        assert chosen[:, places[0]].float().mean() == pytest.approx(0.15, abs=0.017)
    assert (chosen.sum(1) - 0.15 * sum(map(len, words))).abs().max() < 7  # the budget, to within a word


def test_gold_chinese_words_are_masked_whole(chinese_tokenizer):
    blocks = corpus_text("ud_zh_gsdsimp/dev.conllu.gz").strip().split("\n\n")
    gold = [[line.split("\t")[1] for line in block.split("\n") if line[0] != "#"] for block in blocks]
    encoded = [chinese_tokenizer(words, is_split_into_words=True) for words in gold]

    def share_masked_whole(whole_words):
        collator, touched = tercet.MaskingCollator(chinese_tokenizer, whole_words, seed=0), []
        for _ in range(5):
            labels = collator([{"input_ids": one["input_ids"]} for one in encoded])["labels"]
            for one, chosen in zip(encoded, (labels != -100).tolist(), strict=True):
                runs = groupby(zip(one.word_ids(), chosen, strict=False), key=lambda item: item[0])
                marks = [[mark for _, mark in run] for _, run in runs]
                touched += [all(word) for word in marks if len(word) > 1 and any(word)]
        return np.mean(touched)

    assert share_masked_whole(True) >= 0.9
    assert share_masked_whole(False) < 0.15


def test_the_batch_has_the_keys_of_the_stock_collators(chinese_tokenizer):
    collator = tercet.MaskingCollator(chinese_tokenizer)
    assert set(collator([{"input_ids": [101, 800, 102]}])) == {"input_ids", "attention_mask", "labels"}
    batch = collator([chinese_tokenizer("他", "好"), {"input_ids": torch.tensor([101, 102]), "token_type_ids": [0, 0]}])
    assert batch["token_type_ids"].tolist() == [[0, 0, 0, 1, 1], [0] * 5]
    assert batch["attention_mask"].tolist() == [[1] * 5, [1, 1, 0, 0, 0]]


def test_each_call_draws_anew_and_a_seed_repeats_them(chinese_tokenizer, examples):
    first, second = (tercet.MaskingCollator(chinese_tokenizer, seed=7) for _ in range(2))
    calls = [collator(examples)["labels"] for collator in (first, first, second)]
    assert not torch.equal(calls[0], calls[1])
    assert torch.equal(calls[0], calls[2])


@pytest.mark.parametrize("seed", [None, 7])
def test_a_data_loaders_workers_draw_anew_in_each_epoch(seed, chinese_tokenizer, examples):
    loader = DataLoader(
        examples, batch_size=60, collate_fn=tercet.MaskingCollator(chinese_tokenizer, seed=seed), num_workers=1
    )
    assert not torch.equal(*(next(iter(loader))["labels"] for _ in range(2)))


def test_in_our_loop_the_mask_of_an_example_does_not_depend_on_its_batch(chinese_tokenizer):
    masker, ids = Masker(chinese_tokenizer), np.arange(800, 900)[None]
    alone = masker(ids, masking_draws(1, 0, np.array([5]), 100))[0]
    among = masker(np.pad(ids.repeat(2, 0), ((0, 0), (0, 20))), masking_draws(1, 0, np.array([9, 5]), 120))[0]
    assert (among[1, :100] == alone[0]).all()
    assert (among[0, :100] != alone[0]).any()
    assert (masker(ids, masking_draws(1, 1, np.array([5]), 100))[0] != alone).any()


def test_addressed_draws_are_uniform_and_unrelated():
    draws = masking_draws(0, 0, np.arange(500), 100).reshape(4, -1)
    assert np.histogram(draws, 10, (0, 1))[0] / draws.size == pytest.approx([0.1] * 10, abs=0.003)
    assert np.corrcoef(draws) == pytest.approx(np.eye(4), abs=0.02)


@pytest.mark.slow
def test_the_collator_serves_the_stock_trainer(chinese_tokenizer, examples, tmp_path):
    model = small_model("bert", vocab_size=len(chinese_tokenizer), max_position_embeddings=128)
    settings = TrainingArguments(
        tmp_path, max_steps=20, learning_rate=0.02, logging_steps=5, save_strategy="no", use_cpu=True
    )
    collator = tercet.MaskingCollator(chinese_tokenizer, whole_word_mask=True)
    trainer = Trainer(model, settings, data_collator=collator, train_dataset=examples)
    trainer.train()
    AcceleratorState._reset_state(reset_partial_state=True)  # which Trainer has set for the whole process
    losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
    assert losses[-1] < losses[0] - 2
