"""Pretrains a BERT with whole-word masking, in a plain Accelerate loop. Copy this file and change it.

    accelerate launch examples/bert.py --train_file wiki.txt --output_dir wiki-bert

Afterwards:

    transformers.pipeline("fill-mask", "wiki-bert", trust_remote_code=True)("The [MASK] is blue.")
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader
from transformers import get_linear_schedule_with_warmup

import tercet


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train_file", type=Path, required=True, help="Text, with one paragraph on each line.")
    parser.add_argument("--output_dir", type=Path, required=True, help="A new folder for the model.")
    parser.add_argument("--preset", default="tiny", help="tiny, small, base, large or bert-base.")
    parser.add_argument("--max_length", type=int, default=128, help="Longer lines are cut.")
    parser.add_argument("--per_device_train_batch_size", type=int, default=32)
    parser.add_argument("--num_train_epochs", type=int, default=3)
    parser.add_argument("--learning_rate", type=float, default=1e-3)
    parser.add_argument("--mlm_probability", type=float, default=0.15)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    accelerator = Accelerator()
    set_seed(42)
    if accelerator.is_main_process:
        tercet.train_tokenizer(train_file=args.train_file, output_dir=args.output_dir, tokenizer_type="wordpiece")
    accelerator.wait_for_everyone()
    tokenizer = tercet.TercetWordPieceTokenizer.from_pretrained(args.output_dir)

    lines = [line for line in args.train_file.read_text("utf-8").splitlines() if line.strip()]
    rows = tokenizer(lines, truncation=True, max_length=args.max_length)["input_ids"]
    examples: Any = [{"input_ids": row} for row in rows]
    # The collator pads each batch, and draws new masks in each epoch. It finds the words of Chinese too.
    collator = tercet.MaskingCollator(tokenizer, whole_word_mask=True, mlm_probability=args.mlm_probability)
    loader: DataLoader[Any] = DataLoader(examples, args.per_device_train_batch_size, shuffle=True, collate_fn=collator)

    config = tercet.TercetBertConfig.from_preset(
        args.preset,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        max_position_embeddings=args.max_length,
        norm_placement="pre",  # these two learn faster than the published parts, which are the defaults
        position_encoding="rotary",
    )
    model = tercet.TercetBertForMaskedLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.learning_rate)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    steps = args.num_train_epochs * len(loader)  # after `prepare`, which divides the batches among the processes
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    accelerator.print(f"{steps} steps on {accelerator.num_processes} process(es)")

    model.train()
    for epoch in range(1, args.num_train_epochs + 1):
        losses = []
        for batch in loader:
            loss = model(**batch).loss
            accelerator.backward(loss)
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        accelerator.print(f"epoch {epoch}: loss {accelerator.gather(torch.stack(losses)).mean():.3f}")

    weights = accelerator.get_state_dict(model)
    model = accelerator.unwrap_model(model)
    if accelerator.is_main_process:
        model.save_pretrained(args.output_dir, state_dict=weights)
    accelerator.free_memory()  # a DDP wrapper that outlives its process group can hang the exit
    accelerator.end_training()


if __name__ == "__main__":
    main()
