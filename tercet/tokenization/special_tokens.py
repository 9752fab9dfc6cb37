"""The special tokens that each family puts around a text."""

from tokenizers import AddedToken, processors
from transformers import TokenizersBackend

from ..errors import TercetError

# A turn is its role, a colon, a line break and its text. The end token closes it, so a model learns to stop.
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] + ':\\n' + message['content'] + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)

# role: the role whose token can stand in for it, and the token to add where there is none
_ROLES = {
    "pad_token": (None, "<pad>"),
    "bos_token": ("cls_token", "<s>"),
    "eos_token": ("sep_token", "</s>"),
    "cls_token": ("bos_token", "[CLS]"),
    "sep_token": ("eos_token", "[SEP]"),
    "mask_token": (None, "[MASK]"),
}
_FRAMES = {
    "seq2seq": (("pad_token", "bos_token", "eos_token"), "$A {eos_token}", "$A {eos_token} $B {eos_token}"),
    "bert": (
        ("pad_token", "cls_token", "sep_token", "mask_token"),
        "{cls_token} $A {sep_token}",
        "{cls_token} $A {sep_token} $B:1 {sep_token}:1",
    ),
    "gpt": (("pad_token", "eos_token"), "$A", "$A {eos_token} $B"),
}


def set_special_tokens(tokenizer: TokenizersBackend, family: str) -> None:
    """Let any tokenizer serve a new model of `family`: give it the special tokens it lacks, and their template."""
    if not tokenizer.is_fast:
        raise TercetError(f"A {type(tokenizer).__name__} serves only its own model. A new one needs a tokenizer.json.")
    roles, single, pair = _FRAMES[family]
    for role in roles:
        stand_in, new_token = _ROLES[role]
        if getattr(tokenizer, role) is None:
            # In running text `[MASK]` replaces a word together with the space before it.
            token = (stand_in and getattr(tokenizer, stand_in)) or AddedToken(
                new_token, lstrip=role == "mask_token", normalized=False, special=True
            )
            tokenizer.add_special_tokens({role: token})
    tokens = {role: str(getattr(tokenizer, role)) for role in roles}
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=single.format(**tokens),
        pair=pair.format(**tokens),
        special_tokens=[(token, tokenizer.convert_tokens_to_ids(token)) for token in sorted(set(tokens.values()))],
    )
    segments = ["token_type_ids"] if family == "bert" else []
    tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = [
        "input_ids",
        *segments,
        "attention_mask",
    ]
