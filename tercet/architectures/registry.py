"""Lists the architectures of transformers that tercet imports and exports."""

from .architecture import Architecture
from .bart import Bart, Marian
from .bert import Bert, Electra, Ernie, Roberta, XLMRoberta
from .distilbert import DistilBert
from .gpt2 import GPT2
from .llama import Llama, Qwen2, Qwen3
from .modernbert import ModernBert
from .t5 import MT5, T5

# If several can hold a model, exporting takes the one that it was imported from, or else the first.
_CLASSES = (
    *(Bert, ModernBert, Roberta, XLMRoberta, DistilBert, Electra, Ernie),
    *(GPT2, Llama, Qwen2, Qwen3),
    *(Marian, Bart, T5, MT5),
)
ARCHITECTURES: dict[str, Architecture] = {kind.model_type: kind() for kind in _CLASSES}
