"""The Hugging Face architectures that tercet imports and exports."""

from .architecture import Architecture
from .bart import Bart
from .bert import Bert
from .distilbert import DistilBert
from .electra import Electra
from .ernie import Ernie
from .gpt2 import GPT2
from .llama import Llama
from .marian import Marian
from .modernbert import ModernBert
from .mt5 import MT5
from .qwen2 import Qwen2
from .qwen3 import Qwen3
from .roberta import Roberta
from .t5 import T5
from .xlm_roberta import XLMRoberta

# By `model_type`. If several can hold a model, exporting takes the one that it was imported from, or else the first.
ARCHITECTURES: dict[str, Architecture] = {
    architecture.model_type: architecture
    for architecture in (
        Bert(),
        ModernBert(),
        Roberta(),
        XLMRoberta(),
        DistilBert(),
        Electra(),
        Ernie(),
        GPT2(),
        Llama(),
        Qwen2(),
        Qwen3(),
        Marian(),
        Bart(),
        T5(),
        MT5(),
    )
}
