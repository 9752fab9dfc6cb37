"""Trains a translator in a plain Accelerate loop. Copy this file and change it.

    accelerate launch examples/seq2seq.py --train_file pairs.tsv --output_dir en-zh

Afterwards:

    transformers.pipeline("translation", "en-zh", trust_remote_code=True)("Where are my keys?")
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader
from transformers import DataCollatorForSeq2Seq, get_linear_schedule_with_warmup

import tercet


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train_file", type=Path, required=True, help="Lines of a source, a TAB and a target.")
    parser.add_argument("--output_dir", type=Path, required=True, help="A new folder for the model.")
    parser.add_argument("--preset", default="tiny", help="tiny, small, base, large or transformer-base.")
    parser.add_argument("--max_length", type=int, default=128, help="Longer pairs are left out.")
    parser.add_argument("--per_device_train_batch_size", type=int, default=32)
    parser.add_argument("--num_train_epochs", type=int, default=3)
    parser.add_argument("--learning_rate", type=float, default=1e-3)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    accelerator = Accelerator()
    set_seed(42)
    if accelerator.is_main_process:
        tercet.train_tokenizer(train_file=args.train_file, output_dir=args.output_dir, tokenizer_type="bpe")
    accelerator.wait_for_everyone()
    tokenizer = tercet.TercetTokenizer.from_pretrained(args.output_dir)  # one vocabulary for both languages

    examples: Any = []
    for line in filter(None, args.train_file.read_text("utf-8").split("\n")):
        source, target = map(tokenizer.encode, line.split("\t"))
        if max(len(source), len(target)) < args.max_length:
            examples.append({"input_ids": source, "labels": [*target, tokenizer.eos_token_id]})
    collator = DataCollatorForSeq2Seq(tokenizer)  # the model shifts the labels into the decoder's input
    loader: DataLoader[Any] = DataLoader(examples, args.per_device_train_batch_size, shuffle=True, collate_fn=collator)

    config = tercet.TercetSeq2SeqConfig.from_preset(
        args.preset,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        decoder_start_token_id=tokenizer.bos_token_id,
        max_position_embeddings=args.max_length,
        norm_placement="pre",  # needs less warm-up than the published post-norm, which is the default
    )
    model = tercet.TercetSeq2SeqForConditionalGeneration(config)
    model.generation_config.update(max_length=args.max_length, num_beams=4)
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
