"""Defines the Transformer of Vaswani et al. (2017): an encoder, and a decoder that attends to its output."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from transformers import Cache
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput, Seq2SeqModelOutput
from transformers.utils import can_return_tuple

from ...configuration.seq2seq_config import TercetSeq2SeqConfig
from ..backbone.pretrained import TercetPreTrainedModel
from ..backbone.stack import Stack, StackOutput, TokenStack
from ..generation.generation_mixin import TercetGenerationMixin
from ..generation.kv_cache import cache_for, cache_output, given_cache
from ..losses.loss_terms import IGNORE_INDEX, LossOutput, cross_entropy, pop_sample, projected_cross_entropy


class Encoder(TokenStack):
    config: TercetSeq2SeqConfig

    def __init__(self, config: TercetSeq2SeqConfig) -> None:
        super().__init__(config, config.encoder_layers)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        **kwargs: Any,
    ) -> BaseModelOutput:
        kwargs |= {"output_attentions": output_attentions, "output_hidden_states": output_hidden_states, "cache": None}
        out = self.transform(self.embed(input_ids, inputs_embeds), attention_mask, **kwargs)
        return BaseModelOutput(out.last_hidden_state, out.hidden_states, out.attentions)


class Decoder(Stack):
    """Reads vectors and not ids, because the target is embedded with the encoder's embedding table."""

    config: TercetSeq2SeqConfig

    def __init__(self, config: TercetSeq2SeqConfig) -> None:
        super().__init__(config, config.decoder_layers, causal=True, cross_attention=True)
        self.post_init()

    def forward(self, vectors: Tensor, **kwargs: Any) -> StackOutput:
        return self.transform(vectors, **kwargs)


class TercetSeq2SeqModel(TercetPreTrainedModel):
    """Runs an encoder and a decoder, without an output layer.

    Args:
        config: A `TercetSeq2SeqConfig`.

    Example:
        >>> model = tercet.TercetSeq2SeqModel(tercet.TercetSeq2SeqConfig.from_preset("tiny"))
        >>> output = model(torch.tensor([[5, 6, 7]]), decoder_input_ids=torch.tensor([[2, 8]]))
    """

    config: TercetSeq2SeqConfig

    def __init__(self, config: TercetSeq2SeqConfig) -> None:
        super().__init__(config)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.embed_tokens

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.encoder.embed_tokens = value

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: BaseModelOutput | tuple[Tensor, ...] | None = None,
        past_key_values: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        decoder_inputs_embeds: Tensor | None = None,
        use_cache: bool | None = None,
        cache: Cache | None = None,
        **kwargs: Any,
    ) -> Seq2SeqModelOutput:
        """Return a vector for each target token (batch, target length, width), and the encoder's output."""
        if encoder_outputs is None:
            encoder_outputs = self.encoder(input_ids, attention_mask, inputs_embeds, return_dict=True, **kwargs)
        source = BaseModelOutput(*encoder_outputs) if isinstance(encoder_outputs, tuple) else encoder_outputs
        cache = cache_for(self, given_cache(cache, past_key_values), use_cache)
        target = self.decoder(
            self.encoder.embed(decoder_input_ids, decoder_inputs_embeds),
            attention_mask=decoder_attention_mask,
            cache=cache,
            memory=source.last_hidden_state,
            memory_mask=attention_mask,
            **kwargs | {"global_attention_mask": None},
        )
        return Seq2SeqModelOutput(
            last_hidden_state=target.last_hidden_state,
            decoder_hidden_states=target.hidden_states,
            decoder_attentions=target.attentions,
            cross_attentions=target.cross_attentions,
            encoder_last_hidden_state=source.last_hidden_state,
            encoder_hidden_states=source.hidden_states,
            encoder_attentions=source.attentions,
            **cache_output(cache),
        )


class TercetSeq2SeqForConditionalGeneration(TercetPreTrainedModel, TercetGenerationMixin):
    """Generates a target text from a source text, as in translation or summarization.

    Args:
        config: A `TercetSeq2SeqConfig`.

    Example:
        >>> model = tercet.TercetSeq2SeqForConditionalGeneration(tercet.TercetSeq2SeqConfig.from_preset("tiny"))
        >>> ids = model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=4)  # the start token and up to 4 more
    """

    config: TercetSeq2SeqConfig
    _tied_weights_keys = {"lm_head.weight": "model.encoder.embed_tokens.weight"}

    def __init__(self, config: TercetSeq2SeqConfig) -> None:
        super().__init__(config)
        self.model = TercetSeq2SeqModel(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=config.lm_head_bias)
        self.post_init()

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        """Shift the labels right, so that the decoder reads the start token and then each previous label."""
        shifted = F.pad(labels[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == IGNORE_INDEX, self.config.pad_token_id or 0)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: BaseModelOutput | tuple[Tensor, ...] | None = None,
        past_key_values: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        decoder_inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        cache: Cache | None = None,
        loss_only: bool = False,
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> Seq2SeqLMOutput | LossOutput:
        """Return the logits, and the loss if there are `labels`. With `loss_only`, return only the loss, faster."""
        positions = kwargs.pop("label_positions", None)
        sample = pop_sample(kwargs)
        if labels is not None:
            use_cache = False
            if decoder_input_ids is None and decoder_inputs_embeds is None:
                decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        out = self.model(
            input_ids, attention_mask, decoder_input_ids, decoder_attention_mask, encoder_outputs, past_key_values,
            inputs_embeds, decoder_inputs_embeds, use_cache, cache, return_dict=True, **kwargs,
        )  # fmt: skip
        hidden = out.last_hidden_state
        if self.config.scale_decoder_outputs:
            hidden = hidden * self.config.hidden_size**-0.5
        logits = None if loss_only and labels is not None else self.lm_head(hidden)
        loss = None
        if labels is not None:
            if logits is None:
                term = projected_cross_entropy(hidden, self.lm_head, labels, smoothing, positions, sample)
            else:
                term = cross_entropy(logits, labels, smoothing)
            loss = term.mean(kwargs.get("num_items_in_batch"))
            if loss_only:
                return LossOutput(loss=loss, terms={"labels": term})
        extras = {name: value for name, value in out.items() if name != "last_hidden_state"}
        return Seq2SeqLMOutput(loss=loss, logits=logits, **extras)
