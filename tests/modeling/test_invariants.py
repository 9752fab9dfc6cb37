"""What holds for every family, whatever its parts."""

import math

import pytest
import torch
from helpers import CLASSES, VARIANTS, close, padded_batch, small_model
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSeq2SeqLM

import tercet

AUTO = {"seq2seq": AutoModelForSeq2SeqLM, "bert": AutoModelForMaskedLM, "gpt": AutoModelForCausalLM}
every_family = pytest.mark.parametrize("family", CLASSES)
every_variant = pytest.mark.parametrize("parts", VARIANTS.values(), ids=VARIANTS)


def labelled_batch(family):
    batch = padded_batch(family)
    return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


@every_family
@every_variant
def test_a_padded_batch_equals_its_rows_alone(family, parts):
    model, batch = small_model(family, **parts), padded_batch(family)
    together = model(**batch).logits
    for row, length in enumerate(batch["attention_mask"].sum(1)):
        alone = {name: values[row : row + 1, :length] for name, values in batch.items() if name != "attention_mask"}
        close(model(**alone).logits[0], together[row, :length])


@pytest.mark.parametrize(("family", "read"), [("gpt", "input_ids"), ("seq2seq", "decoder_input_ids")])
@every_variant
def test_no_position_of_a_decoder_sees_a_later_one(family, read, parts):
    model, batch = small_model(family, **parts), padded_batch(family)
    before = model(**batch).logits
    batch[read][:, 4] = 1
    after = model(**batch).logits
    assert torch.equal(before[:, :4], after[:, :4])
    assert not torch.allclose(before[:, 4], after[:, 4])


@pytest.mark.parametrize("family", ["bert", "seq2seq"])
def test_an_encoder_sees_later_positions_in_an_unpadded_batch(family):
    model, batch = small_model(family), padded_batch(family, lengths=(6, 6))
    del batch["attention_mask"]
    before = model(**batch).logits
    batch["input_ids"][:, -1] = 1
    assert not torch.allclose(before[:, 0], model(**batch).logits[:, 0], atol=1e-4)


@every_family
@every_variant
def test_a_saved_model_gives_the_same_output(family, parts, tmp_path):
    model, batch = small_model(family, **parts), padded_batch(family)
    model.save_pretrained(tmp_path)
    loaded, report = AUTO[family].from_pretrained(tmp_path, output_loading_info=True)
    assert type(loaded) is type(model)
    assert not any(report.values())
    close(loaded(**batch).logits, model(**batch).logits, 1e-6)
    assert (loaded.lm_head.weight is loaded.get_input_embeddings().weight) == model.config.tie_word_embeddings


@every_family
@every_variant
def test_the_loss_without_logits_equals_the_plain_one_with_its_gradients(family, parts):
    model, batch = small_model(family, **parts, dropout=0, attention_dropout=0).train(), labelled_batch(family)
    plain, fast = model(**batch, smoothing=0.1).loss, model(**batch, smoothing=0.1, loss_only=True).loss
    close(fast, plain)
    close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in (fast, plain)))


@every_family
def test_attentions_and_hidden_states_under_the_default_attention(family):
    model, batch = small_model(family), padded_batch(family)
    out = model(**batch, output_attentions=True, output_hidden_states=True)
    assert model.config._attn_implementation == "sdpa"
    close(out.logits, model(**batch).logits)
    depths = {"encoder_": 2, "decoder_": 3} if family == "seq2seq" else {"": 2}
    for prefix, depth in depths.items():
        assert [tuple(state.shape) for state in out[prefix + "hidden_states"]] == [(3, 9, 32)] * (depth + 1)
        close(torch.stack(out[prefix + "attentions"]).sum(-1), torch.ones(depth, 3, 4, 9))
    weights = torch.stack(out["cross_attentions" if family == "seq2seq" else "attentions"])
    assert not weights[:, 1, :, :5, 5:].any()  # on the padding of the second row


@every_family
def test_thirteen_layers_all_get_gradients(family):
    depths = {"encoder_layers": 13, "decoder_layers": 13} if family == "seq2seq" else {"num_hidden_layers": 13}
    model = small_model(family, **depths)
    model(**labelled_batch(family)).loss.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    assert any(".layers.12." in name for name, _ in model.named_parameters())


