"""Gives a tokenizer the special tokens that a model family puts around a text."""

import re

from tokenizers import AddedToken, processors
from transformers import PreTrainedTokenizerBase, TokenizersBackend

from ..errors import TercetError
from .tokenizer_classes import TercetWordPieceTokenizer, wordpiece_decoder

# A turn is its role, a colon, a line break and its text. The end token follows, so that a model learns to stop.
# The definitions of tools are a first turn. A reply may begin with its reasoning, and end with calls.
# The `generation` tags write nothing. They mark the replies, for TRL's `assistant_only_loss`.
CHAT_TEMPLATE = (
    "{% if tools %}{{ 'tools:\\n' }}{{ tools | tojson }}{{ eos_token }}{% endif %}"
    "{% for message in messages %}{{ message['role'] + ':\\n' }}{% if message['role'] == 'assistant' %}{% generation %}"
    "{% if message['reasoning_content'] %}{{ '<think>' + message['reasoning_content'] + '</think>' }}{% endif %}"
    "{% if message['content'] %}{{ message['content'] }}{% endif %}"
    "{% if message['tool_calls'] %}{% for call in message['tool_calls'] %}"
    "{{ '<tool_call>' }}{{ call['function'] | tojson }}{{ '</tool_call>' }}{% endfor %}{% endif %}{{ eos_token }}"
    "{% endgeneration %}{% else %}{{ message['content'] + eos_token }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)
# A new tokenizer must be able to write what the template puts around tools, calls and reasoning.
CHAT_MARKS = 'tools:\n[{"type": "function", "function": {}}, {}]<think></think><tool_call></tool_call>'
# Stored models may have the other two, which write the same text for a dialogue without tools and reasoning.
OWN_CHAT_TEMPLATES = (
    CHAT_TEMPLATE,
    "{% for message in messages %}{{ message['role'] + ':\\n' }}{% if message['role'] == 'assistant' %}"
    "{% generation %}{{ message['content'] + eos_token }}{% endgeneration %}"
    "{% else %}{{ message['content'] + eos_token }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}",
    "{% for message in messages %}{{ message['role'] + ':\\n' + message['content'] + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}",
)

# For each role: another role whose token can be reused, and the new token to add if that one is missing too.
_ROLES = {
    "pad_token": (None, "<pad>"),
    "bos_token": ("cls_token", "<s>"),
    "eos_token": ("sep_token", "</s>"),
    "cls_token": ("bos_token", "[CLS]"),
    "sep_token": ("eos_token", "[SEP]"),
    "mask_token": (None, "[MASK]"),
}
# For each family: the roles that it needs, the template for one text, and the template for a pair of texts.
_TEMPLATES = {
    "seq2seq": (("pad_token", "bos_token", "eos_token"), "$A {eos_token}", "$A {eos_token} $B {eos_token}"),
    "bert": (
        ("pad_token", "cls_token", "sep_token", "mask_token"),
        "{cls_token} $A {sep_token}",
        "{cls_token} $A {sep_token} $B:1 {sep_token}:1",
    ),
    "gpt": (("pad_token", "eos_token"), "$A", "$A {eos_token} $B"),
}


def without_reply_marks(template: str) -> str:
    """Return one of tercet's own templates without its `generation` tags. Any other template stays as it is."""
    return re.sub("{% (end)?generation %}", "", template) if template in OWN_CHAT_TEMPLATES else template


def set_special_tokens(tokenizer: TokenizersBackend, family: str) -> None:
    """Prepare any tokenizer for a new model of `family`: add the missing special tokens, and set the template."""
    if not tokenizer.is_fast:
        raise TercetError(
            f"A {type(tokenizer).__name__} works only with its own model. "
            "For a new model, choose a tokenizer that has a tokenizer.json."
        )
    roles, single, pair = _TEMPLATES[family]
    for role in roles:
        fallback_role, new_token = _ROLES[role]
        if getattr(tokenizer, role) is None:
            # In running text `[MASK]` replaces a word together with the space before it.
            token = (fallback_role and getattr(tokenizer, fallback_role)) or AddedToken(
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
    tokenizer.model_input_names = ["input_ids", *segments, "attention_mask"]
    tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names


def for_generator(tokenizer: PreTrainedTokenizerBase, model_type: str) -> PreTrainedTokenizerBase:
    """Return BERT's tokenizer with `[CLS]` as its start token and `[SEP]` as its end token. The ids do not change.

    The result gives no `token_type_ids`, and decodes Chinese without spaces. For GPT-2 it leaves out the closing
    `[SEP]`, after which a model would start a new text instead of continuing the prompt.
    """
    fitted = TercetWordPieceTokenizer(
        tokenizer_object=tokenizer.backend_tokenizer,
        model_max_length=tokenizer.model_max_length,
        model_input_names=["input_ids", "attention_mask"],
        chat_template=tokenizer.chat_template,
        **{"bos_token": tokenizer.cls_token, "eos_token": tokenizer.sep_token} | tokenizer.special_tokens_map,
    )
    fitted.backend_tokenizer.decoder = wordpiece_decoder()
    if model_type == "gpt2":
        start, separator = tokenizer.cls_token, tokenizer.sep_token
        fitted.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{start} $A",
            pair=f"{start} $A {separator} $B",
            special_tokens=[(start, tokenizer.cls_token_id), (separator, tokenizer.sep_token_id)],
        )
    return fitted
