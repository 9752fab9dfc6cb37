"""Marian, the architecture of the OPUS-MT translators. It is BART with sinusoidal positions and no embedding norm."""

from transformers import MarianConfig, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import TercetSeq2SeqConfig
from ..configuration.heads import SEQ2SEQ_LM
from .architecture import require_fields
from .bart import Bart


class Marian(Bart):
    model_type = "marian"
    class_prefix = "Marian"
    class_names = {SEQ2SEQ_LM: "MarianMTModel"}
    derived_weights = (*Bart.derived_weights, "embed_positions")

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        require_fields(stock, share_encoder_decoder_embeddings=True, decoder_vocab_size=stock.vocab_size)
        return TercetSeq2SeqConfig(**self.import_fields(stock))

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return MarianConfig(**self.export_fields(ours))
