"""Greedy search, sampling and beam search. They give the stock results, but drop each row once it is finished."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from transformers import GenerationConfig


class Steps(Protocol):
    def logits(self, ids: Tensor) -> Tensor:
        """(rows, length) → the logits of the next token, (rows, vocabulary)."""

    def keep(self, rows: Tensor, inputs: Tensor | None) -> None:
        """Go on from these rows. Where some inputs are finished, `inputs` are the others."""


@dataclass
class Search:
    steps: Steps
    process: Callable[[Tensor, Tensor], Tensor]  # the logits processors
    settings: GenerationConfig
    end_ids: Tensor

    def ends(self, tokens: Tensor, length: int) -> Tensor:
        """Whether each of `tokens` ends its text, which it brings to `length`."""
        return (tokens[..., None] == self.end_ids).any(-1) | (length >= self.settings.max_length)

    def one_path(self, ids: Tensor) -> list[Tensor]:
        """Always the likeliest token, or always a sample."""
        unfinished = torch.arange(len(ids), device=ids.device)
        results: dict[int, Tensor] = {}
        while len(ids):
            scores = self.process(ids, self.steps.logits(ids))
            tokens = scores.softmax(-1).multinomial(1) if self.settings.do_sample else scores.argmax(-1, keepdim=True)
            ids = torch.cat([ids, tokens], dim=1)
            if (ends := self.ends(tokens[:, 0], ids.shape[1])).any():
                results.update(zip(unfinished[ends].tolist(), ids[ends], strict=True))
                (rows,) = torch.where(~ends)
                ids, unfinished = ids[rows], unfinished[rows]
                self.steps.keep(rows, rows)
        return [results[row] for row in range(len(results))]

    def beams(self, ids: Tensor) -> list[Tensor]:
        """For each row of `ids`, its best `num_return_sequences` by log p / lengthᵅ. It starts as a single beam."""
        beams, prompt = self.settings.num_beams, ids.shape[1]
        candidates = beams * max(2, 1 + len(self.end_ids))  # so many that `beams` of them do not end
        finished: list[list[tuple[float, Tensor]]] = [[] for _ in ids]
        searching, scores = finished, torch.zeros(len(ids), 1, device=ids.device)
        while searching:
            log_p = self.process(ids, self.steps.logits(ids).log_softmax(-1))
            totals = (log_p + scores.view(-1, 1)).view(len(scores), -1)  # (inputs, beams · vocabulary)
            totals, places = totals.topk(min(candidates, totals.shape[1]))
            first_rows = torch.arange(0, len(ids), scores.shape[1], device=ids.device)[:, None]
            parents, tokens = first_rows + places // log_p.shape[1], places % log_p.shape[1]

            ends, written = self.ends(tokens, ids.shape[1] + 1), ids.shape[1] + 1 - prompt
            for row, rank in ends[:, :beams].nonzero().tolist():
                text = torch.cat([ids[parents[row, rank]], tokens[row, rank, None]])
                searching[row].append((float(totals[row, rank]) / written**self.settings.length_penalty, text))
                searching[row].sort(key=lambda found: -found[0])

            scores, ranks = totals.masked_fill(ends, -math.inf).topk(min(beams, totals.shape[1]))
            parents, tokens, inputs = parents.gather(1, ranks), tokens.gather(1, ranks), None
            best = scores[:, 0].tolist()
            going = [row for row, found in enumerate(searching) if self._may_improve(found, best[row], written, prompt)]
            if len(going) < len(searching):
                searching, inputs = [searching[row] for row in going], ids.new_tensor(going)
                scores, parents, tokens = scores[inputs], parents[inputs], tokens[inputs]
            ids = torch.cat([ids[parents.flatten()], tokens.view(-1, 1)], dim=1)
            self.steps.keep(parents.flatten(), inputs)
        return [text for found in finished for _, text in found[: self.settings.num_return_sequences]]

    def _may_improve(self, found: list[tuple[float, Tensor]], best: float, written: int, prompt: int) -> bool:
        """Whether the best unfinished beam may still displace one of those that were found."""
        settings = self.settings
        if len(found) < settings.num_beams:
            return best > -math.inf
        if settings.early_stopping == "never" and settings.length_penalty > 0:
            written = settings.max_length - prompt
        worst = found[settings.num_beams - 1][0]
        return settings.early_stopping is not True and best / written**settings.length_penalty > worst
