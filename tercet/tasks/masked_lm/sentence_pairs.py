"""Builds BERT's inputs from running text: single spans, or sentence pairs for next-sentence prediction."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from ...data.batching.ragged import Ragged, TokenTable
from ...data.readers.running_text import Paragraph
from ...tokenization.boundaries import split_sentences
from ...tokenization.templates import Template

Span = tuple[int, int]  # a start and an end among the tokens of the corpus


@dataclass
class Spans:
    """Holds a corpus as one array of tokens, and builds inputs from spans of that array."""

    ids: np.ndarray
    word_starts: np.ndarray | None
    template: Template

    def divide(self, start: int, end: int, size: int) -> Iterator[Span]:
        """Divide a span into about equal spans of at most `size` tokens. With `word_starts`, cut between words."""
        while start < end:
            count = math.ceil((end - start) / size)
            cut = start + math.ceil((end - start) / count)
            if self.word_starts is not None and cut < end:
                between_words = np.flatnonzero(self.word_starts[start + 1 : cut + 1])
                cut = start + 1 + int(between_words[-1]) if len(between_words) else cut
            yield start, cut
            start = cut

    def frame(self, examples: Sequence[Sequence[Span]]) -> TokenTable:
        """Put the template's special tokens around the one or two spans of each example."""
        special_ids = self.template.special_ids

        def column(values: np.ndarray, specials: list[list[int]]) -> Ragged:
            pieces: list[Sequence[int] | np.ndarray] = []
            for spans in examples:
                pieces.append(specials[0])
                for (start, end), after in zip(spans, specials[1:], strict=True):
                    pieces += [values[start:end], after]
            lengths = [self.template.special_count + sum(end - start for start, end in spans) for spans in examples]
            return Ragged.from_lengths(np.concatenate(pieces or [[]]).astype(values.dtype), lengths)

        table: TokenTable = {"input_ids": column(self.ids, special_ids)}
        if self.word_starts is not None:
            table["word_starts"] = column(self.word_starts, [[1] * len(ids) for ids in special_ids])
        return table


def sentences_of(paragraphs: Sequence[Paragraph]) -> list[Paragraph]:
    return [Paragraph(sentence, document) for text, document in paragraphs for sentence in split_sentences(text)]


def reason_for_no_pairs(paragraphs: Iterable[Paragraph], documents_needed: int) -> str | None:
    """Return the reason why the paragraphs give no sentence pairs, or None. Reading stops once they are enough."""
    documents = 0
    max_sentences = 0
    for _, group in groupby(paragraphs, key=lambda paragraph: paragraph.document):
        sentences = sum(len(split_sentences(paragraph.text)) for paragraph in islice(group, 2))
        documents += 1
        max_sentences = max(max_sentences, sentences)
        if documents >= documents_needed and max_sentences >= 2:
            return None
    if documents < documents_needed:
        return f"it has {documents} document(s) and needs {documents_needed}; a blank line ends a document"
    return "none of its documents has two sentences; a blank line ends a document"


def draw_pairs(
    corpus: Spans, documents: Sequence[Sequence[Span]], length: int, generator: np.random.Generator
) -> TokenTable:
    """Draw pairs of up to `length` tokens. A document is a list of sentences of at most half that length.

    In half of the pairs, the second segment is the true continuation (label 0). In the other half it comes from another
    document (label 1), and has as many sentences, so that its length does not reveal the label.
    """
    max_tokens = length - corpus.template.special_count
    runs = [(number, run) for number, document in enumerate(documents) for run in _sentence_runs(document, max_tokens)]
    labels = generator.permutation((np.arange(len(runs)) + generator.integers(2)) % 2)
    examples = []
    for (number, run), label in zip(runs, labels, strict=True):
        cut = int(generator.integers(1, len(run)))
        first = (run[0][0], run[cut][0])
        second = run[cut:]
        if label:
            other = documents[(number + int(generator.integers(1, len(documents)))) % len(documents)]
            start = int(generator.integers(max(1, len(other) - len(second) + 1)))
            tokens_left = max_tokens - (first[1] - first[0])
            unrelated = other[start : start + len(second)]
            second = [span for span in unrelated if span[1] - unrelated[0][0] <= tokens_left]
            second = second or [(unrelated[0][0], unrelated[0][0] + tokens_left)]
        examples.append([first, (second[0][0], second[-1][1])])
    table = corpus.frame(examples)
    if corpus.template.has_segments:
        segments = (corpus.template.token_type_ids(a[1] - a[0], b[1] - b[0]) for a, b in examples)
        table["token_type_ids"] = Ragged.from_rows(segments, np.int8)
    return table | {"next_sentence_label": labels}


def _sentence_runs(sentences: Sequence[Span], max_tokens: int) -> Iterator[Sequence[Span]]:
    """Yield runs of consecutive sentences that fit into `max_tokens`, at least two at a time."""
    start = 0
    while start < len(sentences) > 1:
        start = min(start, len(sentences) - 2)  # a single last sentence is joined with the sentence before it
        end = start + 2
        while end < len(sentences) and sentences[end][1] - sentences[start][0] <= max_tokens:
            end += 1
        yield sentences[start:end]
        start = end
