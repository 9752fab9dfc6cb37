"""Replaces the model in an output folder, with its card."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..modeling.backbone.upload_files import CARD
from ..utils.logging import logger
from ..utils.output_folder import replacing
from .model_card import is_edited

# transformers would load these together with the new model, whoever put them there.
_LOADED_WITH_A_MODEL = (
    *("model.safetensors", "model.safetensors.index.json", "generation_config.json", "adapter_config.json"),
    *("modules.json", "config_sentence_transformers.json"),
    *("tokenizer.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
)


@contextmanager
def replacing_model(folder: Path) -> Iterator[Path]:
    """Give an empty folder to write a model into, and then swap that for the model in the claimed `folder`.

    A card that a person has written or edited stays as it is.
    """
    card = folder / CARD
    if card.is_file() and is_edited(card.read_text("utf-8", errors="replace")):
        with replacing(folder, keep=[CARD], in_the_way=_LOADED_WITH_A_MODEL) as new:
            yield new
        logger.warning(f"{card} has been edited, and stays as it is. It may show the results of an earlier model.")
    else:
        with replacing(folder, also_own=[CARD], in_the_way=_LOADED_WITH_A_MODEL) as new:
            yield new
