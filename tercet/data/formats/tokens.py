"""Joins tagged tokens into the running text that a model is given."""

from collections.abc import Iterable, Iterator, Sequence

from ...tokenization.boundaries import space_between
from ...utils.iteration import peek

SAMPLE_SENTENCES = 1000  # a reader chooses its columns, and how it joins tokens, from this many sentences

Sentence = list[tuple[str, str, str]]  # for each token: the token, its tag, and the file and line for messages
Spans = list[tuple[int, int]]  # for each token: its start and end in the text


def join_tokens(tokens: Sequence[str], by_character: bool) -> tuple[str, Spans]:
    """Return the running text, and each token's span in it. With `by_character`, no spaces are added."""
    text = ""
    spans = []
    for token in tokens:
        if not by_character:
            text += space_between(text, token)
        spans.append((len(text), len(text) + len(token)))
        text += token
    return text, spans


def join_sentences(sentences: Iterable[Sentence]) -> Iterator[tuple[str, Spans, Sentence]]:
    """Add the text and the spans to each sentence that has tokens.

    The data counts as tagged by character if every token of the first sentences is one character.
    """
    sample, sentences = peek(filter(None, sentences), SAMPLE_SENTENCES)
    by_character = all(len(token) == 1 for sentence in sample for token, _, _ in sentence)
    for sentence in sentences:
        tokens = [token for token, _, _ in sentence]
        text, spans = join_tokens(tokens, by_character and max(map(len, tokens)) == 1)
        yield text, spans, sentence
