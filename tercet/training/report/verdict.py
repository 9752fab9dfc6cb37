"""Words the verdict in English and in Chinese: how a model compares with its baselines, and which rows to trust."""

from typing import Any, NamedTuple

from ...tasks.needs import Metrics

_MIN_STEPS = 50
_USUAL_TARGET = 0.95  # of the accuracy among the rows that need no review


class Words(NamedTuple):
    english: str
    chinese: str

    def fill(self, **values: Any) -> "Words":
        """Fill the placeholders in each language. A value may itself be `Words`."""

        def in_language(index: int) -> dict[str, Any]:
            return {name: value[index] if isinstance(value, Words) else value for name, value in values.items()}

        return Words(self.english.format(**in_language(0)), self.chinese.format(**in_language(1)))

    def then(self, other: "Words") -> "Words":
        return Words(f"{self.english} {other.english}", self.chinese + other.chinese)


BASELINE_NAMES = {
    "majority": Words("the most common label", "总选最常见的标签"),
    "mean": Words("the mean", "总取平均值"),
    "tfidf": Words("TF-IDF", "TF-IDF"),
    "nbsvm": Words("NB-SVM", "NB-SVM"),
    "lookup": Words("looking up the training entities", "查找训练数据中的实体"),
    "best_sentence": Words("the sentence most like the question", "选与问题最像的句子"),
    "start": Words("the starting model", "起始模型"),
}
PART_NAMES = {
    "encoder": Words("its encoder alone", "只用它的编码器"),
    "ngrams": Words("its n-grams alone", "只用它的 n-gram"),
}
KEPT_START = Words(
    "Training did not beat the starting model in validation, so the result has the starting model's weights. "
    "To gain more, add examples, or lower --learning_rate.",
    "训练后的模型在验证中没有胜过起始模型，所以结果保留了起始模型的权重。请增加样本，或调低 --learning_rate。",
)
LEARNT_NOTHING = Words(
    "The model has learnt nothing yet. Train for longer, check with `tercet data` what is read, or start from "
    "a pretrained model.",
    "模型还什么都没学到。请延长训练，用 `tercet data` 检查读入的内容，或从预训练模型开始。",
)

_FIGURES = Words("{name} ({score} {own:.3f} against {other:.3f})", "基线“{name}”（{score}：{own:.3f} 对 {other:.3f}）")
_BEATS = Words("The model beats {figures}.", "模型胜过{figures}。")
_BEATS_NARROWLY = Words(
    "The model beats {figures}, but by no more than chance could explain.", "模型胜过{figures}，但差距可能只是偶然。"
)
_IS_LEVEL = Words(
    "The model does not beat {figures}, but is level with it. To gain more, {cure}.",
    "模型与{figures}持平。想要提高，{cure}。",
)
_BOTH_PERFECT = Words("The model does not beat {figures}, since both are perfect.", "模型没有出错，{figures}也没有。")
_LOSES = Words("The model does not beat {figures}: {cure}.", "模型没有胜过{figures}：{cure}。")
_LEVEL = 0.005  # a classifier that holds an n-gram part may end this close below the n-gram baseline
_NGRAM_BASELINES = ("tfidf", "nbsvm")

_START_PRETRAINED = Words(
    "start from a pretrained model, with --model_name_or_path auto", "请用 --model_name_or_path auto 从预训练模型开始"
)
_OR_LONGER = Words("{cure}, or train longer: this run was too short to learn", "{cure}，或延长训练：这次训练太短")
_LONGER = Words(
    "raise --max_minutes or --max_steps, since the run was too short to learn",
    "请调高 --max_minutes 或 --max_steps，这次训练太短",
)
_FINE_TUNE = Words("add examples, or try --method fine_tune", "请增加样本，或试试 --method fine_tune")
_CHECK_LABELS = Words("add examples, and check the labels of the wrong ones", "请增加样本，并检查判错的行是否标对了")

