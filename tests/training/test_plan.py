"""The plan is a pure function of the model, the workload, the budget and the user's options."""

import json
import math
from dataclasses import replace

import pytest
from helpers import ROOT

import tercet
from tercet.tasks.needs import Tuning
from tercet.training.budget import SHARES, Budget
from tercet.training.setup.auto import by_fit, pays_for_tuning, suitable_models
from tercet.training.setup.hyperparameters import ModelFacts
from tercet.training.setup.plan import make_plan
from tercet.training.setup.workload import Workload

WORK = Workload(tokens=10**6, examples=10**4)
EPOCH = 6 * 85e6 * WORK.tokens  # the FLOPs of BERT-base


def paying_for(flops):
    return Budget(flops / SHARES.training)


def planned(flops, tuning=None, work=WORK, vocab_size=21128, width=768, facts=(), **given):
    """Plan for BERT-base as a run does: first by a guess of the tokens, and then by their count."""
    config = tercet.TercetBertConfig(vocab_size=vocab_size, hidden_size=width)
    model = ModelFacts(config, "fine-tuning", 3, True, tuning=tuning or Tuning(), stored_layers=12, **dict(facts))
    options = given | make_plan(model, replace(work, shortened_tokens=work.tokens), paying_for(flops), given).options
    config.num_hidden_layers = options.get("keep_layers", 12)
    return options | make_plan(model, work, paying_for(flops), options).options


def layers(options):
    return options.get("keep_layers", 12), options["frozen_layers"]


def test_less_time_keeps_and_trains_fewer_layers():
    assert [layers(planned(flops)) for flops in (1e17, 1e14, 1.1e13, 1e9)] == [(12, 0), (12, 6), (6, 3), (3, 1)]


def test_a_classifier_with_time_for_few_texts_stays_deep_and_trains_its_top():
    found = [layers(planned(flops, Tuning(labels=2))) for flops in (1e14, 3e13, 1e13, 4e12, 1e9)]
    assert found == [(12, 6), (11, 8), (11, 8), (5, 2), (3, 1)]
    assert planned(3e13, Tuning(labels=2))["config_overrides"] == {"classifier_pooling": "mean"}
    assert "config_overrides" not in planned(1e14, Tuning(labels=2))
    assert layers(planned(3e13, Tuning(labels=2, is_pair=True))) == (12, 6)
    assert layers(planned(1e13, Tuning(labels=2), width=384)) == (12, 6)


def test_a_frozen_classifier_reads_long_texts_for_its_ngram_part():
    assert "max_seq_length" not in planned(1e12, Tuning(labels=2, method="frozen"), method="frozen")


def test_a_frozen_encoder_keeps_its_layers_and_reads_fewer_rows():
    def kept(labels):
        return planned(1e13, Tuning(labels=labels, method="frozen"), method="frozen").get("keep_layers", 12)

    assert kept(2) == 12 and kept(30) == 4


def test_tuning_needs_time_for_enough_examples_of_each_label():
    def pays(labels, language, flops):
        return pays_for_tuning(Tuning(labels=labels), language, WORK, paying_for(flops))

    assert pays(2, "zh", 1e13) and not pays(2, "en", 1e13) and not pays(2, "zh", 4e12)
    assert pays(2, "en", 3e13) and not pays(77, "en", 3e13) and pays(77, "en", math.inf)


def test_less_time_gives_a_narrower_checkpoint():
    models = suitable_models(Tuning(), "en", is_frozen=False)
    assert [by_fit(models, WORK, paying_for(flops), False)[0].width for flops in (1e14, 1e13)] == [768, 384]


