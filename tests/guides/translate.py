import json

from guide_runner import FULL, Download, Guide
from sklearn.feature_extraction.text import TfidfVectorizer

from tercet.data.corpus.scan import HoldOut
from tercet.metrics.text_metrics import text_scores

ADDRESS = (
    "https://raw.githubusercontent.com/13luoyu/Transformer-machine-translation/"
    "b172d4aa468126c16f51dbf75797aaff77cf787e/cmn.txt"
)


def look_up_scores(path):
    """Score the guide's baseline: the translation of the nearest training sentence, on the run's validation pairs."""
    pairs = [line.split("\t")[:2] for line in path.read_text("utf-8-sig").splitlines() if line]
    hold_out = HoldOut()
    for pair in pairs:
        hold_out.add(pair[0], pair)
    keys, validation = hold_out.choose(0.05)
    held_out = set(keys)
    sources, targets = zip(*(pair for pair in pairs if pair[0] not in held_out), strict=True)
    questions, references = zip(*validation, strict=True)
    vectorizer = TfidfVectorizer().fit(sources)
    nearest = (vectorizer.transform(questions) @ vectorizer.transform(sources).T).toarray().argmax(axis=1)
    return text_scores([targets[index] for index in nearest], references)


def check(run):
    translated = (run.folder / "note.zh.md").read_text("utf-8")
    assert translated.startswith("# ")
    assert translated.count("\n- ") == 4
    for kept in ("{name}", "Tom", "苏黎世", "](https://example.com/book)"):
        assert translated.count(kept) == 1
    if FULL:
        baseline = look_up_scores(run.folder / "cmn.txt")
        assert (round(baseline["bleu"], 1), round(baseline["chrf"], 1)) == (29.2, 26.4)  # as the page says
        assert json.loads((run.folder / "en-zh/metrics.json").read_text("utf-8"))["bleu"] > baseline["bleu"]


GUIDE = Guide(
    check,
    {ADDRESS: Download("tatoeba_cmn_eng/cmn.txt.gz", 1000)},
    shorter={"--num_train_epochs 4": "--max_steps 40"},
    learnt=(
        r".*(?= → )|(?<= → ).*",
        r"(?<=^Check line ).*",
        r"(?<=^[#-] ).*",
        r".*(?=\{name)|(?<=name\}).*",
        "^[你我].*",
    ),
)
