"""Runs transformers' `ModelTesterMixin` and `ConfigTester` on a family, and prints the outcomes as JSON.

python common_suite.py FOLDER FAMILY [PATTERN…]

FOLDER holds the tests of transformers' source package. A test that skips itself is also run on BERT, GPT-2 or Marian.
"""

import json
import sys
import unittest
from fnmatch import fnmatch
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Unpack

import torch
import transformers as hf
from transformers.models.auto import modeling_auto

from tercet.architectures.auto_classes import model_class
from tercet.architectures.registry import ARCHITECTURES
from tercet.configuration.family_configs import CONFIGS
from tercet.configuration.heads import HEADS

STOCK = {"bert": "bert", "gpt": "gpt2", "seq2seq": "marian"}
SHAPE = {"vocab_size": 99, "hidden_size": 32, "num_attention_heads": 4, "max_position_embeddings": 64}
SHAPE |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SHAPES = {
    "bert": {**SHAPE, "num_hidden_layers": 2, "intermediate_size": 37},
    "gpt": {**SHAPE, "num_hidden_layers": 2, "n_inner": 37},
    "seq2seq": {
        **{**SHAPE, "encoder_layers": 2, "decoder_layers": 2, "decoder_start_token_id": 1},
        **{"encoder_ffn_dim": 37, "decoder_ffn_dim": 37, "decoder_attention_heads": 4},
    },
}
COMMON_OPTIONS = {
    **{"return_dict": False, "output_hidden_states": True, "dtype": "float16", "chunk_size_feed_forward": 5},
    **{"architectures": ["Other"], "id2label": {0: "one"}, "label2id": {"one": 0}, "problem_type": "regression"},
}
NOT_APPLICABLE = {  # by "family.test"
    "*.test_generation_tester_mixin_inheritance": "asks for GenerationTesterMixin, which the source package lacks",
    "seq2seq.test_model_rope_scaling_from_config*": "sets the scaling on a copy of an encoder-decoder's config",
}


def import_testers(folder):
    """The source package has only the top folder of the tests, so empty modules take the place of the others."""
    lacking = {
        "": {"__path__": [folder]},
        ".exporters.test_export": {"ExportTesterMixin": type("ExportTesterMixin", (), {})},
        ".generation.test_utils": {"GenerationTesterMixin": type("GenerationTesterMixin", (), {})},
        ".utils.test_configuration_utils": {"config_common_kwargs": COMMON_OPTIONS},
    }
    for name, contents in lacking.items():
        sys.modules["source" + name] = module = ModuleType("source" + name)
        vars(module).update(contents)
    mixin = import_module("source.test_modeling_common").ModelTesterMixin
    return mixin, import_module("source.test_configuration_common").ConfigTester


def list_our_classes():
    """The mixin finds a class's labels by the tables of names, and `output_attentions` by the type of `**kwargs`."""
    for head in HEADS:
        mapping = getattr(hf, head.auto_class)._model_mapping
        name = next(name for name, value in vars(modeling_auto).items() if value is mapping)
        for family in STOCK.keys() & head.classes.keys():
            kind = model_class(family, head)
            getattr(modeling_auto, name + "_NAMES")[CONFIGS[family].model_type] = kind.__name__
            kind.forward.__annotations__["kwargs"] = Unpack[hf.utils.TransformersKwargs]


def run(family, mixin, config_tester, patterns, stock=False):
    heads = [head for head in HEADS if family in head.classes]
    classes = [ARCHITECTURES[STOCK[family]].stock_class(head) if stock else model_class(family, head) for head in heads]
    config_class, shape = classes[0].config_class, dict(SHAPES[family])

    def config_and_inputs():
        ids = torch.randint(3, 99, (5, 7))
        inputs = {
            "input_ids": ids,
            "attention_mask": (torch.arange(7) < torch.tensor([[7], [7], [3], [5], [6]])).long(),
        }
        if family == "bert":
            inputs["token_type_ids"] = ids % 2
        if family == "seq2seq":
            inputs |= {"decoder_input_ids": ids.flip(0), "decoder_attention_mask": torch.ones_like(ids)}
        return config_class(**shape), inputs

    class Common(mixin, unittest.TestCase):
        all_model_classes = tuple(classes)
        is_encoder_decoder = family == "seq2seq"
        test_can_init_all_missing_weights_before_2023 = not stock
        model_tester = SimpleNamespace(
            **{"batch_size": 5, "seq_length": 7, "num_choices": 3, "is_training": True, "num_hidden_layers": 2},
            **SHAPE,
            get_config=lambda: config_and_inputs()[0],
            prepare_config_and_inputs_for_common=config_and_inputs,
        )

        def setUp(self):
            torch.manual_seed(0)
            if reason := why_not(family, self._testMethodName):
                self.skipTest(reason)
            if "rope_scaling" in self._testMethodName and not stock:
                shape["position_encoding"] = "rotary"
                self.addCleanup(shape.pop, "position_encoding")

        def _prepare_for_class(self, inputs, kind, return_labels=False):
            inputs = super()._prepare_for_class(inputs, kind, return_labels)
            if return_labels and kind.__name__.endswith("ForPreTraining"):
                inputs |= {"labels": torch.zeros(5, 7).long(), "next_sentence_label": torch.zeros(5).long()}
            return inputs

        def test_config(self):
            config_tester(self, config_class=config_class, vocab_size=37).run_common_tests()

    every_name = unittest.defaultTestLoader.getTestCaseNames(Common)
    names, result = [name for name in every_name if any(fnmatch(name, one) for one in patterns)], unittest.TestResult()
    unittest.TestSuite(map(Common, names)).run(result)
    failed = {getattr(test, "test_case", test)._testMethodName: text for test, text in result.failures + result.errors}
    skipped = {test._testMethodName: reason for test, reason in result.skipped if isinstance(test, Common)}
    return {"passed": [name for name in names if name not in failed | skipped], "failed": failed, "skipped": skipped}


def why_not(family, name):
    return next((reason for pattern, reason in NOT_APPLICABLE.items() if fnmatch(f"{family}.{name}", pattern)), None)


def outcomes(family, testers, patterns):
    ours = run(family, *testers, patterns)
    stock = run(family, *testers, ours["skipped"], stock=True)
    return ours | {
        "skipped_unlike_stock": {name: ours["skipped"][name] for name in (*stock["passed"], *stock["failed"])}
    }


if __name__ == "__main__":
    testers = import_testers(sys.argv[1])
    list_our_classes()
    print(json.dumps(outcomes(sys.argv[2], testers, sys.argv[3:] or ["*"])))
