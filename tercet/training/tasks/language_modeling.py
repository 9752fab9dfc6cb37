"""Predicting the next token: of running text, or of the replies in a dialogue."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...data.batching.ragged import Ragged, Table, encode_texts
from ...data.formats.running_text import Passage, read_passages
from ...data.sources.source import Source
from ...errors import TercetError
from ...metrics.scores import likelihood_scores
from ...modeling.losses.loss_terms import IGNORE_INDEX
from ...modeling.models.gpt import TercetGPTForCausalLM
from ...tasks.causal_lm.dialogues import Dialogue, encode_dialogue, holds_dialogues, read_dialogues
from ...tasks.causal_lm.generation import continue_text, reply
from ...tokenization.special_tokens import CHAT_TEMPLATE
from ..options import TrainingOptions
from .task import Record, Task, shortened


class NextToken(Task[Record]):
    model_classes = {"gpt": TercetGPTForCausalLM}

    def configure(self, model: PreTrainedModel, table: Table) -> None:
        """The stock pipeline would otherwise write 256 tokens, past what a small model has been trained on."""
        if not self.options.model_name_or_path:
            model.generation_config.max_length = self.length


class LanguageModeling(NextToken[Passage]):
    record_type = Passage
    validation_share = 0.02

    @classmethod
    def variant(cls, options: TrainingOptions, source: Source, targets: Source | None) -> type[Task[Any]]:
        return Conversation if holds_dialogues(source) else cls

    def read(self, source: Source, targets: Source | None) -> Iterator[Passage]:
        return read_passages(source)

    def texts(self, record: Passage) -> Sequence[str]:
        return [record.text]

    def split_key(self, record: Passage, number: int) -> str:
        """Passages are cut at arbitrary places, so it means nothing if two are equal. Two equal documents do."""
        return record.text if record.ends_document else str(number)

    def default_length(self, width: int) -> int:
        return min(1024, max(128, width))

    def encode(self, records: Sequence[Passage], validation: bool = False) -> Table:
        passages = encode_texts(self.tokenizer, [record.text for record in records], add_special_tokens=False)
        ends = np.array([record.ends_document for record in records])
        values = np.insert(passages.values, passages.ends[ends], self.tokenizer.eos_token_id)
        return {"input_ids": Ragged.from_lengths(values, passages.lengths + ends)}

    def arrange(self, stored: Table, epoch: int | None) -> Table:
        """One stream in consecutive windows, so each token is predicted once. In training, the cuts move each epoch."""
        assert isinstance(stored["input_ids"], Ragged)
        stream, shift = stored["input_ids"].values, 0
        if epoch is None:  # so that the first token is scored too
            stream = np.insert(stream, 0, self.tokenizer.eos_token_id)
        else:
            shift = int(np.random.default_rng([self.options.seed, epoch]).integers(self.length))
        cuts = np.unique(np.concatenate([[0, len(stream) - 1], np.arange(shift, len(stream) - 1, self.length)]))
        return {
            "input_ids": Ragged(stream, cuts[:-1], cuts[1:]),
            "shift_labels": Ragged(stream, cuts[:-1] + 1, cuts[1:] + 1),
        }

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Passage], table: Table, validation: dict[str, Any]
    ) -> dict[str, Any]:
        targets = table["shift_labels"]
        assert isinstance(targets, Ragged)
        size = sum(len(record.text.encode()) for record in records)
        return likelihood_scores(validation["loss"], int(targets.lengths.sum()), size)

    def samples(self, model: PreTrainedModel, records: Sequence[Passage]) -> list[str]:
        prompt = records[0].text.lstrip()[:20].rstrip()
        drawing = {"do_sample": True, "top_k": 20, "remove_invalid_values": True}  # a diverged model gives NaN
        return [shortened(prompt + continue_text(model, self.tokenizer, prompt, 48, **drawing), 160)]


class Conversation(NextToken[Dialogue]):
    record_type = Dialogue

    def read(self, source: Source, targets: Source | None) -> Iterator[Dialogue]:
        return read_dialogues(source)

    def texts(self, record: Dialogue) -> Sequence[str]:
        return [f"{message['role']}:\n{message['content']}" for message in record.messages] + ["assistant:\n"]

    def shown(self, record: Dialogue) -> Sequence[str]:
        return [message["content"] for message in record.messages]

    def split_key(self, record: Dialogue, number: int) -> str:
        return next((message["content"] for message in record.messages if message["role"] == "user"), "")

    def default_length(self, width: int) -> int:
        return 512

    def use_tokenizer(self, tokenizer: PreTrainedTokenizerBase) -> None:
        if tokenizer.eos_token is None:
            raise TercetError("This tokenizer has no end token, which a dialogue needs to close a turn.")
        tokenizer.chat_template = tokenizer.chat_template or CHAT_TEMPLATE
        self.tokenizer = tokenizer

    def encode(self, records: Sequence[Dialogue], validation: bool = False) -> Table:
        controls = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        inputs, targets = [], []
        for record in records:
            if any(token in message["content"] for message in record.messages for token in controls):
                self.tally.skipped["dialogues whose text holds a control token of the chat template"] += 1
                continue
            ids, labels = encode_dialogue(self.tokenizer, record)
            too_long = f"dialogues longer than {self.length} tokens (--max_seq_length)"
            if set(labels[: self.length + 1]) == {IGNORE_INDEX}:
                self.tally.skipped[f"{too_long} before their first reply"] += 1
                continue
            self.tally.cut[too_long] += len(ids) > self.length + 1
            inputs.append(ids[:-1][: self.length])
            targets.append(labels[1:][: self.length])
        return {"input_ids": Ragged.from_rows(inputs), "shift_labels": Ragged.from_rows(targets)}

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Dialogue], table: Table, validation: dict[str, Any]
    ) -> dict[str, Any]:
        return likelihood_scores(validation["loss"])

    def samples(self, model: PreTrainedModel, records: Sequence[Dialogue]) -> list[str]:
        messages = records[0].messages
        asked = messages[: next(turn for turn in range(1, len(messages)) if messages[turn]["role"] == "assistant")]
        return [f"{shortened(asked[-1]['content'])} → {shortened(reply(model, self.tokenizer, asked, 48))}"]
