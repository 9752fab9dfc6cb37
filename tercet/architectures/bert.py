"""Maps BERT and its close variants: ERNIE, ELECTRA, RoBERTa and XLM-R."""

from typing import Any, ClassVar

from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..configuration.base_config import TercetConfig
from ..configuration.heads import BASE, PRETRAINING, Head
from ..errors import TercetError
from .architecture import Architecture


class Bert(Architecture):
    """Maps BERT, of Devlin et al. (2019)."""

    model_type = "bert"
    family = "bert"
    same_fields = ("num_hidden_layers", "intermediate_size", "classifier_dropout", "type_vocab_size")
    renamed_fields = {
        "norm_eps": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    }
    required_fields = {"is_decoder": False, "add_cross_attention": False, "position_embedding_type": "absolute"}
    masked_head_is_gelu = False  # whatever `hidden_act` is
    renames: ClassVar[tuple[tuple[str, str], ...]] = (
        (r"\.gamma$", ".weight"),
        (r"\.beta$", ".bias"),
        (r"^(bert\.)?(?=embeddings\.|encoder\.|pooler\.)", "model."),
        (r"embeddings\.word_embeddings", "embed_tokens"),
        (r"embeddings\.position_embeddings", "embed_positions"),
        (r"embeddings\.token_type_embeddings", "embed_segments"),
        (r"embeddings\.LayerNorm", "embed_norm"),
        (r"encoder\.layer\.", "layers."),
        (r"attention\.self\.([qkv])\w+", r"self_attn.\1_proj"),
        (r"attention\.output\.dense", "self_attn.o_proj"),
        (r"attention\.output\.LayerNorm", "self_attn_norm"),
        (r"intermediate\.dense", "mlp.up_proj"),
        (r"output\.dense", "mlp.down_proj"),
        (r"output\.LayerNorm", "mlp_norm"),
        (r"pooler\.dense", "pooler"),
        (r"^cls\.predictions\.transform\.LayerNorm", "head_transform.norm"),
        (r"^cls\.predictions\.transform", "head_transform"),
        (r"^cls\.predictions(\.decoder)?", "lm_head"),
        (r"^cls\.seq_relationship", "nsp_head"),
        (r"^qa_outputs", "classifier"),
    )
    derived_weights = (r"position_ids$",)

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        fields = super().import_fields(stock)
        if self.masked_head_is_gelu and fields["hidden_act"] != "gelu":
            fields["transform_act"] = "gelu"
        return fields | {"stock_model_type": self.model_type, "initializer_range": stock.initializer_range}

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        return super().export_fields(ours) | {"type_vocab_size": ours.type_vocab_size or 2}


class Ernie(Bert):
    """Maps ERNIE, of Sun et al. (2019): BERT with an optional embedding of the pretraining task."""

    model_type = "ernie"
    renames = ((r"^ernie\.", ""), *Bert.renames, (r"embeddings\.task_type_embeddings", "embed_tasks"))

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        tasks = stock.task_type_vocab_size if stock.use_task_id else 0
        return super().import_fields(stock) | {"task_type_vocab_size": tasks}

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        tasks = ours.task_type_vocab_size
        task_fields = {"use_task_id": True, "task_type_vocab_size": tasks} if tasks else {}
        return super().export_fields(ours) | task_fields


class Electra(Bert):
    """Maps ELECTRA, of Clark et al. (2020): BERT without a pooler, whose embeddings may have their own width."""

    model_type = "electra"
    fixed_fields = {"classifier_pooling": "cls", "pre_classifier_act": "gelu"}
    required_fields = Bert.required_fields | {"summary_type": "first", "summary_activation": "gelu"}
    masked_head_is_gelu = True
    renames = (
        (r"^electra\.", ""),
        (r"^sequence_summary\.summary", "pre_classifier.dense"),
        (r"^embeddings_project", "model.embed_projection"),
        (r"^classifier\.dense", "pre_classifier.dense"),
        (r"^classifier\.out_proj", "classifier"),
        (r"^generator_predictions\.dense", "head_transform.dense"),
        (r"^generator_predictions\.LayerNorm", "head_transform.norm"),
        (r"^generator_lm_head", "lm_head"),
        *Bert.renames,
    )

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        own_width = None if stock.embedding_size == stock.hidden_size else stock.embedding_size
        return super().import_fields(stock) | {"embedding_size": own_width}

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        return super().export_fields(ours) | {"embedding_size": ours.embedding_size or ours.hidden_size}

    def head(self, class_names: list[str] | None) -> Head:
        """Take a discriminator as a model without a head. Its class is `ElectraForPreTraining`."""
        head = super().head(class_names)
        return BASE if head is PRETRAINING else head

    def stock_class(self, head: Head) -> type[PreTrainedModel]:
        if head is PRETRAINING:
            raise TercetError("In transformers, electra has no head that predicts the next sentence.")
        return super().stock_class(head)

    def import_weights(self, stock_weights: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
        """Also drop the projection that old files store even if the two widths are equal, and never use."""
        if config.embedding_size is None:
            stock_weights = {name: tensor for name, tensor in stock_weights.items() if "embeddings_project" not in name}
        return super().import_weights(stock_weights, config)


class Roberta(Bert):
    """Maps RoBERTa, of Liu et al. (2019): BERT with other heads, and positions that start after the padding id."""

    model_type = "roberta"
    masked_head_is_gelu = True
    renames = (
        (r"^roberta\.", ""),
        (r"^classifier\.dense", "pooler.dense"),  # the same tanh layer over the first token as BERT's pooler
        (r"^classifier\.out_proj", "classifier"),
        (r"^lm_head\.dense", "head_transform.dense"),
        (r"^lm_head\.layer_norm", "head_transform.norm"),
        (r"^lm_head\.decoder", "lm_head"),
        *Bert.renames,
    )

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        if stock.pad_token_id is None:
            raise TercetError(f"A {self.model_type} model needs pad_token_id, because its positions start after it.")
        offset = stock.pad_token_id + 1
        return super().import_fields(stock) | {
            "position_offset": offset,
            "max_position_embeddings": stock.max_position_embeddings - offset,
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        pad_token_id = ours.pad_token_id or 0
        return super().export_fields(ours) | {
            "pad_token_id": pad_token_id,
            "max_position_embeddings": ours.max_position_embeddings + pad_token_id + 1,
        }

    def import_weights(self, stock_weights: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
        """Also drop the pooler that old classifiers store beside their own dense layer, and never use."""
        if "classifier.dense.weight" in stock_weights:
            stock_weights = {name: tensor for name, tensor in stock_weights.items() if "pooler." not in name}
        return super().import_weights(stock_weights, config)


class XLMRoberta(Roberta):
    """Maps XLM-R, of Conneau et al. (2020): RoBERTa with a multilingual vocabulary."""

    model_type = "xlm-roberta"
