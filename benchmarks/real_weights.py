"""Converts real checkpoints, and compares their logits and their greedy text with the stock classes'."""

from functools import partial

import torch
import transformers as hf
from harness import Figures, Places, main, tercet

import tercet as _registers_the_classes  # noqa: F401

TEXTS = [
    "The tower is 324 metres tall, and Gustave Eiffel's company built it in Paris. " * 12,  # past ModernBERT's window
    "北京是中国的首都。",
    "My name is Clara and I live in",
]
CHECKPOINTS = {
    "google-bert/bert-base-chinese": hf.AutoModelForMaskedLM,
    "google-bert/bert-base-uncased": hf.AutoModelForMaskedLM,
    "dslim/bert-base-NER": hf.AutoModelForTokenClassification,
    "FacebookAI/roberta-base": hf.AutoModelForMaskedLM,
    "FacebookAI/xlm-roberta-base": hf.AutoModelForMaskedLM,
    "distilbert/distilbert-base-uncased": hf.AutoModelForMaskedLM,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": hf.AutoModelForSequenceClassification,
    "distilbert/distilbert-base-cased-distilled-squad": hf.AutoModelForQuestionAnswering,
    "sentence-transformers/all-MiniLM-L6-v2": hf.AutoModel,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": hf.AutoModel,
    "answerdotai/ModernBERT-base": hf.AutoModelForMaskedLM,
    "openai-community/gpt2": hf.AutoModelForCausalLM,
    "HuggingFaceTB/SmolLM2-135M-Instruct": hf.AutoModelForCausalLM,
    "facebook/bart-large-cnn": hf.AutoModelForSeq2SeqLM,
}


@torch.no_grad()
def compare(name: str, places: Places) -> Figures:
    tercet("convert", name, places.model, "--to", "tercet", "--overwrite_output_dir")
    ours, stock = (CHECKPOINTS[name].from_pretrained(place, dtype=torch.float32) for place in (places.model, name))
    tokenizer = hf.AutoTokenizer.from_pretrained(places.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(TEXTS, padding=True, padding_side="right", return_tensors="pt")
    targets = {"decoder_input_ids": batch["input_ids"]} if stock.config.is_encoder_decoder else {}
    found, expected = (model(**batch, **targets)[0] for model in (ours, stock))
    if expected.shape[:2] == batch["attention_mask"].shape:  # one output for each token
        found, expected = (output[batch["attention_mask"] == 1] for output in (found, expected))
    error = float((found - expected).abs().max() / expected.abs().max())
    if not stock.can_generate():
        return {"class": type(ours).__name__, "relative_error": error, "met": error <= 1e-4}

    prompts = tokenizer(TEXTS, padding=True, padding_side="right" if targets else "left", return_tensors="pt")
    greedy = {"do_sample": False, "num_beams": 1, "max_new_tokens": 20, "min_length": 0}
    same = torch.equal(*(model.generate(**prompts, **greedy) for model in (ours, stock)))
    return {"class": type(ours).__name__, "relative_error": error, "same_text": same, "met": same and error <= 1e-4}


if __name__ == "__main__":
    main(__doc__, {name.rpartition("/")[2]: partial(compare, name) for name in CHECKPOINTS})
