"""Uses the folders of `every_task.py` through transformers alone, saves them again, and prints their outputs.

python use_folders.py COPIES FOLDER…
"""

import json
import math
import sys
from pathlib import Path

import transformers

TEXT = "Anna likes 北京."
CALLS = {
    "translation": lambda run: [run(TEXT), list(run((text for text in (TEXT, "tea")), batch_size=2, num_beams=2))],
    "summarization": lambda run: run([TEXT, "rain likes tea."], max_new_tokens=8),
    "fill-mask": lambda run: run("Anna [MASK] 北京."),
    "text-generation": lambda run: run("Anna", max_new_tokens=4, do_sample=False),
    "chat": lambda run: run([{"role": "user", "content": TEXT}], max_new_tokens=4, do_sample=False),
    "text-classification": lambda run: run(TEXT),
    "token-classification": lambda run: run(TEXT, aggregation_strategy="simple"),
    "question-answering": lambda run: run(question="Who?", context=TEXT),
    "feature-extraction": lambda run: run(TEXT)[0][1],
}


def use_all(folders, copies=None, with_package=False):
    make, trust = transformers.pipeline, {"trust_remote_code": True}
    if with_package:
        make, trust = __import__("tercet").pipeline, {}
    kinds = {Path(folder).name: str(folder) for folder in folders}
    outputs = {}
    for kind, folder in (kinds | {"feature-extraction": kinds["fill-mask"]}).items():
        task = "text-generation" if kind == "chat" else kind
        run = make(task, folder, **trust)
        outputs[kind] = json.loads(json.dumps(CALLS[kind](run), default=float))
        if copies:
            run.save_pretrained(copy := str(Path(copies, kind)))
            compare(json.loads(json.dumps(CALLS[kind](make(task, copy, **trust)), default=float)), outputs[kind])
    return outputs


def compare(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), (found, expected)
        compare([found[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list):
        assert len(found) == len(expected), (found, expected)
        for pair in zip(found, expected, strict=True):
            compare(*pair)
    else:
        same = math.isclose(found, expected, abs_tol=1e-4) if isinstance(expected, float) else found == expected
        assert same, (found, expected)


if __name__ == "__main__":
    print(json.dumps(use_all(sys.argv[2:], sys.argv[1])))
