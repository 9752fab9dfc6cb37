"""Implements greedy search, sampling and beam search. They follow transformers, but drop each finished row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache, GenerationConfig, LogitsProcessorList, PreTrainedModel

from .kv_cache import PreallocatedCache


class ModelSteps:
    """Runs a model on the tokens that are not yet in its cache. The beams of one input share one encoder output."""

    def __init__(self, model: PreTrainedModel, cache: PreallocatedCache, mask: Tensor | None, memory: Tensor | None):
        self.model = model
        self.cache = cache
        self.mask = mask
        self.memory = memory
        self.seq2seq_cache = None if memory is None else EncoderDecoderCache(cache, DynamicCache())

    def logits(self, ids: Tensor) -> Tensor:
        """Return the logits of the next token, (rows, vocabulary), for `ids` (rows, length)."""
        past_length = self.cache.length
        inputs: dict[str, Any] = {"input_ids": ids[:, past_length:], "cache": self.cache, "logits_to_keep": 1}
        if self.memory is not None:
            source = {"input_ids": None, "encoder_outputs": (self.memory,), "attention_mask": self.mask}
            inputs = {"decoder_input_ids": ids[:, past_length:], "cache": self.seq2seq_cache, **source}
        elif self.mask is not None:
            mask = F.pad(self.mask, (0, ids.shape[1] - self.mask.shape[1]), value=1)
            inputs |= {"attention_mask": mask, "position_ids": (mask.cumsum(1)[:, past_length:] - 1).clamp(min=0)}
        logits = self.model(**inputs, return_dict=True).logits
        self.cache.length = ids.shape[1]
        return logits[:, -1].float()

    def keep(self, rows: Tensor, inputs: Tensor | None) -> None:
        """Continue from these rows only. If some inputs have just finished, `inputs` lists the remaining inputs."""
        self.cache.reorder_cache(rows)
        if self.memory is None or self.seq2seq_cache is None:
            self.mask = None if self.mask is None else self.mask[rows]
        elif inputs is not None:
            self.seq2seq_cache.cross_attention_cache.batch_select_indices(inputs)
            self.memory = self.memory[inputs]
            self.mask = None if self.mask is None else self.mask[inputs]


def keep_processor_rows(processors: LogitsProcessorList, rows: Tensor | slice) -> None:
    """Continue from these rows only. The repetition penalty holds the length of each row's left padding."""
    for processor in processors:
        if isinstance(lengths := getattr(processor, "prompt_ignore_length", None), Tensor):
            processor.prompt_ignore_length = lengths[rows]


@dataclass
class Search:
    steps: ModelSteps
    process: LogitsProcessorList
    settings: GenerationConfig
    end_ids: Tensor

    def is_last(self, tokens: Tensor, length: int) -> Tensor:
        """Return whether each token ends its sequence. `length` includes that token."""
        return (tokens[..., None] == self.end_ids).any(-1) | (length >= self.settings.max_length)

    def keep(self, rows: Tensor, inputs: Tensor | None) -> None:
        self.steps.keep(rows, inputs)
        keep_processor_rows(self.process, rows)

    def greedy_or_sample(self, ids: Tensor, on_tokens: Callable[[Tensor, Tensor], None] | None = None) -> list[Tensor]:
        """Extend each row of `ids` with the most likely token, or with a sampled token, until the row ends.

        After each step, `on_tokens` gets the numbers of the unfinished rows, and their new tokens.
        """
        unfinished = torch.arange(len(ids), device=ids.device)
        results: dict[int, Tensor] = {}
        while len(ids):
            scores = self.process(ids, self.steps.logits(ids))
            tokens = scores.softmax(-1).multinomial(1) if self.settings.do_sample else scores.argmax(-1, keepdim=True)
            ids = torch.cat([ids, tokens], dim=1)
            if on_tokens is not None:
                on_tokens(unfinished, tokens[:, 0])
            if (ends := self.is_last(tokens[:, 0], ids.shape[1])).any():
                results.update(zip(unfinished[ends].tolist(), ids[ends], strict=True))
                (rows,) = torch.where(~ends)
                ids, unfinished = ids[rows], unfinished[rows]
                self.keep(rows, rows)
        return [results[row] for row in range(len(results))]

    def beam_search(self, ids: Tensor) -> list[Tensor]:
        """Return the best `num_return_sequences` for each row of `ids`, ranked by log p / lengthᵅ."""
        beams = self.settings.num_beams
        prompt_length = ids.shape[1]
        candidates = beams * max(2, 1 + len(self.end_ids))  # enough to leave `beams` that do not end
        finished: list[list[tuple[float, Tensor]]] = [[] for _ in ids]
        searching = finished  # the same lists, but only for the inputs that are still searched
        scores = torch.zeros(len(ids), 1, device=ids.device)  # each input starts with a single beam
        while searching:
            log_p = self.process(ids, self.steps.logits(ids).log_softmax(-1))
            totals = (log_p + scores.view(-1, 1)).view(len(scores), -1)  # (inputs, beams · vocabulary)
            totals, indices = totals.topk(min(candidates, totals.shape[1]))
            first_rows = torch.arange(0, len(ids), scores.shape[1], device=ids.device)[:, None]
            parents = first_rows + indices // log_p.shape[1]
            tokens = indices % log_p.shape[1]

            ends = self.is_last(tokens, ids.shape[1] + 1)
            generated = ids.shape[1] + 1 - prompt_length
            for row, rank in ends[:, :beams].nonzero().tolist():
                text = torch.cat([ids[parents[row, rank]], tokens[row, rank, None]])
                searching[row].append((float(totals[row, rank]) / generated**self.settings.length_penalty, text))
                searching[row].sort(key=lambda hypothesis: -hypothesis[0])

            scores, ranks = totals.masked_fill(ends, -math.inf).topk(min(beams, totals.shape[1]))
            parents, tokens = parents.gather(1, ranks), tokens.gather(1, ranks)
            inputs = None
            best = scores[:, 0].tolist()
            unfinished = [
                row
                for row, hypotheses in enumerate(searching)
                if self._may_improve(hypotheses, best[row], generated, prompt_length)
            ]
            if len(unfinished) < len(searching):
                searching = [searching[row] for row in unfinished]
                inputs = ids.new_tensor(unfinished)
                scores, parents, tokens = scores[inputs], parents[inputs], tokens[inputs]
            ids = torch.cat([ids[parents.flatten()], tokens.view(-1, 1)], dim=1)
            self.keep(parents.flatten(), inputs)
        return [text for hypotheses in finished for _, text in hypotheses[: self.settings.num_return_sequences]]

    def _may_improve(
        self, hypotheses: list[tuple[float, Tensor]], best: float, generated: int, prompt_length: int
    ) -> bool:
        """Return whether the best unfinished beam can still beat one of the finished hypotheses."""
        settings = self.settings
        if len(hypotheses) < settings.num_beams:
            return best > -math.inf
        if settings.early_stopping == "never" and settings.length_penalty > 0:
            generated = settings.max_length - prompt_length
        worst = hypotheses[settings.num_beams - 1][0]
        return settings.early_stopping is not True and best / generated**settings.length_penalty > worst
