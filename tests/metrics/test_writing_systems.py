"""Each score follows the definition that its field uses for the writing system."""

import pytest
import sacrebleu

from tercet.metrics.text_metrics import answer_scores, rouge_scores, text_scores


@pytest.mark.parametrize(
    ("output", "target", "tokenize"),
    [
        ("แมวนั่งอยู่บนพรม", "แมวนั่งอยู่บนเสื่อ", "char"),
        ("ねこがすわっていた", "ねこがすわっている", "char"),
        ("東京大学で日本語を勉強した", "東京大学で日本語を勉強する", "char"),
        ("ខ្ញុំចូលចិត្តឆ្កែ", "ខ្ញុំចូលចិត្តឆ្មា", "char"),
        ("这家奈雪の茶在2020年的秋天已经开业了", "这家奈雪の茶在2020年的春天已经开业了", "zh"),
        ("बिल्ली आज चटाई पर बैठी थी", "बिल्ली आज चटाई पर बैठी है", "13a"),
        ("In Thai the word for cat is not แมว", "In Thai the word for cat is แมว", "13a"),
    ],
)
def test_bleu_is_tokenized_for_the_writing_system_and_says_how(output, target, tokenize):
    found = text_scores([output], [target])
    assert found["bleu"] == sacrebleu.corpus_bleu([output], [[target]], tokenize=tokenize).score > 40
    assert f"tok:{tokenize}|" in found["bleu_signature"]
    assert "nc:6|nw:0" in found["chrf_signature"]


@pytest.mark.parametrize(
    ("output", "target", "rouge1", "unit"),
    [("अच्छा दिन", "अच्छा दान", 1 / 2, "words"), ("ねこだ", "ねこか。", 2 / 3, "characters")],
)
def test_rouge_keeps_vowel_signs_and_counts_kana(output, target, rouge1, unit):
    assert rouge_scores([output], [target])["rouge1"] == pytest.approx(rouge1)
    assert f"lower-cased {unit}," in text_scores([output], [target], rouge=True)["rouge_definition"]


@pytest.mark.parametrize(
    ("prediction", "answer", "exact", "f1"),
    [
        ("दिन", "दान", 0, 0),
        ("दिन।", "दिन", 1, 1),
        ("£5", "€5", 0, 0),
        ("York, New", "New York", 0, 1),
        ("ข้าว", "ขาว", 0, 6 / 7),
        ("東京タワー", "タワー", 0, 6 / 8),
        ("京北学大", "北京大学", 0, 1 / 4),
        ("北京的大学", "北京大学", 0, 4 / 9),
        ("《红楼梦》", "红楼梦", 1, 1),
        ("维生素", "维生素A", 0, 6 / 7),
        ("35亿元", "3.5亿元", 0, 2 / 3),
        ("光荣和ω-Force", "光荣和ω-force", 1, 1),
    ],
)
def test_answers_are_scored_by_squad_or_by_cmrc(prediction, answer, exact, f1):
    assert answer_scores([prediction], [[answer]]) == pytest.approx({"exact_match": exact, "f1": f1})
