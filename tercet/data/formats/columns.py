"""Lists the usual names of the columns that several tasks read."""

from collections.abc import Collection

LABEL_COLUMNS = ("label", "labels", "class", "category", "sentiment", "score", "target", "标签", "类别")
SCORE_NAMES = ("score", "rating", "star", "similarity", "value", "评分", "分数", "得分", "星级")
LABEL_HINTS = (*SCORE_NAMES, "intent", "topic", "emotion", "polarity", "tag", "情感", "分类", "意图", "主题")
TOKEN_COLUMNS = ("tokens", "words", "chars", "text", "sentence")
TAG_COLUMNS = ("ner_tags", "tags", "labels", "ner", "label")
TEXT_COLUMNS = ("text", "text_a", "sentence", "content", "review", "文本", "内容")
TEXT_HINTS = ("comment", "tweet", "message", "body", "评论", "评价", "正文", "句子")
_TEXT_PAIR_COLUMNS = (
    ("text", "text_pair"),
    ("text_a", "text_b"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text1", "text2"),
)
LABELLED_TEXT_HEADER = ("id", *LABEL_COLUMNS, *TEXT_COLUMNS, *(name for pair in _TEXT_PAIR_COLUMNS for name in pair))


def find_text_columns(names: Collection[str]) -> list[str]:
    """Return the columns whose names say that they hold the two texts, or else the one text. The list may be empty."""
    for first, second in _TEXT_PAIR_COLUMNS:
        if first in names and second in names:
            return [first, second]
    return [name for name in TEXT_COLUMNS if name in names][:1]
