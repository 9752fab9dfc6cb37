"""Writes a model's code beside its weights, so that the folder loads where tercet is not installed.

Remote code finds flat sibling files only. So each module is copied under a flat name, with its relative imports
rewritten. The copies can do the same again, since a flat name stays as it is.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    # These modules travel, with all that they import. `write_code` and transformers both find them by reading the text.
    from .modeling.models.bert_heads import BertWithClassifier  # noqa: F401
    from .modeling.models.forecast import TercetForecastModel  # noqa: F401
    from .modeling.models.gpt import TercetGPTModel  # noqa: F401
    from .modeling.models.seq2seq import TercetSeq2SeqModel  # noqa: F401
    from .pipelines.question_answering import QuestionAnsweringPipeline  # noqa: F401
    from .pipelines.text_to_text import TranslationPipeline  # noqa: F401

AUTO_CLASSES = {
    "tercet_seq2seq": {
        "AutoConfig": "family_configs.TercetSeq2SeqConfig",
        "AutoModel": "seq2seq.TercetSeq2SeqModel",
        "AutoModelForSeq2SeqLM": "seq2seq.TercetSeq2SeqForConditionalGeneration",
    },
    "tercet_bert": {
        "AutoConfig": "family_configs.TercetBertConfig",
        "AutoModel": "bert.TercetBertModel",
        "AutoModelForMaskedLM": "bert.TercetBertForMaskedLM",
        "AutoModelForPreTraining": "bert.TercetBertForPreTraining",
        "AutoModelForNextSentencePrediction": "bert.TercetBertForNextSentencePrediction",
        "AutoModelForSequenceClassification": "bert_heads.TercetBertForSequenceClassification",
        "AutoModelForTokenClassification": "bert_heads.TercetBertForTokenClassification",
        "AutoModelForQuestionAnswering": "bert_heads.TercetBertForQuestionAnswering",
    },
    "tercet_gpt": {
        "AutoConfig": "family_configs.TercetGPTConfig",
        "AutoModel": "gpt.TercetGPTModel",
        "AutoModelForCausalLM": "gpt.TercetGPTForCausalLM",
        "AutoModelForSequenceClassification": "gpt.TercetGPTForSequenceClassification",
    },
    "tercet_forecast": {
        "AutoConfig": "family_configs.TercetForecastConfig",
        "AutoModel": "forecast.TercetForecastModel",
    },
}

# task: its pipeline, and the class that loads its model
PIPELINES = {
    "translation": ("text_to_text.TranslationPipeline", "AutoModelForSeq2SeqLM"),
    "summarization": ("text_to_text.SummarizationPipeline", "AutoModelForSeq2SeqLM"),
    "question-answering": ("question_answering.QuestionAnsweringPipeline", "AutoModelForQuestionAnswering"),
}

_PREFIX = "tercet_"  # keeps the copies from replacing, or shadowing, a user's own files
_RELATIVE_IMPORT = re.compile(r"^( *)from (\.+)([\w.]+) import", flags=re.MULTILINE)


def describe_code(config: Any, model_name: str) -> None:
    """Tell the `Auto*` classes and `pipeline`, through the config, where the copied classes are."""
    classes = AUTO_CLASSES[config.model_type]
    config.auto_map = {auto: _PREFIX + reference for auto, reference in classes.items()}
    config.custom_pipelines = {
        task: {"impl": _PREFIX + reference, "pt": [auto]}
        for task, (reference, auto) in PIPELINES.items()
        if classes.get(auto, "").endswith("." + model_name)
    }


def write_code(folder: Path) -> None:
    """Copy this module, and all that it imports from the package, into `folder`."""
    for name, path in find_modules(Path(__file__)).items():
        source = path.read_text(encoding="utf-8")
        flat_source = _RELATIVE_IMPORT.sub(lambda match: f"{match[1]}from .{_flat_name(match[3])} import", source)
        (folder / f"{name}.py").write_text(flat_source, encoding="utf-8")


def find_modules(start: Path) -> dict[str, Path]:
    """Find `start` and every module that it reaches through relative imports. Returns their paths by flat name."""
    waiting = [start]
    found: dict[str, Path] = {}
    while waiting:
        path = waiting.pop()
        name = _flat_name(path.stem)
        if found.get(name) == path:
            continue
        if name in found:
            raise RuntimeError(f"{found[name]} and {path} would both be copied as {name}.py. Rename one of them.")
        found[name] = path
        for _, dots, module in _RELATIVE_IMPORT.findall(path.read_text(encoding="utf-8")):
            waiting.append(path.parents[len(dots) - 1].joinpath(*module.split(".")).with_suffix(".py"))
    return found


def _flat_name(module: str) -> str:
    return _PREFIX + module.rpartition(".")[2].removeprefix(_PREFIX)
