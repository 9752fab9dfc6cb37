"""Reads, tokenizes and scores dialogues. Only the replies are learnt."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import CAUSAL_LM
from ...configuration.stock_names import IGNORE_INDEX
from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded, RecordPass, RecordView
from ...data.corpus.run_sources import Split
from ...data.sources.source import DataCounts
from ...errors import TercetError
from ...metrics.text_metrics import likelihood_scores
from ...tokenization.special_tokens import CHAT_MARKS, CHAT_TEMPLATE, OWN_CHAT_TEMPLATES
from ..base import Evaluator, Processor, Record, Sample, Survey, Task, one_line, read_each
from ..needs import EarlierModel, Metrics, ModelNeeds, Validation
from . import SPEC
from .generation import reply
from .messages import KNOWN_FIELDS
from .reader import Dialogue, read_dialogues
from .template import check_nothing_is_dropped, encode_dialogue

_TWO_EXCHANGES = Dialogue([{"role": role, "content": "a"} for role in ("user", "assistant") * 2])


def end_of_turn_id(tokenizer: PreTrainedTokenizerBase) -> int:
    """Return the token that closes a reply. In Qwen's base models it is not the tokenizer's end token."""
    (exchange,) = encode_dialogue(tokenizer, Dialogue(_TWO_EXCHANGES.messages[:2]))
    special_ids = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    closing_ids = special_ids - {tokenizer.unk_token_id}
    return next((label for label in reversed(exchange.labels) if label in closing_ids), tokenizer.eos_token_id)


class NextTokenProcessor(Processor[Record]):
    """What dialogues and running text share."""

    def prepare_model(self, model: PreTrainedModel, table: TokenTable, pretrained: bool) -> None:
        """Make generation stop at the end token that is learnt, and a new model's also at the trained length.

        The stock pipeline would otherwise write 256 tokens.
        """
        generation = model.generation_config
        if not pretrained:
            generation.max_length = self.max_length
        known = generation.eos_token_id
        end_ids = [known] if isinstance(known, int) else list(known or ())
        if (end_id := self._end_id()) not in end_ids:
            generation.eos_token_id = [end_id, *end_ids]

    def _end_id(self) -> int:
        """Return the token that ends each training text."""
        return self.tokenizer.eos_token_id


class ChatProcessor(NextTokenProcessor[Dialogue]):
    @cached_property
    def has_one_row_per_record(self) -> bool:  # type: ignore[override]
        return len(encode_dialogue(self.tokenizer, _TWO_EXCHANGES)) == 1

    def _end_id(self) -> int:
        return end_of_turn_id(self.tokenizer)

    def encode(self, records: Sequence[Dialogue], validation: bool = False) -> Encoded:
        counts = DataCounts()
        too_long = f"dialogues longer than {self.max_length} tokens (--max_seq_length)"
        control_tokens = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        check_nothing_is_dropped(self.tokenizer, records)
        inputs, targets = [], []
        for record in records:
            if any(token in text for text in _all_texts(record) for token in control_tokens):
                counts.skipped["dialogues whose text holds a control token of the chat template"] += 1
                continue
            sequences = encode_dialogue(self.tokenizer, record)
            kept = [one for one in sequences if set(one.labels[: self.max_length + 1]) != {IGNORE_INDEX}]
            if not kept:
                counts.skipped[f"{too_long} before their first reply"] += 1
                continue
            if any(len(one.ids) > self.max_length + 1 for one in sequences):
                counts.cut[too_long] += 1
            for ids, labels in kept:
                inputs.append(ids[:-1][: self.max_length])
                targets.append(labels[1:][: self.max_length])
        return Encoded({"input_ids": Ragged.from_rows(inputs), "shift_labels": Ragged.from_rows(targets)}, counts)


class ChatEvaluator(Evaluator[ChatProcessor]):
    """The outputs are only the mean loss."""

    def validate(self, model: PreTrainedModel, records: Sequence[Dialogue], table: TokenTable) -> Validation:
        metrics = super().validate(model, records, table).metrics
        return Validation(metrics, (metrics["loss"],))

    def score(self, records: Sequence[Dialogue], outputs: tuple[float]) -> Metrics:
        return likelihood_scores(*outputs)

    def samples(self, model: PreTrainedModel, records: Sequence[Dialogue], traced: bool = False) -> list[Sample]:
        messages, tools = records[0]
        first_reply = records[0].learnt_turns[0]
        answer = reply(model, self.processor.tokenizer, messages[:first_reply], 48, tools)
        return [Sample.of_line(f"{one_line(messages[first_reply - 1]['content'])} → {one_line(answer)}")]


class ChatTask(Task[Dialogue]):
    spec = replace(SPEC, validation_share=0.05)
    record_type = Dialogue
    processor = ChatProcessor
    evaluator = ChatEvaluator

    def read(self, split: Split) -> RecordPass:
        return read_each(split, read_dialogues)

    def texts(self, record: Dialogue) -> Sequence[str]:
        texts = [f"{message['role']}:\n{message['content']}" for message in record.messages] + ["assistant:\n"]
        return [*texts, *others, CHAT_MARKS] if (others := record.other_texts) else texts

    def view(self, record: Dialogue) -> RecordView:
        texts = _all_texts(record)
        first_prompt = next((message["content"] for message in record.messages if message["role"] == "user"), "")
        return RecordView(texts, first_prompt, tuple(texts))

    def preview(self, survey: Survey) -> dict[str, Any]:
        def show(record: Dialogue) -> dict[str, Any]:
            messages = [{name: one[name] for name in KNOWN_FIELDS if name in one} for one in record.messages]
            return {"messages": messages, "tools": record.tools} if record.tools else {"messages": messages}

        return survey.summary(show)

    def describe(self, records: Sequence[Dialogue], earlier: EarlierModel | None = None) -> ModelNeeds:
        return ModelNeeds(CAUSAL_LM, default_length=512, untrained_tokens=_untrained_tokens)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Dialogue]:
        return super().bind(_with_template(tokenizer), config, max_length)


def _all_texts(dialogue: Dialogue) -> list[str]:
    return [message["content"] for message in dialogue.messages] + dialogue.other_texts


def _untrained_tokens(tokenizer: PreTrainedTokenizerBase, config: TercetConfig) -> list[int]:
    """Return the chat template's control tokens, if it closes a reply with another token than the model's end."""
    tokenizer = _with_template(tokenizer)
    known = tokenizer.eos_token_id if config.eos_token_id is None else config.eos_token_id
    end_ids = {known} if isinstance(known, int) else set(known)
    if end_of_turn_id(tokenizer) in end_ids:
        return []
    used = {token_id for sequence in encode_dialogue(tokenizer, _TWO_EXCHANGES) for token_id in sequence.ids}
    return sorted(used.intersection(tokenizer.added_tokens_decoder) - end_ids)


def _with_template(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    if tokenizer.eos_token is None:
        raise TercetError("This tokenizer has no end token, which a dialogue needs to close a turn.")
    tokenizer = copy.copy(tokenizer)
    if not tokenizer.chat_template or tokenizer.chat_template in OWN_CHAT_TEMPLATES:
        tokenizer.chat_template = CHAT_TEMPLATE
    return tokenizer
