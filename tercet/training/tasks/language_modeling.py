"""Predicting the next token: of running text, or of the replies in a dialogue."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...data.dialogues import Dialogue, encode_dialogue, holds_dialogues, read_dialogues
from ...data.ids import Ragged, Table, encode_texts
from ...data.splitting import hold_out
from ...data.texts import Passage, read_passages
from ...errors import TercetError
from ...evaluation.scores import likelihood_scores
from ...inference.generation import continue_text, reply
from ...modeling.gpt import TercetGPTForCausalLM
from ...modeling.losses import IGNORE
from ...tokenization.framing import CHAT_TEMPLATE
from ..options import TrainingOptions
from .task import Corpus, Record, Task, shortened


class NextToken(Task[Record]):
    model_classes = {"gpt": TercetGPTForCausalLM}

    def configure(self, model: PreTrainedModel, table: Table) -> None:
        """The stock pipeline would otherwise write 256 tokens, past what a small model has been trained on."""
        if not self.options.model_name_or_path:
            model.generation_config.max_length = self.length


class LanguageModeling(NextToken[Passage]):
    validation_share = 0.02

    @classmethod
    def for_file(cls, options: TrainingOptions, path: str) -> Task[Any]:
        return Conversation(options) if holds_dialogues(path) else cls(options)

    def read(self, path: str, target_path: str | None) -> list[Passage]:
        return read_passages(path, self.columns, self.tally)

    def texts(self, record: Passage) -> Sequence[str]:
        return [record.text]

    def split(self, records: list[Passage]) -> tuple[list[Passage], list[Passage]]:
        """Passages are cut at arbitrary places, so it means nothing if two are equal."""
        return hold_out(records, range(len(records)), self.validation_share)

    def default_length(self, width: int) -> int:
        return min(1024, max(128, width))

    def encode(self, records: Sequence[Passage], validation: bool = False) -> Corpus:
        """One stream in consecutive windows, so each token is predicted once. In training, the cuts move each epoch."""
        passages = encode_texts(self.tokenizer, [record.text for record in records], add_special_tokens=False)
        ends = passages.ends[[record.ends_document for record in records]]
        stream = np.insert(passages.values, np.append(0, ends), self.tokenizer.eos_token_id)
        last = len(stream) - 1

        def windows(epoch: int) -> Table:
            shift = 0 if validation else np.random.default_rng([self.options.seed, epoch]).integers(self.length)
            cuts = np.unique([0, *range(shift, last, self.length), last])
            return {
                "input_ids": Ragged(stream, cuts[:-1], cuts[1:]),
                "shift_labels": Ragged(stream, cuts[:-1] + 1, cuts[1:] + 1),
            }

        return windows

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Passage], table: Table, validation: dict[str, Any]
    ) -> dict[str, Any]:
        targets = table["shift_labels"]
        assert isinstance(targets, Ragged)
        size = sum(len(record.text.encode()) for record in records)
        return likelihood_scores(validation["loss"], int(targets.lengths.sum()), size)

    def samples(self, model: PreTrainedModel, records: Sequence[Passage]) -> list[str]:
        prompt = records[0].text.lstrip()[:20].rstrip()
        return [shortened(prompt + continue_text(model, self.tokenizer, prompt, 48, do_sample=True, top_k=20), 160)]


class Conversation(NextToken[Dialogue]):
    def read(self, path: str, target_path: str | None) -> list[Dialogue]:
        return read_dialogues(path, self.tally)

    def texts(self, record: Dialogue) -> Sequence[str]:
        return [f"{message['role']}:\n{message['content']}" for message in record.messages] + ["assistant:\n"]

    def split_key(self, record: Dialogue) -> str:
        return next((message["content"] for message in record.messages if message["role"] == "user"), "")

    def default_length(self, width: int) -> int:
        return 512

    def use_tokenizer(self, tokenizer: PreTrainedTokenizerBase) -> None:
        if tokenizer.eos_token is None:
            raise TercetError("This tokenizer has no end token, which a dialogue needs to close a turn.")
        tokenizer.chat_template = tokenizer.chat_template or CHAT_TEMPLATE
        self.tokenizer = tokenizer

    def encode(self, records: Sequence[Dialogue], validation: bool = False) -> Corpus:
        controls = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        inputs, targets = [], []
        for record in records:
            if any(token in message["content"] for message in record.messages for token in controls):
                self.tally.skipped["dialogues whose text holds a control token of the chat template"] += 1
                continue
            ids, labels = encode_dialogue(self.tokenizer, record)
            too_long = f"dialogues longer than {self.length} tokens (--max_seq_length)"
            if set(labels[: self.length + 1]) == {IGNORE}:
                self.tally.skipped[f"{too_long} before their first reply"] += 1
                continue
            self.tally.cut[too_long] += len(ids) > self.length + 1
            inputs.append(ids[:-1][: self.length])
            targets.append(labels[1:][: self.length])
        table: Table = {"input_ids": Ragged.from_rows(inputs), "shift_labels": Ragged.from_rows(targets)}
        return lambda epoch: table

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Dialogue], table: Table, validation: dict[str, Any]
    ) -> dict[str, Any]:
        return likelihood_scores(validation["loss"])

    def samples(self, model: PreTrainedModel, records: Sequence[Dialogue]) -> list[str]:
        messages = records[0].messages
        asked = messages[: next(turn for turn in range(1, len(messages)) if messages[turn]["role"] == "assistant")]
        return [f"{shortened(asked[-1]['content'])} → {shortened(reply(model, self.tokenizer, asked, 48))}"]
