"""Finds the entities in texts of any length."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from ...configuration.task_facts import TaggerFacts
from ...data.batching.ragged import Ragged
from ...data.cells import OUTSIDE
from ...data.readers.inputs import Inputs, read_text_inputs
from ...data.sources.source import DataCounts, Source
from ...tokenization.templates import overlapping_windows
from ..prediction import LOGITS, Engine, Predictions, Predictor, Result, softmax
from .edges import Tokens, tokenize
from .emoji import EMOJI
from .tags import BEGINNING, ENDING, TagSet

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Entities = list[dict[str, Any]]

_KEY_OF_COLUMN = {"entity": "word", "type": "entity_group", "start": "start", "end": "end", "score": "score"}


class TaggingPredictor(Predictor):
    empty_result = {"entities": []}

    def read_inputs(self, source: Source) -> Inputs:
        return read_text_inputs(source, pairs=False)

    def predict(self, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        found = find_entities(self.engine, [text for (text,) in inputs], batch_size)
        return Predictions([{"entities": entities} for entities in found], DataCounts())

    def item_columns(self, result: Result) -> Result:
        """Return the entities of each type in the order of the text. Semicolons join them, since names have commas."""
        words: dict[str, list[str]] = {name: [] for name in self._entity_types}
        for entity in result["entities"]:
            words[entity["entity_group"]].append(entity["word"])
        return {name: "; ".join(found) or None for name, found in words.items()}

    def item_rows(self, result: Result) -> list[Result]:
        entities = result["entities"] or [{}]
        return [{column: entity.get(key) for column, key in _KEY_OF_COLUMN.items()} for entity in entities]

    @cached_property
    def _entity_types(self) -> list[str]:
        return sorted(TagSet(self.engine.config.id2label).entity_types)


class _Guess(NamedTuple):
    """One window's guess at a token's tag. The guess with the most context around the token compares as largest."""

    context: int  # the token's distance from the nearer edge of the window
    score: float
    position: str  # in the entity, such as B or I
    entity_type: str


def tagger_windows(
    tokenizer: "PreTrainedTokenizerBase", ids: list[int], length: int
) -> list[tuple[int, int, list[int]]]:
    """Cover a text's ids with windows. Each is its start, its end, and its ids with `[CLS]` and `[SEP]`."""
    return [
        (start, end, [tokenizer.cls_token_id, *ids[start:end], tokenizer.sep_token_id])
        for start, end in overlapping_windows(len(ids), length - 2)
    ]


def find_entities(engine: Engine, texts: Sequence[str], batch_size: int = 16) -> list[Entities]:
    """Return the entities of each text, with the keys of the stock pipeline."""
    config, tokenizer = engine.config, engine.tokenizer
    tag_set = TagSet(config.id2label)
    edges = TaggerFacts.read(config).tercet_entity_edges
    tokenized = [tokenize(tokenizer, text, edges) for text in texts]
    windows = [
        (number, *window)
        for number, tokens in enumerate(tokenized)
        for window in tagger_windows(tokenizer, tokens.ids, config.input_length)
    ]
    inputs = Ragged.from_rows(ids for *_, ids in windows)
    guesses = [[_Guess(-1, 0.0, OUTSIDE, "")] * len(tokens.ids) for tokens in tokenized]
    for rows, (logits,) in engine.run(LOGITS, {"input_ids": inputs}, batch_size):
        for row, scores, tags in zip(rows, softmax(logits).max(-1).tolist(), logits.argmax(-1).tolist(), strict=True):
            number, start, end, _ = windows[row]
            for token, score, tag in zip(range(start, end), scores[1:], tags[1:], strict=False):
                guess = _Guess(min(token - start, end - 1 - token), score, *tag_set.parts[tag])
                guesses[number][token] = max(guesses[number][token], guess)
    return [_group(text, tokens, own) for text, tokens, own in zip(texts, tokenized, guesses, strict=True)]


def _group(text: str, tokens: Tokens, guesses: list[_Guess]) -> Entities:
    """Join tagged tokens into entities. An emoji between two tokens ends an entity."""
    entities: Entities = []
    in_entity = False
    open_type = None  # of the entity that the next token may continue
    previous_end = 0
    for (start, end), decides, guess in zip(tokens.offsets, tokens.decides, guesses, strict=True):
        if EMOJI.search(text, previous_end, start):
            in_entity, open_type = False, None
        previous_end = end
        if decides:
            in_entity = guess.position != OUTSIDE
            if in_entity and (guess.position in BEGINNING or guess.entity_type != open_type):
                entities.append({"entity_group": guess.entity_type, "score": [], "start": start})
            if in_entity:
                entities[-1]["score"].append(guess.score)
            open_type = guess.entity_type if in_entity and guess.position not in ENDING else None
        if in_entity:
            entities[-1]["end"] = end
    for entity in entities:
        found = text[entity["start"] : entity["end"]].lstrip()  # some tokenizers count the space before a word
        entity.update(score=fmean(entity["score"]), start=entity["end"] - len(found), word=found)
    return [entity for entity in entities if entity["word"]]
