import math
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import SMALL
from huggingface_hub import ModelCard

import tercet
from tercet.hub.model_card import is_edited
from tercet.utils.plotting import draw_curve


def test_the_card_has_the_runs_metadata_and_results(translator):
    card = ModelCard.load(Path(translator.folder, "README.md"))
    assert (card.data.pipeline_tag, card.data.library_name) == ("translation", "transformers")
    results = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert results == pytest.approx({name: translator.metrics[name] for name in results}, abs=1e-4)
    assert set(results) == set(card.data.metrics) == {"loss", "bleu", "chrf", "exact_match"}
    assert "zh" in card.data.language
    assert translator.metrics["bleu_signature"] in card.text
    assert "held out from the training data" in card.text


@pytest.mark.slow
def test_an_edited_card_survives_another_run_and_an_untouched_one_is_renewed(files, tmp_path):
    options = {
        "train_file": files.text,
        "output_dir": tmp_path,
        "config_overrides": SMALL,
        "overwrite_output_dir": True,
    }
    card = tmp_path / "README.md"
    for steps in (1, 2):
        tercet.train("gpt", max_steps=steps, languages="en,no", **options)
        assert f"Trained for {steps} steps" in card.read_text("utf-8")
    assert ModelCard.load(card).data.language == ["en", "no"]  # which YAML would take for false
    card.write_text(edited := card.read_text("utf-8").replace("tags:", "license: mit\ntags:"), "utf-8")
    tercet.train("gpt", max_steps=3, **options)
    assert card.read_text("utf-8") == edited


@pytest.mark.slow
def test_the_base_model_is_a_hub_name_and_never_a_folder(cli, gpt, files, tmp_path):
    cli("convert", "distilbert/distilgpt2", tmp_path / "converted", "--to", "tercet")
    assert ModelCard.load(tmp_path / "converted/README.md").data.base_model == "distilbert/distilgpt2"
    tercet.train("gpt", train_file=files.text, output_dir=tmp_path / "on", model_name_or_path=gpt.folder, max_steps=1)
    assert ModelCard.load(tmp_path / "on/README.md").data.base_model is None
    assert gpt.folder not in (tmp_path / "on/README.md").read_text("utf-8")


def test_the_curve_plots_the_log_to_scale():
    log = [{"step": 50, "loss": 4.0}, {"step": 75, "loss": None}, {"step": 100, "loss": 2.0, "eval_loss": math.nan}]
    line = ElementTree.fromstring(draw_curve(log)).find("{*}polyline").get("points")
    assert line.split()[:2] == ["336.0,36.0", "616.0,146.0"]  # the middle of the top edge, and of the right one
    assert draw_curve([{"step": 1, "loss": None}]) is None


def test_the_footer_of_cards_that_are_already_published_is_still_recognized():
    card = 'A model.\n\nMODEL = "any name"\n'
    card += "\n<!-- tercet keeps this card as it is once you have edited it: 348cffe72c471f29 -->\n"
    assert not is_edited(card)
    assert is_edited(card.replace("A model", "My model"))
