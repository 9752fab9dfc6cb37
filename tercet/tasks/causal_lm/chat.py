"""Reads, tokenizes and scores dialogues. Only the replies are learnt."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import CAUSAL_LM
from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded
from ...data.sources.source import DataCounts, Source
from ...errors import TercetError
from ...metrics.text_metrics import likelihood_scores
from ...modeling.losses.loss_terms import IGNORE_INDEX
from ...tokenization.special_tokens import CHAT_TEMPLATE
from ..base import Metrics, ModelNeeds, Processor, Record, Task, one_line
from . import SPEC
from .generation import reply
from .reader import TWO_EXCHANGES, Dialogue, encode_dialogue, end_of_turn_id, read_dialogues


class NextTokenProcessor(Processor[Record]):
    """What dialogues and running text share."""

    def before_training(self, model: PreTrainedModel, table: TokenTable, pretrained: bool) -> None:
        """Make generation stop at the end token that is learnt, and a new model's also at the trained length.

        The stock pipeline would otherwise write 256 tokens.
        """
        generation = model.generation_config
        if not pretrained:
            generation.max_length = self.max_length
        known = generation.eos_token_id
        end_ids = [known] if isinstance(known, int) else list(known or ())
        if (end_id := self.end_id()) not in end_ids:
            generation.eos_token_id = [end_id, *end_ids]

    def end_id(self) -> int:
        """Return the token that ends each training text."""
        return self.tokenizer.eos_token_id


class ChatTask(Task[Dialogue]):
    spec = replace(SPEC, validation_share=0.05)
    record_type = Dialogue

    def read(self, source: Source, targets: Source | None) -> Iterator[Dialogue]:
        return read_dialogues(source)

    def texts(self, record: Dialogue) -> Sequence[str]:
        return [f"{message['role']}:\n{message['content']}" for message in record.messages] + ["assistant:\n"]

    def user_texts(self, record: Dialogue) -> Sequence[str]:
        return [message["content"] for message in record.messages]

    def show(self, record: Dialogue) -> dict[str, Any]:
        return {"messages": [{"role": message["role"], "content": message["content"]} for message in record.messages]}

    def split_key(self, record: Dialogue, index: int) -> str:
        return next((message["content"] for message in record.messages if message["role"] == "user"), "")

    def describe(self, records: Sequence[Dialogue]) -> ModelNeeds:
        return ModelNeeds(CAUSAL_LM, default_length=512)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Dialogue]:
        return ChatProcessor(self.options, _with_template(tokenizer), config, max_length)

    def untrained_tokens(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig) -> list[int]:
        """Return the chat template's control tokens, if it closes a reply with another token than the model's end."""
        tokenizer = _with_template(tokenizer)
        known = tokenizer.eos_token_id if config.eos_token_id is None else config.eos_token_id
        end_ids = {known} if isinstance(known, int) else set(known)
        if end_of_turn_id(tokenizer) in end_ids:
            return []
        used = {token_id for sequence in encode_dialogue(tokenizer, TWO_EXCHANGES) for token_id in sequence.ids}
        return sorted(used.intersection(tokenizer.added_tokens_decoder) - end_ids)


def _with_template(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    if tokenizer.eos_token is None:
        raise TercetError("This tokenizer has no end token, which a dialogue needs to close a turn.")
    tokenizer = copy.copy(tokenizer)
    tokenizer.chat_template = tokenizer.chat_template or CHAT_TEMPLATE
    return tokenizer


class ChatProcessor(NextTokenProcessor[Dialogue]):
    @cached_property
    def has_one_row_per_record(self) -> bool:  # type: ignore[override]
        return len(encode_dialogue(self.tokenizer, TWO_EXCHANGES)) == 1

    def end_id(self) -> int:
        return end_of_turn_id(self.tokenizer)

    def encode(self, records: Sequence[Dialogue], validation: bool = False) -> Encoded:
        counts = DataCounts()
        too_long = f"dialogues longer than {self.max_length} tokens (--max_seq_length)"
        control_tokens = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        inputs, targets = [], []
        for record in records:
            if any(token in message["content"] for message in record.messages for token in control_tokens):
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

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Dialogue], table: TokenTable, loss: float
    ) -> Metrics:
        return likelihood_scores(loss)

    def samples(self, model: PreTrainedModel, records: Sequence[Dialogue]) -> list[str]:
        messages = records[0].messages
        first_reply = next(turn for turn in range(1, len(messages)) if messages[turn]["role"] == "assistant")
        answer = reply(model, self.tokenizer, messages[:first_reply], 48)
        return [f"{one_line(messages[first_reply - 1]['content'])} → {one_line(answer)}"]