@pytest.mark.parametrize(("scaled", "expected"), [(True, 0.02 / math.sqrt(2 * 13)), (False, 0.02)])
@every_family
def test_the_deviation_that_residual_projections_start_with(family, scaled, expected):
    depths = {"encoder_layers": 13, "decoder_layers": 13} if family == "seq2seq" else {"num_hidden_layers": 13}
    kind = CLASSES[family]
    torch.manual_seed(0)
    model = kind(kind.config_class(vocab_size=9, hidden_size=96, scale_residual_init=scaled, **depths))
    matrices = {name: weight for name, weight in model.named_parameters() if name.endswith("_proj.weight")}
    assert len(matrices) >= 6 * 13
    for name, weight in matrices.items():
        residual = name.endswith(("o_proj.weight", "down_proj.weight"))
        assert weight.std().item() == pytest.approx(expected if residual else 0.02, rel=0.05), name


def test_with_a_zero_residual_start_each_block_is_the_identity():
    config = tercet.TercetGPTConfig.from_preset(
        "tiny", vocab_size=50, scale_residual_init=False, zero_residual_init=True
    )
    states = tercet.TercetGPTModel(config).eval()(**padded_batch("gpt"), output_hidden_states=True).hidden_states
    close(states[-2], states[0], 0)


@pytest.mark.parametrize("positions", ["learned", "sinusoidal"])
@every_family
def test_input_longer_than_the_position_table_is_refused(family, positions):
    model = small_model(family, position_encoding=positions)
    model(**padded_batch(family, lengths=(40,)))
    with pytest.raises(tercet.TercetError, match=r"41 tokens.*holds 40"):
        model(**padded_batch(family, lengths=(41,)))


@pytest.mark.parametrize("place", ["dropout", "embedding_dropout", "attention_dropout", "activation_dropout"])
@every_family
def test_each_dropout_acts_in_training_only(family, place):
    rates = {"dropout": 0, "embedding_dropout": 0, "attention_dropout": 0, place: 0.5}
    model, batch = small_model(family, **rates), padded_batch(family)
    assert torch.equal(model(**batch).logits, model(**batch).logits)
    assert not torch.allclose(model.train()(**batch).logits, model(**batch).logits)


@pytest.mark.parametrize("loss_only", [False, True])
@every_family
def test_a_batch_without_targets_gives_no_nan(family, loss_only):
    model, batch = small_model(family), padded_batch(family)
    loss = model(**batch, labels=torch.full((3, 9), -100), loss_only=loss_only).loss
    loss.backward()
    assert loss == 0
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@every_family
def test_the_count_that_trainer_passes_is_honoured(family):
    model, batch = small_model(family), labelled_batch(family)
    count = model(**batch, loss_only=True).terms["labels"].targets
    close(model(**batch, num_items_in_batch=4 * count).loss, model(**batch).loss / 4)


@every_family
def test_gradient_checkpointing_changes_no_gradient(family):
    model, batch = small_model(family).train(), labelled_batch(family)
    gradients = []
    for _ in range(2):
        torch.manual_seed(0)
        gradients.append(torch.autograd.grad(model(**batch).loss, list(model.parameters())))
        model.gradient_checkpointing_enable()
    close(*gradients)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
@every_family
@every_variant
def test_bf16_autocast_stays_close_to_fp32(family, parts, device):
    model = small_model(family, **parts, dropout=0, attention_dropout=0).train().to(device)
    batch = {name: values.to(device) for name, values in labelled_batch(family).items()}
    exact = model(**batch).loss
    with torch.autocast(device, torch.bfloat16):
        rough = model(**batch, loss_only=True).loss
    close(rough, exact, 0.02)
    ours, theirs = (torch.autograd.grad(loss, list(model.parameters())) for loss in (rough, exact))
    assert torch.cosine_similarity(*(torch.cat([part.flatten() for part in both]) for both in (ours, theirs)), 0) > 0.99