@pytest.mark.parametrize(
    ("name", "tuning", "examples", "tokens"),
    [
        ("own_labels.rare_complaints", Tuning(labels=2, method="frozen"), 600, 47_000),
        ("classifiers.two_minutes", Tuning(labels=2, method="fine_tune"), 9200, 720_000),
        ("own_labels.uner_zh", Tuning(enough_layers=9), 3600, 146_000),
    ],
)
def test_at_the_speed_of_the_benchmarks_machine_the_plan_is_the_recorded_one(name, tuning, examples, tokens):
    record = json.loads((ROOT / f"benchmarks/records/{name}.json").read_text())
    budget, work = Budget(60 * record["minutes"], flops_per_second=130e9), Workload(tokens, examples)
    is_frozen = tuning.method == "frozen"
    start = suitable_models(tuning, "zh", is_frozen)[0]
    given = {"model_name_or_path": start.name, "method": tuning.method}
    options = planned(budget.flops(SHARES.training), tuning, work, width=start.width, **given)
    chosen = record.get("seeds", [record])[0]["chosen"]
    expected = chosen | ({"frozen_layers": 0} if is_frozen else {})  # a frozen run has no layers to choose
    assert {key: options.get(key) for key in expected} == expected


def test_five_minutes_on_short_english_texts_tune_half_of_a_narrow_encoder():
    budget, work, tuning = Budget(300, flops_per_second=130e9), Workload(180_000, 6500), Tuning(labels=2)
    start = by_fit(suitable_models(tuning, "en", is_frozen=False), work, budget, is_frozen=False)[0]
    options = planned(budget.flops(SHARES.training), tuning, work, width=start.width, method="fine_tune")
    assert start.name == "intfloat/e5-small-v2"
    assert [options.get(key) for key in ("keep_layers", "frozen_layers", "crop_length")] == [None, 6, 128]


def test_a_short_run_that_keeps_nine_layers_trains_the_top_three_whoever_chose_the_nine():
    assert layers(planned(1e14, Tuning(enough_layers=9))) == layers(planned(1e14, keep_layers=9)) == (9, 6)


def test_without_time_for_two_epochs_the_lower_half_is_frozen_and_dropout_is_skipped():
    def savings(epochs, **given):
        options = planned(epochs * EPOCH, **given)
        return options["frozen_layers"], options["skip_dropout"]

    assert [savings(epochs) for epochs in (math.inf, 2.1, 1.9)] == [(0, False), (0, False), (6, True)]
    assert savings(1, skip_dropout=False) == savings(1, frozen_layers=6) == (6, False)


def test_a_huge_token_table_is_not_trained_under_a_limit():
    assert [planned(flops, vocab_size=250_002)["frozen_layers"] for flops in (1e17, math.inf)] == [1, 0]


def test_inputs_are_cut_only_if_time_is_short():
    assert [planned(n * EPOCH, Tuning(labels=2)).get("crop_length") for n in (3, 1, 0.5)] == [None, 128, 64]
    windows = Tuning(time_limited={"max_seq_length": 128, "max_windows": 3})
    assert [planned(n * EPOCH, windows).get("max_windows") for n in (3, 1)] == [None, 3]


def test_a_trained_model_and_the_users_own_choices_stay_whole():
    cut = {"keep_layers", "crop_length"}
    assert cut <= planned(1e9, Tuning(labels=2)).keys()
    assert not cut & planned(1e9, Tuning(labels=2), facts={"stays_whole": True}).keys()
    assert not cut & planned(1e9, Tuning(labels=2), frozen_layers=6, max_seq_length=256).keys()


def test_a_sample_is_scored_if_all_would_take_more_than_the_share_of_scoring():
    work = replace(WORK, validation_tokens=10**5, validation_examples=1000)
    enough = EPOCH / 10 / 3 * SHARES.training / SHARES.scoring
    found = [planned(share * enough, work=work).get("max_eval_samples") for share in (1.01, 0.5, 0.01)]
    assert found == [None, 500, 200]


def test_a_resumed_run_chooses_nothing_anew():
    work = replace(WORK, validation_tokens=10**5, validation_examples=1000)
    options = planned(1e9, Tuning(labels=2), work, facts={"is_resumed": True})
    assert layers(options) == (12, 0) and not options.keys() & {"crop_length", "max_eval_samples"}
