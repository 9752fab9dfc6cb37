import pytest
import torch
from helpers import WORDS, close, write_lines
from torch.optim._muon import _zeropower_via_newtonschulz

import tercet
from tercet.options.groups import OptimizationOptions
from tercet.training.optim.optimizers import Muon, orthogonalize
from tercet.training.optim.schedule import Schedule
from tercet.training.setup.choose_model import choose_preset, shrink_below_tiny
from tercet.training.setup.hyperparameters import ModelFacts, choose_hyperparameters
from tercet.training.setup.workload import Workload

WORK = Workload(tokens=10**6, examples=10**4, flops_budget=None)


def resolved(config, recipe="fast", work=WORK, may_freeze=False, **given):
    return choose_hyperparameters(OptimizationOptions(**given), ModelFacts(config, recipe, 40, may_freeze), work, 1000)


def rates(hyper):
    schedule = Schedule(hyper)
    return [schedule.learning_rate(step, schedule.progress(step, 0, 0)) for step in range(hyper.limits.max_steps)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(16, 16), (48, 16), (16, 48)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_the_values(shape, dtype):
    torch.manual_seed(0)
    u, _, vt = torch.linalg.svd(torch.randn(3, *shape), full_matrices=False)
    values = torch.logspace(-1.5, 0, 16) * torch.tensor([1e-6, 1, 1e3])[:, None]
    found = u.mT @ orthogonalize((u @ values.diag_embed() @ vt).to(dtype)).float() @ vt.mT
    close(found.diagonal(dim1=1, dim2=2), torch.ones(3, 16), 0.16)
    close(found, found.diagonal(dim1=1, dim2=2).diag_embed(), 1e-4 if dtype == torch.float32 else 0.2)
    assert not orthogonalize(torch.zeros(1, *shape, dtype=dtype)).any()


def test_batched_muon_follows_torchs(monkeypatch):
    """Given torch's polynomial. Ours reaches the same band in fewer steps, but another point within it."""
    monkeypatch.setattr("tercet.training.optim.optimizers.orthogonalize", lambda matrices: torch.stack(
        [_zeropower_via_newtonschulz(matrix, (3.4445, -4.775, 2.0315), 5, 1e-7) for matrix in matrices]
    ))  # fmt: skip
    torch.manual_seed(0)
    ours = [torch.randn(shape) for shape in [(16, 16), (16, 16), (48, 16), (16, 48)]]
    start, theirs = ([weight.clone() for weight in ours] for _ in range(2))
    settings = {"lr": 0.01, "weight_decay": 0.1, "momentum": 0.9}
    optimizers = Muon(ours, **settings), torch.optim.Muon(theirs, adjust_lr_fn="match_rms_adamw", **settings)
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for one, other, before in zip(ours, theirs, start, strict=True):
        assert (one - other).norm() < 0.001 * (other - before).norm()


def test_the_paper_recipe_is_vaswanis():
    options = resolved(tercet.TercetSeq2SeqConfig(), recipe="paper", max_steps=20_000)
    expected = [512**-0.5 * min(step**-0.5, step * 4000**-1.5) for step in range(1, 20_001)]
    close(torch.tensor(rates(options)) * 1e4, torch.tensor(expected) * 1e4)
    assert (options.optimizer, options.weight_decay, options.label_smoothing_factor) == ("adamw", 0, 0.1)
    assert (options.adam_beta1, options.adam_beta2, options.adam_epsilon) == (0.9, 0.98, 1e-9)


@pytest.mark.parametrize("steps", [30, 3000])
def test_the_schedule_is_fitted_to_the_limit(steps):
    options = resolved(tercet.TercetGPTConfig(), max_steps=steps)
    found = rates(options)
    peak = found.index(options.learning_rate)
    assert 0 < peak <= steps / 10
    assert found[peak:] == sorted(found[peak:], reverse=True)
    assert 0 < found[-1] < 2 * options.learning_rate / steps


def test_a_users_warm_up_is_not_shortened():
    options = resolved(tercet.TercetGPTConfig(), max_steps=30, warmup_steps=20)
    assert rates(options).index(options.learning_rate) == 19


def test_the_nearest_limit_decides():
    schedule = Schedule(resolved(tercet.TercetGPTConfig(), max_steps=100, num_train_epochs=2, max_minutes=1))
    assert [schedule.progress(*done) for done in [(50, 0.5, 6), (10, 1.5, 6), (10, 0.5, 90)]] == [0.5, 0.75, 1]


def test_the_default_size_follows_the_corpus_and_the_time():
    def size(tokens, operations=None):
        return choose_preset("gpt", Workload(tokens, 1000, operations))

    assert [size(10**5), size(10**7), size(10**9), size(10**9, operations=1e13)] == ["tiny", "small", "base", "tiny"]


def test_a_short_time_limit_shrinks_the_batch_of_fine_tuning():
    def batch(operations):
        return resolved(tercet.TercetBertConfig(), "fine-tuning", Workload(10**6, 10**4, operations)).batch_tokens

    assert batch(None) == batch(1e18) == 1600 > batch(1e14) > batch(1e12) == 400


def test_few_steps_raise_a_taggers_rate_far_more_than_a_classifiers():
    def rate(labels_whole_texts):
        model = ModelFacts(tercet.TercetBertConfig(num_hidden_layers=3), "fine-tuning", 5, True, labels_whole_texts)
        return choose_hyperparameters(OptimizationOptions(), model, Workload(10**6, 10**4, 5e13), 1000).learning_rate

    assert (rate(False), rate(True)) == (2.7e-4, 6e-5)


@pytest.mark.parametrize(
    ("width", "facts", "given", "chosen"),
    [
        (128, {}, {}, ("muon", 0.004)),
        (256, {}, {}, ("muon", 0.0028)),
        (128, {}, {"batch_tokens": 100}, ("muon", 0.0026)),  # 3,200 steps
        (128, {}, {"optimizer": "muon", "learning_rate": 0.01}, ("muon", 0.01)),
        (128, {}, {"learning_rate": 5e-5}, ("adamw", 5e-5)),
        (128, {}, {"optimizer": "adamw"}, ("adamw", 3e-4)),
        (128, {"uses_lora": True}, {}, ("adamw", 3e-3)),
        (128, {"suits_muon": False}, {}, ("adamw", 3e-4)),
        (768, {}, {}, ("adamw", 5e-5)),
    ],
)
def test_a_small_encoder_that_muon_pretrained_is_fine_tuned_with_muon(width, facts, given, chosen):
    config = tercet.TercetBertConfig(hidden_size=width, num_attention_heads=4)
    model = ModelFacts(config, "fine-tuning", 3, True, **{"suits_muon": True} | facts)
    hyper = choose_hyperparameters(OptimizationOptions(num_train_epochs=2, **given), model, Workload(160_000, 4000), 1)
    assert (hyper.optimizer, hyper.learning_rate) == (chosen[0], pytest.approx(chosen[1]))


def test_only_a_masked_model_that_learns_labels_under_fast_keeps_muon(bert, files, tmp_path):
    tagged = write_lines(
        tmp_path / "tags.conll", [f"the O\n{word} B-THING\nis O\n{n} O\n" for n in range(9) for word in WORDS]
    )

    def rates(name, task="tag", start=bert.folder, data=tagged, **options):
        found = {}

        class Note(tercet.Callback):
            def on_step_end(self, trainer, step):
                groups = [group for optimizer in trainer.optimizers for group in optimizer.param_groups]
                embeddings = trainer.strategy.model.get_input_embeddings().weight
                (own,) = (group for group in groups if any(weight is embeddings for weight in group["params"]))
                found.update(optimizer=type(trainer.optimizers[-1]).__name__, share=own["lr"] / step.learning_rate)

        options |= {"train_file": data, "model_name_or_path": start, "max_steps": 1, "max_eval_samples": 4}
        tercet.train(task, output_dir=tmp_path / name, callbacks=[Note()], **options)
        return found["optimizer"], round(found["share"], 2)

    assert rates("tagger") == ("Muon", 0.35)
    assert rates("paper", recipe="paper") == ("AdamW", 1)
    assert rates("further", start=tmp_path / "tagger") == ("AdamW", 1)
    pairs = write_lines(tmp_path / "pairs.tsv", [f"{one} {other}.\t{other} {one}." for one in WORDS for other in WORDS])
    assert rates("vectors", "embed", data=pairs) == ("AdamW", 1)
    assert rates("adapted", "bert", data=files.text) == ("AdamW", 1)


def test_a_time_limit_of_seconds_or_minutes_takes_a_model_below_tiny_and_smaller_batches():
    def settled(minutes):
        work = Workload(450_000, 29_000, minutes and minutes * 4.6e12)
        config = tercet.TercetSeq2SeqConfig.from_preset("tiny", vocab_size=5000, **shrink_below_tiny("seq2seq", work))
        options = resolved(config, work=work, max_minutes=minutes)
        return config.hidden_size, config.encoder_layers + config.decoder_layers, options.batch_tokens

    assert [settled(minutes) for minutes in (0.2, 1, 10, None)] == [
        (64, 3, 680),
        (128, 3, 1317),
        (128, 6, 2048),
        (128, 6, 2048),
    ]
