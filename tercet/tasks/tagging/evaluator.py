"""Scores a tagger's entities, and those that are found by looking up the entities of the training data."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from transformers import PreTrainedModel

from ...data.batching.ragged import TokenTable
from ...data.corpus.scan import CorpusScan
from ...metrics.label_metrics import Judgement, entity_scores
from ..base import Evaluator, Processor, Sample, one_line
from ..needs import Metrics, Validation
from .prediction import Entities, find_entities
from .tags import Tagged

_MAX_WORDS = 20  # of an entity that is looked up


class TaggingEvaluator(Evaluator[Processor[Tagged]]):
    """The outputs are the entities of each record."""

    primary_metrics = ("f1",)
    outputs_per_record = True
    f1_average = "micro"

    def validate(self, model: PreTrainedModel, records: Sequence[Tagged], table: TokenTable) -> Validation:
        found = self.outputs(model, records, table)
        return Validation(super().validate(model, records, table).metrics | self.score(records, found), found)

    def outputs(self, model: PreTrainedModel, records: Sequence[Tagged], table: TokenTable) -> list[Entities]:
        return find_entities(model, self.processor.tokenizer, [record.text for record in records], batch_size=32)

    def score(self, records: Sequence[Tagged], outputs: Sequence[Entities]) -> Metrics:
        """Score the entities that `tercet predict` would give, as tags on the file's own words."""
        predicted = [_word_tags(record, entities) for record, entities in zip(records, outputs, strict=True)]
        return entity_scores(predicted, [record.tags for record in records])

    def baselines(self, scan: CorpusScan) -> dict[str, Any]:
        return {"lookup": _look_up_entities(scan.sample, scan.validation)}

    def judge(self, records: Sequence[Tagged], outputs: Sequence[Entities]) -> list[Judgement]:
        """The confidence of a sentence is that of its surest wrong entity. It is 0 if entities were only missed."""
        judgements = []
        for record, entities in zip(records, outputs, strict=True):
            guessed = record._replace(tags=_word_tags(record, entities))
            true, predicted = ({(start, end): name for start, end, name in one.entities()} for one in (record, guessed))
            wrong = [one["score"] for one in entities if true.get((one["start"], one["end"])) != one["entity_group"]]
            judgements.append(Judgement(record.text, true, predicted, max(wrong, default=0.0)))  # type: ignore[arg-type]
        return judgements

    def samples(self, model: PreTrainedModel, records: Sequence[Tagged], traced: bool = False) -> list[Sample]:
        samples = []
        for text, true, predicted, _ in self.judge(records, self.outputs(model, records, {})):
            output, expected = (_spell(text, marks) for marks in (predicted, true))
            frame = {"input": one_line(text), "output": output, "expected": expected}
            samples.append(Sample(f"{one_line(text)} → {one_line(output)}", frame))
        return samples


def _spell(text: str, marks: Any) -> str:
    return ", ".join(f"{text[start:end]}/{name}" for (start, end), name in marks.items())


def _word_tags(record: Tagged, entities: Entities) -> list[str]:
    """Give each word the tag of the entity that covers the word's first character."""
    tags = ["O"] * len(record.spans)
    word_starts = [start for start, _ in record.spans]
    for entity in entities:
        words = range(bisect_left(word_starts, entity["start"]), bisect_left(word_starts, entity["end"]))
        for word in words:
            tags[word] = f"{'B' if word == words[0] else 'I'}-{entity['entity_group']}"
    return tags


def _look_up_entities(training: Iterable[Tagged], records: Sequence[Tagged]) -> list[Entities]:
    """Return each record's entities. The longest match wins, and a name gets its most common type."""
    types: dict[str, Counter[str]] = defaultdict(Counter)
    for record in training:
        for start, end, entity_type in record.entities():
            types[record.text[start:end]][entity_type] += 1
    found: list[Entities] = []
    for record in records:
        found.append([])
        taken_until = 0
        for index, (start, _) in enumerate(record.spans):
            ends = [end for _, end in record.spans[index : index + _MAX_WORDS] if record.text[start:end] in types]
            if ends and start >= taken_until:
                taken_until = ends[-1]
                ((entity_type, _),) = types[record.text[start:taken_until]].most_common(1)
                found[-1].append({"entity_group": entity_type, "start": start, "end": taken_until})
    return found
