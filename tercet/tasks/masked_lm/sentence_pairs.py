"""BERT's inputs from running text: single spans, or sentence pairs for next-sentence prediction."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from ...data.batching.ragged import Ragged, Table
from ...data.formats.running_text import Paragraph
from ...tokenization.boundaries import split_sentences

Span = tuple[int, int]  # of positions in the corpus


@dataclass
class Spans:
    """A corpus as one run of tokens, from which inputs are framed."""

    ids: np.ndarray
    word_starts: np.ndarray | None
    cls_id: int
    sep_id: int

    def divide(self, start: int, end: int, size: int) -> Iterator[Span]:
        """Parts of about equal length, at most `size`, cut between words where they are known."""
        while start < end:
            parts = -(-(end - start) // size)
            cut = start + -(-(end - start) // parts)
            if self.word_starts is not None and cut < end:
                between_words = np.flatnonzero(self.word_starts[start + 1 : cut + 1])
                cut = start + 1 + int(between_words[-1]) if len(between_words) else cut
            yield start, cut
            start = cut

    def frame(self, examples: Sequence[Sequence[Span]]) -> Table:
        """`[CLS] A [SEP]`, or `[CLS] A [SEP] B [SEP]`, for each example."""

        def column(values: np.ndarray, first: int, separator: int) -> Ragged:
            parts: list[Sequence[int] | np.ndarray] = []
            for spans in examples:
                parts += [[first], *(part for start, end in spans for part in (values[start:end], [separator]))]
            lengths = [1 + sum(end - start + 1 for start, end in spans) for spans in examples]
            return Ragged.from_lengths(np.concatenate(parts or [[]]).astype(values.dtype), lengths)

        table: Table = {"input_ids": column(self.ids, self.cls_id, self.sep_id)}
        if self.word_starts is not None:
            table["word_starts"] = column(self.word_starts, 1, 1)
        return table


def sentences_of(paragraphs: Sequence[Paragraph]) -> list[Paragraph]:
    return [Paragraph(sentence, document) for text, document in paragraphs for sentence in split_sentences(text)]


def why_no_pairs(paragraphs: Iterable[Paragraph], documents_needed: int) -> str | None:
    """Why these paragraphs cannot give sentence pairs, or None. They are read only until that is clear."""
    documents = most = 0
    for _, group in groupby(paragraphs, key=lambda paragraph: paragraph.document):
        sentences = sum(len(split_sentences(paragraph.text)) for paragraph in islice(group, 2))
        documents, most = documents + 1, max(most, sentences)
        if documents >= documents_needed and most >= 2:
            return None
    if documents < documents_needed:
        return f"it has {documents} document(s) and needs {documents_needed}; a blank line ends a document"
    return "none of its documents has two sentences; a blank line ends a document"


def draw_pairs(
    corpus: Spans, documents: Sequence[Sequence[Span]], length: int, generator: np.random.Generator
) -> Table:
    """Pairs of up to `length` tokens from `documents`, each a list of sentences that are at most half as long.

    In half of them the second segment is the true continuation (label 0). In the others it is as many sentences of
    another document (label 1), so that its length does not give it away.
    """
    room = length - 3
    runs = [(number, run) for number, document in enumerate(documents) for run in _runs(document, room)]
    labels = generator.permutation((np.arange(len(runs)) + generator.integers(2)) % 2)
    examples = []
    for (number, run), label in zip(runs, labels, strict=True):
        cut = int(generator.integers(1, len(run)))
        first, second = (run[0][0], run[cut][0]), run[cut:]
        if label:
            other = documents[(number + int(generator.integers(1, len(documents)))) % len(documents)]
            start = int(generator.integers(max(1, len(other) - len(second) + 1)))
            space = room - (first[1] - first[0])
            stranger = other[start : start + len(second)]
            second = [span for span in stranger if span[1] - stranger[0][0] <= space]
            second = second or [(stranger[0][0], stranger[0][0] + space)]
        examples.append([first, (second[0][0], second[-1][1])])
    segments = ([0] * (a[1] - a[0] + 2) + [1] * (b[1] - b[0] + 1) for a, b in examples)
    return corpus.frame(examples) | {
        "token_type_ids": Ragged.from_rows(segments, np.int8),
        "next_sentence_label": labels,
    }


def _runs(sentences: Sequence[Span], room: int) -> Iterator[Sequence[Span]]:
    """Consecutive sentences that fit into `room`, at least two at a time."""
    start = 0
    while start < len(sentences) > 1:
        start = min(start, len(sentences) - 2)  # a last sentence left alone takes the one before it
        end = start + 2
        while end < len(sentences) and sentences[end][1] - sentences[start][0] <= room:
            end += 1
        yield sentences[start:end]
        start = end
