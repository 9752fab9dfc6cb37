import random
import string

import pytest
from helpers import corpus_text

from tercet.data.languages import guess_language
from tercet.experiments.demo import date_corpus

SENTENCES = {
    "fr": "Les enfants sont allés à la gare avec leur mère ce matin.",
    "it": "I bambini sono andati alla stazione con la loro madre questa mattina.",
    "ru": "Сегодня утром дети пошли на вокзал со своей мамой.",
    "ja": "子供たちは今朝お母さんと一緒に駅へ行きました。",
    "ko": "아이들은 오늘 아침에 어머니와 함께 역에 갔습니다.",
    "zh": "孩子們今天早上和他們的母親一起去了火車站。",
}


@pytest.mark.parametrize("language", SENTENCES)
def test_one_sentence_is_enough(language):
    assert guess_language([SENTENCES[language]]) == language


def test_each_side_of_a_corpus_of_short_sentences():
    rows = [line.split("\t") for line in corpus_text("tatoeba_cmn_eng/cmn.txt.gz").split("\n") if line.strip()]
    assert [guess_language([row[side] for row in rows]) for side in (0, 1)] == ["en", "zh"]


def test_texts_that_are_no_language_get_none():
    generator = random.Random(0)
    (dates,) = date_corpus((500,), seed=0)
    corpora = {
        "nothing": ["", " "],
        "dates": [pair.source for pair in dates],
        "sums": [f"{number} + 1 = {number + 1}" for number in range(500)],
        "hashes": [f"{generator.getrandbits(64):x}" for _ in range(500)],
        "letters": ["".join(generator.choices(string.ascii_lowercase, k=9)) for _ in range(500)],
        "several languages": list(SENTENCES.values())[:5],
    }
    assert {name: guess_language(texts) for name, texts in corpora.items()} == dict.fromkeys(corpora)
