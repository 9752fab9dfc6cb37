"""Show what a BERT expects at each [MASK]: a token and its probability a line, best first."""

from argparse import ArgumentParser

from ..configuration.heads import MASKED_LM
from ..errors import TercetError
from .parser import add_model, at_least


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("text", help="with one [MASK] or several; their answers are divided by a blank line")
    parser.add_argument("--top_k", type=at_least(1), default=5, metavar="N", help="default: 5")


def run(model: str, text: str, top_k: int) -> None:
    from ..architectures.loading import load

    loaded, tokenizer = load(model, MASKED_LM)
    inputs = tokenizer(text, return_tensors="pt", verbose=False).to(loaded.device)
    masked = inputs["input_ids"][0] == tokenizer.mask_token_id
    if not masked.any():
        raise TercetError(f"The text has no {tokenizer.mask_token} to fill.")
    probabilities = loaded.requires_grad_(False)(**inputs).logits[0, masked, : len(tokenizer)].softmax(-1)
    best = probabilities.topk(min(top_k, len(tokenizer)))
    answers = [
        "\n".join(f"{tokenizer.decode([index]).strip()}\t{score:.4f}" for index, score in zip(ids, scores, strict=True))
        for ids, scores in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]
    print("\n\n".join(answers))