_PASSES = Words(
    "For an accuracy of {target:.0%}, {share:.0%} of the rows need no review.",
    "若要求准确率达到 {target:.0%}，有 {share:.0%} 的行无需复核。",
)
_NO_PROMISE = Words(
    "There are too few labelled rows, or too many mistakes, to promise an accuracy of {target:.0%}, "
    "so every row needs review.",
    "已标注的行太少或错误太多，无法保证准确率达到 {target:.0%}，所以每一行都需要复核。",
)
_FEWER_EXAMPLES = Words(
    "The baselines had time for only {examples:,} examples, and would do better on all.",
    "时间有限，基线只学习了 {examples:,} 个样本；用上全部样本时，基线会更好。",
)
_TEACHER = Words("Its teacher has {score} {value:.3f}.", "教师模型的 {score} 为 {value:.3f}。")
_FAST = Words(
    "With predict --fast, the n-grams alone answer {share:.0%} of the rows, "
    "and the accuracy is {accuracy:.3f} against {full_accuracy:.3f}.",
    "使用 predict --fast 时，{share:.0%} 的行只由 n-gram 判断，准确率为 {accuracy:.3f}（原为 {full_accuracy:.3f}）。",
)


def is_short(metrics: Metrics) -> bool:
    return metrics["epochs"] < 1 or metrics["steps"] < _MIN_STEPS


def verdict_of(metrics: Metrics, score: str, is_pretrained: bool, keeps_start: bool) -> tuple[Words, bool]:
    """Return the verdict, and whether the model is at least as good as its best baseline by the metric `score`."""
    rivals = {name: scores for name, scores in metrics["baselines"].items() if name != "start" or not keeps_start}
    baseline = max(rivals, key=lambda name: rivals[name][score])
    own, other = metrics[score], rivals[baseline][score]
    if round(own, 3) > round(other, 3):  # as the sentence shows them
        is_close = metrics.get("interval", {}).get(score, [1])[0] <= other
        sentence = _BEATS_NARROWLY if is_close else _BEATS
    elif own == other == 1:
        sentence = _BOTH_PERFECT
    elif baseline in _NGRAM_BASELINES and own >= other - _LEVEL:
        sentence = _IS_LEVEL
    else:
        sentence = _LOSES
    figures = _FIGURES.fill(name=BASELINE_NAMES[baseline], score=score, own=own, other=other)
    verdict = sentence.fill(figures=figures, cure=_cure(metrics, is_pretrained))
    if baseline != "start" and (examples := metrics.get("baseline_train_examples")):
        verdict = verdict.then(_FEWER_EXAMPLES.fill(examples=examples))
    if teacher := metrics.get("teacher"):
        verdict = verdict.then(_TEACHER.fill(score=score, value=teacher[score]))
    if "review" in metrics:
        verdict = verdict.then(_share_that_passes(metrics))
    if fast := metrics.get("fast"):
        verdict = verdict.then(_FAST.fill(**fast))
    return verdict, sentence is not _LOSES


def _share_that_passes(metrics: Metrics) -> Words:
    """Say what share of the rows needs no review: at the usual target or, if none does, at the next lower one."""
    shares = {level["target_accuracy"]: level["share"] for level in metrics["review"] if level["share"]}
    no_promise = _NO_PROMISE.fill(target=_USUAL_TARGET)
    target = max((one for one in shares if one <= _USUAL_TARGET), default=None)
    if target is None:
        return no_promise
    passes = _PASSES.fill(target=target, share=shares[target])
    return passes if target == _USUAL_TARGET else no_promise.then(passes)


def _cure(metrics: Metrics, is_pretrained: bool) -> Words:
    took_steps = metrics["steps"] > 0
    was_too_short = took_steps and is_short(metrics)
    if not is_pretrained:
        return _OR_LONGER.fill(cure=_START_PRETRAINED) if was_too_short else _START_PRETRAINED
    if was_too_short:
        return _LONGER
    return _CHECK_LABELS if took_steps else _FINE_TUNE
