"""Checks a converted model against its source."""

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..errors import TercetError

_TOLERANCE = 1e-3  # as a share of the largest output
SAMPLE_SENTENCES = (
    "The film was far better than I had expected, and the ending moved me.",
    "The room was dirty, and nobody answered when we called the front desk.",
    "Anna Weber left Siemens in March and moved from Munich to Toronto.",
    "My card has not arrived yet. How long does the delivery take?",
    "Share prices fell on Monday after the central bank raised its rates.",
    "It is not a bad phone, but the battery hardly lasts a day.",
    "The patient has had a cough and a mild fever for three days.",
    "Who scored the winning goal in last night's final?",
    "这部电影比我想的好得多，结局很感人。",
    "房间不干净，打电话到前台也没有人接。",
    "王小明三月离开了清华大学，从北京搬到了深圳。",
    "我的银行卡还没有寄到，请问还要等多久？",
    "央行加息以后，股市星期一大幅下跌。",
    "这个手机还可以，就是电池用不了一天。",
    "患者咳嗽三天，伴有低烧。",
    "昨天晚上的决赛是谁进的球？",
)


def has_segments(config: PreTrainedConfig) -> bool:
    """Return whether the model tells segments apart, and so takes `token_type_ids`."""
    return getattr(config, "type_vocab_size", 0) > 1


def sample_batch(model: PreTrainedModel, rows: int = 2, length: int = 12) -> dict[str, Tensor]:
    """Make a batch of random tokens whose last row is padded. With window attention, the rows exceed the window."""
    config = model.config
    generator = torch.Generator().manual_seed(0)
    window = config.sliding_window if config.attention_pattern == "window" else 0
    length = min(length + window, config.max_position_embeddings - 1)
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[-1, length * 2 // 3 :] = 0
    first_id = min(5, config.vocab_size - 1)  # the lowest ids are usually special tokens
    ids = torch.randint(first_id, config.vocab_size, mask.shape, generator=generator)
    batch = {"input_ids": ids.masked_fill(mask == 0, config.pad_token_id or 0), "attention_mask": mask}
    if has_segments(config):
        batch["token_type_ids"] = torch.randint(config.type_vocab_size, mask.shape, generator=generator)
    if config.is_encoder_decoder:
        batch["decoder_input_ids"] = ids
    return {name: values.to(model.device) for name, values in batch.items()}


def check_same(target: str, found: Tensor, expected: Tensor, mask: Tensor | None = None) -> None:
    """Raise a `TercetError` if the outputs of `target` differ from the expected outputs. Padding is ignored."""
    found = found.cpu()
    expected = expected.cpu()
    if mask is not None and expected.shape[:2] == mask.shape:
        is_token = mask.cpu() == 1
        found = found[is_token]
        expected = expected[is_token]
    difference = (found - expected).abs().max() / expected.abs().max().clamp(min=1e-6)
    if not difference <= _TOLERANCE:  # also true for NaN
        raise TercetError(f"In {target}, the model's outputs differ by {difference:.1%}, so it was not converted.")
