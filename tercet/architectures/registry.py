"""The Hugging Face architectures that tercet imports and exports."""

from .architecture import Architecture
from .bart import Bart
from .bert import Bert
from .gpt2 import GPT2
from .llama import Llama
from .marian import Marian
from .modernbert import ModernBert
from .qwen3 import Qwen3

# By `model_type`. If several architectures can hold a model, exporting takes the first.
ARCHITECTURES: dict[str, Architecture] = {
    architecture.model_type: architecture
    for architecture in (
        Bert(),
        ModernBert(),
        GPT2(),
        Llama(),
        Qwen3(),
        Marian(),
        Bart(),
    )
}
