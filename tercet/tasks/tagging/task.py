"""Reads and tokenizes tagged sentences, and scores the entities that a model or a simple look-up finds."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import TOKEN_CLASSIFICATION
from ...configuration.stock_names import IGNORE_INDEX
from ...configuration.task_facts import TaggerFacts
from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded, RecordPass, RecordView
from ...data.corpus.run_sources import Split
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import DataCounts, Source
from ...errors import TercetError
from ...metrics.label_metrics import Judgement, entity_scores
from ..base import Evaluator, Processor, Sample, Survey, Task, one_line, read_each
from ..known_labels import NAME_TYPES, knows_most, label_fields, label_names_of, usual_type
from ..needs import EarlierModel, Metrics, ModelNeeds, Tuning, Validation
from ..torch_engine import TorchEngine
from . import SPEC
from .edges import TAGS_EMOJI, count_inexact, find_edges, tokenize
from .paired_files import pair_files
from .plain_forms import with_plain_forms
from .prediction import Entities, find_entities, tagger_windows
from .reader import read_tagged
from .spans import parse_spans, tag_spans
from .tags import Tagged, TagSet

_MAX_WORDS = 20  # of an entity that is looked up
_JUDGED_RECORDS = 2000
_INEXACT = "entities that begin or end inside a token, and so cannot be found exactly"


class TaggingEvaluator(Evaluator[Processor[Tagged]]):
    """The outputs are the entities of each record."""

    primary_metrics = ("f1",)
    outputs_per_record = True
    f1_average = "micro"

    def validate(self, model: PreTrainedModel, records: Sequence[Tagged], table: TokenTable) -> Validation:
        found = self.outputs(model, records, table)
        return Validation(super().validate(model, records, table).metrics | self.score(records, found), found)

    def outputs(self, model: PreTrainedModel, records: Sequence[Tagged], table: TokenTable) -> list[Entities]:
        return find_entities(TorchEngine(model, self.processor.tokenizer), [one.text for one in records], 32)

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


class TaggingProcessor(Processor[Tagged]):
    def encode(self, records: Sequence[Tagged], validation: bool = False) -> Encoded:
        """Tag every token of a word, so that all characters of a Chinese word are found. Long texts get windows."""
        tag_set = TagSet(self.config.id2label)
        edges = TaggerFacts.read(self.config).tercet_entity_edges
        counts = DataCounts()
        inputs, targets = [], []
        for record in records:
            tokens = tokenize(self.tokenizer, record.text, edges)
            tags = tag_set.encode(_token_tags(record, tokens.offsets))
            unknown = sum(entity.type not in tag_set.entity_types for entity in record.entities())
            counts.skipped["entities of a type that the model lacks"] += unknown
            counts.cut[_INEXACT] += count_inexact(record, tokens)
            for start, end, ids in tagger_windows(self.tokenizer, tokens.ids, self.max_length):
                inputs.append(ids)
                targets.append([IGNORE_INDEX, *tags[start:end], IGNORE_INDEX])
        return Encoded({"input_ids": Ragged.from_rows(inputs), "labels": Ragged.from_rows(targets)}, counts)

    def cache_key(self) -> Any:
        return super().cache_key(), TaggerFacts.read(self.config)


class TaggingStudent:
    learns_from_scores = False

    def __init__(self, processor: TaggingProcessor) -> None:
        self.processor = processor

    def record(self, texts: Sequence[str], own: Tagged | None, result: Mapping[str, Any] | None) -> Tagged:
        assert result
        spans = parse_spans(result["entities"])
        return tag_spans(texts[0], spans or (), "--unlabelled_file", DataCounts())


class TaggingTask(Task[Tagged]):
    spec = SPEC
    record_type = Tagged
    processor = TaggingProcessor
    evaluator = TaggingEvaluator
    student = TaggingStudent

    def read(self, split: Split) -> RecordPass:
        pairs = pair_files(split)
        second_files = {source.name: second for source, second in pairs}

        def read(source: Source) -> Iterator[Tagged]:
            second = second_files[source.name]
            return read_tagged(source, second and replace(second, counts=source.counts))

        return read_each(pairs, read)

    def texts(self, record: Tagged) -> Sequence[str]:
        return [record.text]

    def view(self, record: Tagged) -> RecordView:
        entity_types = [tag[2:] for tag in record.tags if tag.startswith("B-")]
        return RecordView([record.text], record.text, record.text, entity_types)

    def preview(self, survey: Survey) -> dict[str, Any]:
        return survey.summary(_show)

    def tuning(self, scan: CorpusScan) -> Tuning:
        sample = scan.sample[:: 1 + len(scan.sample) // _JUDGED_RECORDS] + scan.label_examples
        return Tuning(enough_layers=9, skill="names" if _has_usual_names(sample) else None)

    def describe(self, records: Sequence[Tagged], earlier: EarlierModel | None = None) -> ModelNeeds:
        """Ask for `B-` and `I-` tags, whatever the file's scheme, since the stock pipeline groups no others."""
        tags = _tags_for({tag[2:] for record in records for tag in record.tags if tag != "O"})
        known = label_names_of(earlier.config) if earlier else []
        if knows_most(set(known) & set(tags), tags) and known:  # under other names, the data's own names count
            tags = list(dict.fromkeys([*known, *tags]))  # also the types that the data lacks
        facts = TaggerFacts(find_edges(records))
        return ModelNeeds(TOKEN_CLASSIFICATION, config_fields=label_fields(tags) | facts.to_fields())

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Tagged]:
        if config.family not in SPEC.families:
            raise TercetError(
                f"tercet tags with a bert model. Run this {config.family} model in transformers' pipeline."
            )
        keeps_emoji = TAGS_EMOJI in TaggerFacts.read(config).tercet_entity_edges
        return super().bind(with_plain_forms(tokenizer, keeps_emoji), config, max_length)


def _tags_for(entity_types: Iterable[str]) -> list[str]:
    return ["O", *(f"{prefix}-{entity_type}" for entity_type in sorted(entity_types) for prefix in "BI")]


def _has_usual_names(records: Sequence[Tagged]) -> bool:
    """Return whether a published tagger knows half of the types, and many entities. It needs their capitals."""
    entities = [(entity.type, record.text[entity.start]) for record in records for entity in record.entities()]
    names = [first for entity_type, first in entities if usual_type(entity_type) in NAME_TYPES and first.isupper()]
    knows_types = knows_most(_tags_for(NAME_TYPES), _tags_for({entity_type for entity_type, _ in entities}))
    return knows_types and len(names) > len(entities) / 3


def _show(record: Tagged) -> dict[str, Any]:
    """Show the entities and the tags. Where each word is an entity of its own, the tags are shown without `B-`."""
    entities = [
        {"text": record.text[start:end], "type": entity_type, "start": start, "end": end}
        for start, end, entity_type in record.entities()
    ]
    tags_words = len(entities) == len(record.tags) > 1
    tags = [entity["type"] for entity in entities] if tags_words else list(record.tags)
    return {"text": record.text, "entities": entities, "tags": tags}


def _token_tags(record: Tagged, offsets: Sequence[tuple[int, int]]) -> list[str]:
    """Give each of the model's tokens the tag of the word in which it starts. Only a word's first token gets `B-`."""
    word_ends = [end for _, end in record.spans]
    tags = []
    previous_word = None
    for start, _ in offsets:
        word = min(bisect_right(word_ends, start), len(word_ends) - 1)
        tag = record.tags[word]
        tags.append("I-" + tag[2:] if word == previous_word and tag != "O" else tag)
        previous_word = word
    return tags
