"""Lists the names that the files of a model have, in a folder and in a repository. A name may be a pattern."""

from collections.abc import Iterable
from fnmatch import fnmatch

CARD = "README.md"
CURVE = "training_curve.svg"
TRUST_FILE = "trust.safetensors"
WEIGHT_FILES = ("model.safetensors", "model-*.safetensors")
TOKENIZER_SETTINGS = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    "chat_template.jinja",
)
TOKENIZER_FILES = (
    *TOKENIZER_SETTINGS,
    *("vocab.txt", "vocab.json", "merges.txt", "tokenizer.model", "source.spm", "target.spm"),
)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
