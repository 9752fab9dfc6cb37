"""Writes the README of an ONNX folder. Its snippet reads a text as tercet's commands do, and gives their result."""

from pathlib import Path

from transformers import PreTrainedModel

from ..configuration import heads
from ..configuration.task_facts import ClassifierFacts
from ..hub.model_card import save_card

_OPEN = """\
import json
from pathlib import Path

import numpy as np
import onnxruntime
from transformers import AutoTokenizer

MODEL = ""
config = json.loads(Path(MODEL, "config.json").read_bytes())
session = onnxruntime.InferenceSession(Path(MODEL, "model.onnx"))
"""
_WITHOUT_TOKENIZER = """\
inputs = {node.name: np.ones((1, 4), np.int64) for node in session.get_inputs()}  # use your tokenizer's ids here
print([output.shape for output in session.run(None, inputs)])
"""
_RUN = """\
tokenizer = AutoTokenizer.from_pretrained(MODEL)


def run(*texts, **options):
    inputs = tokenizer(*texts, padding=True, return_tensors="np", **{"truncation": True} | options)
    return inputs, session.run(None, {node.name: inputs[node.name] for node in session.get_inputs()})
"""
_SOFTMAX = """
def softmax(logits):
    powers = np.exp(logits - logits.max())
    return powers / powers.sum()
"""
_CLASSIFY = '''
def predict(*texts):
    """Score one text, or one pair of texts, for each label."""
    logits = run(*texts)[1][0][0]
    return {{config["id2label"][str(label)]: float(score) for label, score in enumerate({scores})}}


print(predict({texts}))
'''
_SCORES = {
    heads.SINGLE_LABEL: "softmax(logits)",
    heads.MULTI_LABEL: "1 / (1 + np.exp(-logits))",
    heads.REGRESSION: "logits",
}
_TAG = '''
def predict(text):
    """Find the entities. A long text is read in windows, and each token is tagged where it has most context."""
    size = tokenizer.model_max_length - 2
    windows, (logits,) = run(text, stride=size // 3, return_overflowing_tokens=True)
    guesses = {}
    for number, window in enumerate(windows.encodings):
        places = [place for place, side in enumerate(window.sequence_ids) if side == 0]
        for index, place in enumerate(places):
            scores = softmax(logits[number, place])
            guess = min(index, len(places) - 1 - index), scores.max(), config["id2label"][str(scores.argmax())]
            guesses.setdefault(number * (size - size // 3) + index, []).append(guess)

    tokens = tokenizer(text, add_special_tokens=False, verbose=False).encodings[0]
    splits_words = "letter|letter" in config.get("tercet_entity_edges", ())
    entities, kind, previous_word = [], "O", None
    for token, (word, (start, end)) in enumerate(zip(tokens.word_ids, tokens.offsets)):
        is_chinese = any("\\u3400" <= char <= "\\u9fff" for char in text[max(0, start - 1) : end])
        if word != previous_word or is_chinese or splits_words:  # any other token follows the one before it
            tag = max(guesses[token])[-1]
            if tag != "O" and (tag.startswith("B-") or tag[2:] != kind):
                entities.append({"entity_group": tag[2:], "start": end - len(text[start:end].lstrip())})
            kind = tag[2:] or "O"
        if kind != "O":
            entities[-1].update(end=end, word=text[entities[-1]["start"] : end])
        previous_word = word
    return entities


print(predict("Anna lives in Berlin."))
'''
_ANSWER = '''
def predict(question, context):
    """Find the answer. All windows of a long context are read, and the question gets up to half of each."""
    room = tokenizer.model_max_length - tokenizer.num_special_tokens_to_add(pair=True)
    asked = tokenizer(question, add_special_tokens=False, verbose=False).encodings[0].offsets[: room // 2]
    size = room - len(asked)
    stride = min(config.get("doc_stride", size // 3), 3 * size // 4)
    options = {"truncation": "only_second", "stride": stride, "return_overflowing_tokens": True}
    windows, outputs = run(question[: asked[-1][1]], context, **options)
    spans = [(0.0, 0, 0)] if config.get("unanswerable_questions") else []
    for window, starts, ends in zip(windows.encodings, *outputs):
        places = [place for place, side in enumerate(window.sequence_ids) if side == 1]
        for index, first in enumerate(places):
            last = max(places[index : index + 64], key=lambda place: ends[place])
            margin = starts[first] + ends[last] - starts[0] - ends[0]
            spans.append((margin, window.offsets[first][0], window.offsets[last][1]))
    _, start, end = max(spans)
    return context[start:end].lstrip()


print(predict("Where?", "Anna lives in Berlin."))
'''
_FILL_MASK = '''
def predict(text):
    """Find the most likely token for each mask."""
    inputs, (logits, *_) = run(text, truncation=False)
    best = logits[inputs["input_ids"] == tokenizer.mask_token_id][:, : len(tokenizer)].argmax(-1)
    return [tokenizer.decode([token]).strip() for token in best]


print(predict(f"The weather is {tokenizer.mask_token} today."))
'''
_EMBED = '''
def predict(text, prompt_name=config["sentence_default_prompt"]):
    """Return the vector of a text."""
    prompt = (config["sentence_prompts"] or {}).get(prompt_name, "")
    if config["sentence_lowercase"]:
        prompt, text = prompt.lower(), text.lower()
    vectors = run(prompt + text, max_length=config["trained_length"] or config["max_position_embeddings"])[1][0][0]
    if prompt and not config["sentence_pools_prompt"]:
        vectors = vectors[len(tokenizer.encode(prompt)) - 1 :]
    vector = {"cls": vectors[0], "max": vectors.max(0)}.get(config["sentence_pooling"], vectors.mean(0))
    return vector / np.linalg.norm(vector) if config["sentence_normalize"] else vector


print(predict("The weather is fine today.")[:4])
'''
_RAW_OUTPUTS = """
print(run("The weather is fine today.", "Let us go out.")[1])
"""
_BY_HEAD = {
    heads.TOKEN_CLASSIFICATION: (_SOFTMAX, _TAG),
    heads.QUESTION_ANSWERING: (_ANSWER,),
    heads.MASKED_LM: (_FILL_MASK,),
    heads.PRETRAINING: (_FILL_MASK,),
    heads.BASE: (_EMBED,),
}


