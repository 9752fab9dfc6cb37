"""Converts real checkpoints, and compares their logits and their greedy text with the stock classes'.

The runs named in `PUBLISHED_CONFIGS` download nothing. They give a published model's config random weights.
"""

from functools import partial
from typing import Any

import torch
import transformers as hf
from harness import Figures, Places, main, tercet

from tercet.architectures.auto_classes import model_class
from tercet.architectures.registry import ARCHITECTURES
from tercet.modeling.backbone.weight_init import build_from_weights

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
    "google-t5/t5-small": hf.AutoModelForSeq2SeqLM,
    "google/flan-t5-small": hf.AutoModelForSeq2SeqLM,
}


def _decoder(model_type: str, layers: int, width: int, heads: int, groups: int, inner: int, **fields: Any) -> Figures:
    shape = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner}
    shape |= {"num_attention_heads": heads, "num_key_value_heads": groups, "tie_word_embeddings": True}
    return {"model_type": model_type, **shape, **fields}


_QWEN = {"vocab_size": 151_936, "rope_theta": 1e6, "rms_norm_eps": 1e-6}
_LLAMA3_SCALING = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LLAMA3 = {"vocab_size": 128_256, "rope_theta": 5e5, "rms_norm_eps": 1e-5, "max_position_embeddings": 131_072}
_LLAMA3 |= {"rope_scaling": _LLAMA3_SCALING | {"original_max_position_embeddings": 8192}}
PUBLISHED_CONFIGS = {
    "Qwen2.5-0.5B": _decoder("qwen2", 24, 896, 14, 2, 4864, max_position_embeddings=32_768, **_QWEN),
    "Qwen3-0.6B": _decoder("qwen3", 28, 1024, 16, 8, 3072, head_dim=128, max_position_embeddings=40_960, **_QWEN),
    "Llama-3.2-1B": _decoder("llama", 16, 2048, 32, 8, 8192, head_dim=64, **_LLAMA3),
    "mt5-small": {"model_type": "mt5"},  # transformers' defaults are this model's values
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


@torch.no_grad()
def compare_on_random_weights(name: str, places: Places) -> Figures:
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(**PUBLISHED_CONFIGS[name])
    auto = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    stock = auto.from_config(config, dtype=torch.float32).eval()
    for weight in stock.parameters():
        if weight.ndim == 1:  # norms start at 1 and biases at 0, where a misplaced one would go unnoticed
            weight.add_(0.1 * torch.randn_like(weight))
    # The two models share their tensors, which halves the memory.
    architecture = ARCHITECTURES[config.model_type]
    our_config = architecture.read_config(config)
    our_class = model_class(our_config.family, architecture.head([type(stock).__name__]))
    ours = build_from_weights(our_class, our_config, architecture.import_weights(stock.state_dict(), our_config))

    ids = torch.randint(5, config.vocab_size, (1, 140))  # past the distance of T5's last bucket
    # A GPT reads positions that are far apart, since Llama 3 scales only the slow rotations.
    more = {"decoder_input_ids": ids} if config.is_encoder_decoder else {"position_ids": 20 * torch.arange(140)[None]}
    found, expected = (model(ids, attention_mask=torch.ones_like(ids), **more).logits for model in (ours, stock))
    error = float((found - expected).abs().max() / expected.abs().max())
    return {"parameters": stock.num_parameters(), "relative_error": error, "met": error <= 1e-4}


if __name__ == "__main__":
    runs = {name.rpartition("/")[2]: partial(compare, name) for name in CHECKPOINTS}
    main(__doc__, runs | {name: partial(compare_on_random_weights, name) for name in PUBLISHED_CONFIGS})
