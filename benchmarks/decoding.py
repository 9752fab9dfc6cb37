"""`generate()` and CTranslate2 against the stock classes, which hold the same weights."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from harness import Figures, spread
from trials import bleu, now, translate

from tercet.architectures.stored_model import StoredModel
from tercet.translation.ctranslate2_engine import open_ctranslate2

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SEARCHES = [(batch, beams) for batch in (1, 32) for beams in (1, 4)]


def race(ours: Callable[[], Any], stock: Callable[[], Any], repeats: int) -> tuple[Figures, Any, Any]:
    """The stock time over ours, and what each gave. A first round of both is not counted."""
    ratios = []
    for _ in range(1 + repeats):
        start, found, middle, expected, end = now(), ours(), now(), stock(), now()
        ratios.append((end - middle) / (middle - start))
    return spread(ratios[1:]), found, expected


def _both(folder: Path, kind: Any) -> tuple[hf.PreTrainedModel, hf.PreTrainedModel]:
    source = StoredModel.open(str(folder))
    return source.build(source.model_class()).to(DEVICE), kind.from_pretrained(folder).to(DEVICE)


def marian(folder: Path, sources: list[str], repeats: int) -> Figures:
    tokenizer, models, figures = hf.AutoTokenizer.from_pretrained(folder), _both(folder, hf.MarianMTModel), {}
    for batch, beams in SEARCHES:
        runs = (partial(translate, model, tokenizer, sources[: max(20, 6 * batch)], batch) for model in models)
        ratio, found, expected = race(*(partial(run, num_beams=beams) for run in runs), repeats)
        figures[f"batch {batch}, {beams} beams"] = ratio | {"same": found == expected}
    return figures


def gpt2(folder: Path, repeats: int, **shape: int) -> Figures:
    """Random weights, 16 tokens of prompt and 48 new ones: no row ends early."""
    torch.manual_seed(0)
    config = hf.GPT2Config(**shape, bos_token_id=0, eos_token_id=None, pad_token_id=0, initializer_range=0.1)
    hf.GPT2LMHeadModel(config).save_pretrained(folder)
    models, figures = _both(folder, hf.GPT2LMHeadModel), {}
    for batch, beams in SEARCHES:
        ids = torch.randint(1, config.vocab_size, (batch, 16), device=DEVICE)
        options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": 48, "num_beams": beams}
        ratio, found, expected = race(*(partial(model.generate, ids, **options) for model in models), repeats)
        figures[f"batch {batch}, {beams} beams"] = ratio | {"same": found.equal(expected)}
    return figures


def ctranslate2(folder: Path, sources: list[str], targets: list[str], repeats: int) -> Figures:
    tokenizer, (ours, stock) = hf.AutoTokenizer.from_pretrained(folder), _both(folder, hf.MarianMTModel)
    own = bleu(translate(ours, tokenizer, sources, 32, num_beams=4), targets)
    engine = partial(open_ctranslate2(ours, tokenizer, "int8").generate, batch_size=32, num_beams=4, max_new_tokens=99)
    ratio, found, _ = race(
        lambda: engine(sources), lambda: translate(stock, tokenizer, sources, 32, num_beams=4), repeats
    )
    return ratio | {"bleu": bleu([result.text for result in found], targets), "own_bleu": own}