def write_readme(
    folder: Path, name: str, model: PreTrainedModel, inputs: list[str], outputs: list[str], has_tokenizer: bool
) -> None:
    """Write the README into `folder`. Its snippet opens the folder `name`, and reads all labels from the config."""
    code = _OPEN + ("\n".join([_RUN, *_functions(model)]) if has_tokenizer else _WITHOUT_TOKENIZER)
    text = f"""# An ONNX model

`model.onnx` is a BERT encoder that was converted with tercet. It takes any batch size and length.

- Inputs, each of type int64: `{"`, `".join(inputs)}`
- Outputs: `{"`, `".join(outputs)}`

The code below needs neither tercet nor torch: `pip install onnxruntime transformers`. Set `MODEL` to this folder.

```python
{code}```
"""
    save_card(folder, text, name)


def _functions(model: PreTrainedModel) -> tuple[str, ...]:
    head = heads.head_of(type(model))
    if head is not heads.SEQUENCE_CLASSIFICATION:
        return _BY_HEAD.get(head, (_RAW_OUTPUTS,))
    problem_type = heads.problem_type_of(model.config)
    texts = '"The weather is fine today."'
    if ClassifierFacts.read(model.config).text_pairs:
        texts += ', "The sun shines."'
    classify = _CLASSIFY.format(scores=_SCORES[problem_type], texts=texts)
    return (_SOFTMAX, classify) if problem_type == heads.SINGLE_LABEL else (classify,)
