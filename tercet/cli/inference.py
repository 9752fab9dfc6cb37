"""The commands that use a trained model. Each imports its libraries only when it runs."""

import sys
from pathlib import Path
from typing import Any

from ..errors import TercetError
from ..options.groups import TABLE_OPTIONS
from ..storage.files import replacing_output
from ..tasks.registry import DATASET_OPTIONS, EVALUATION_OPTIONS, PREDICTION_OPTIONS
from ..utils.logging import logger
from .arguments import PARTS, Arguments, argument, command, flags, number, print_json, switch

_MODEL = argument("model", "A model's folder, or the name of a model on the Hub.") | flags("revision") | PARTS
_INPUT = argument(
    "--input",
    "Input: a file, several files, a folder or a pattern. Default: standard input.",
    nargs="+",
    action="extend",
    type=Path,
    dest="inputs",
    metavar="FILE",
)


def _engine(name: str, gain: str) -> Arguments:
    engine = f"Library that runs the model. {name} {gain}. Default: torch."
    quantization = (
        f"Number format of the weights under --engine {name}. int8 is faster, with nearly the same result. "
        "Default: fp32."
    )
    return argument("--engine", engine, choices=["torch", name], default="torch") | argument(
        "--quantization", quantization, choices=["int8"]
    )


_ONNX_ENGINE = _engine("onnxruntime", "runs on the CPU, and starts sooner")


def _split(default: str) -> Arguments:
    return argument("--split", f"Split of --dataset_name to read. Default: {default}.", default=default, metavar="TEXT")


def _reading(columns_help: str) -> Arguments:
    columns = f"{columns_help} Default: found in the file."
    return flags(*TABLE_OPTIONS, *DATASET_OPTIONS, columns=columns) | _split("test")


@command(
    _MODEL,
    _INPUT,
    _reading("Column of the source text, in a table."),
    argument(
        "--output",
        "File for the results. A document (.txt, .md, .html, .srt, .vtt, .json, .po, .xlf, .docx) gets the input with "
        "only its text changed. A table (.csv, .tsv, .xlsx, .xlsm, .jsonl) gets the input's rows, with the results "
        "beside them. An existing file is kept as NAME.backup.EXT, and an existing catalogue gets only its missing "
        "translations. Default: one line for each line or row, on standard output.",
        metavar="FILE",
    ),
    argument("--glossary", "Table of terms and the translations that they must get. Default: none.", metavar="FILE"),
    argument(
        "--suspects",
        "Table that gets all suspect translations. Default: the first 50 are listed on standard error.",
        metavar="FILE",
    ),
    argument(
        "--unit",
        "How much text the model gets at once. Default: the unit that the model was trained on.",
        choices=["sentence", "paragraph"],
    ),
    argument(
        "--protect",
        "Copy placeholders, tags, code, addresses and lines without letters. "
        "Default: true, unless the model was trained to summarize or to rewrite them and the input is plain text or "
        "rows.",
        nargs="?",
        const="true",
        metavar="true|false",
    ),
    number("--num_beams", None, "Width of the beam search. 1 is greedy. Default: the model's own, usually 4."),
    number("--max_new_tokens", None, "Maximum number of tokens in one output. Default: the model's own limit."),
    number("--batch_size", 64, "Number of texts that the model reads at once."),
    _engine("ctranslate2", "is faster"),
)
def translate(output: str | None, **options: Any) -> None:
    """Translate or summarize lines, the rows of a table, or a document."""
    from ..inference.translate import translate

    translate(output=sys.stdout if output is None else output, **options)


@command(
    _MODEL,
    argument("prompt", "The text to continue or, for a chat model, one message. Default: none.", nargs="?"),
    switch("--chat", "Hold a conversation on standard input. Default: only for a chat model without a PROMPT."),
    switch("--raw", "Continue the prompt even if the model has a chat template. Default: such a model replies."),
    argument("--system", "The system message of a conversation. Default: none.", metavar="TEXT"),
    number(
        "--max_new_tokens",
        None,
        "Maximum number of tokens in one output. Default: 200 for a continuation, up to 2,048 for a reply.",
    ),
    number("--temperature", 0.8, "Randomness of the sampling. 0 always takes the most likely token."),
    number("--top_k", 50, "Sample from this many of the most likely tokens. 0 samples from all."),
    number("--seed", None, "Seed that makes the sampling repeatable. Default: a new sample each time."),
)
def generate(model: str, prompt: str | None, chat: bool, **options: Any) -> None:
    """Continue a text with a GPT, or talk to a chat model."""
    from ..architectures.loading import load
    from ..configuration.heads import CAUSAL_LM
    from ..data.sources.lines import read_lines
    from ..data.sources.source import STANDARD_INPUT, Source
    from ..inference.generate import generate

    loaded, tokenizer = load(model, CAUSAL_LM)  # once, for all turns of a conversation
    replies = options["system"] or (tokenizer.chat_template is not None and not options["raw"])
    if not chat and not (replies and prompt is None):
        print(generate(loaded, prompt or "", tokenizer=tokenizer, **options))
        return

    messages: list[dict[str, str]] = []

    def answer(message: str) -> None:
        messages.append({"role": "user", "content": message})
        text = str(generate(loaded, messages, tokenizer=tokenizer, **options))
        messages.append({"role": "assistant", "content": text})
        options["seed"] = None  # later turns go on from the first turn's seed
        print(text, flush=True)

    if prompt is not None:
        answer(prompt)
    logger.info("Type a message and press Enter. Ctrl-D ends the conversation.")
    for _, line in read_lines(Source(STANDARD_INPUT)):
        if line.strip():
            answer(line)


@command(
    _MODEL,
    argument("text", "A text with one or more [MASK]. In the output, a blank line divides the masks."),
    number("--top_k", 5, "Number of tokens to show for each [MASK]."),
)
def fill_mask(**options: Any) -> None:
    """Show what a BERT expects at each [MASK]: one token and its probability on each line, the best first."""
    from ..inference.fill_mask import fill_mask

    answers = ("\n".join(f"{one['token']}\t{one['score']:.4f}" for one in best) for best in fill_mask(**options))
    print("\n\n".join(answers))


@command(
    _MODEL,
    _INPUT,
    _reading("Column of the text, or the two columns of a pair."),
    argument(
        "--output",
        "File that gets the input's rows and columns, with the results beside them: .csv, .tsv, .xlsx, .xlsm or "
        ".jsonl. Default: only the results, on standard output.",
        metavar="FILE",
    ),
    argument(
        "--layout",
        "For a tagger: a column for each type of entity, or a row for each entity. Default: columns.",
        choices=("columns", "rows"),
        default="columns",
    ),
    argument(
        "--target_accuracy",
        "For a classifier: the accuracy that is wanted among the rows that need no review. Default: 0.95.",
        type=float,
        metavar="X",
    ),
    switch("--fast", "Let a classifier's n-gram part answer where it is sure. Default: the encoder reads every text."),
    switch("--explain", "Add the stretches of each text that decided a classifier's result. Default: no evidence."),
    flags(*PREDICTION_OPTIONS),
    number("--batch_size", 16, "Number of texts that the model reads at once."),
    _ONNX_ENGINE,
)
def predict(output: str | None, **options: Any) -> None:
    """Predict labels, entities, answers or forecasts for new data, as lines of JSON or beside the input's rows."""
    from ..inference.predict import predict

    predict(output=sys.stdout if output is None else output, **options)


@command(
    _MODEL,
    _INPUT,
    _reading("Column of the text."),
    argument(
        "--output",
        "The .npy file to write, with one row for each text. Default: each vector is printed as a JSON list.",
        metavar="FILE",
    ),
    _ONNX_ENGINE,
)
def embed(output: str | None, **options: Any) -> None:
    """Compute a vector for each text, and write the vectors as a NumPy array or print them as lines of JSON."""
    import numpy as np

    from ..inference.embed import embed

    if output is None:
        print_json(None if np.isnan(vector).any() else vector.tolist() for vector in embed(**options))
        return
    if Path(output).suffix.lower() != ".npy":
        raise TercetError(f"--output must end in .npy, but is {output}. Without --output, the vectors are printed.")
    with replacing_output(output) as path, path.open("wb") as file:  # first, so that a bad path fails before the work
        vectors = embed(**options)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(vectors))
        file.write(vectors.data)  # np.save would not say why a write failed
    logger.info(f"{len(vectors):,} vectors of width {vectors.shape[1]} are in {output}")


@command(
    _MODEL,
    argument("queries", "A text to search for. There may be several.", nargs="*", metavar="QUERY"),
    argument(
        "--corpus",
        "The texts to search in: a file, a folder or a quoted pattern. Repeat the flag for several. "
        "Required, or else --dataset_name.",
        action="append",
        type=Path,
        metavar="FILE",
    ),
    argument(
        "--input",
        "The queries, one on each line or row: a file, several files, a folder, a pattern, or - for standard input. "
        "Default: the QUERY arguments.",
        nargs="+",
        action="extend",
        type=Path,
        dest="query_files",
        metavar="FILE",
    ),
    argument(
        "--output",
        "File that gets each query's row with its match or, with --duplicates, the corpus's rows with their groups: "
        ".csv, .tsv, .xlsx, .xlsm or .jsonl. Default: lines of JSON, on standard output.",
        metavar="FILE",
    ),
    number("--top_k", None, "Number of matches for each query. Default: 5, or 1 with --output."),
    switch("--duplicates", "Find the groups of near-duplicates in the corpus. Default: answer the queries."),
    argument(
        "--threshold",
        "Lowest cosine that counts as a match. Default: 0.9 for --duplicates, and no limit for a query.",
        type=float,
        metavar="X",
    ),
    _reading("Column of the corpus that holds the text."),
    {
        f"--input_{flag[2:]}": settings
        | {"help": f"As {flag}, for the queries of --input. Default: found in the file."}
        for flag, settings in flags(*TABLE_OPTIONS).items()
    },
    _ONNX_ENGINE,
)
def search(queries: list[str], query_files: list[Path] | None, **options: Any) -> None:
    """Find the rows of a corpus that match each query best, or the groups of near-duplicates in the corpus."""
    from ..inference.search import search

    if queries and query_files:
        raise TercetError("Give the queries as arguments or with --input, not both.")
    print_json(search(inputs=query_files or queries, **options) or ())


@command(
    _MODEL,
    flags(
        *EVALUATION_OPTIONS,
        validation_file="Data to score the model on: a file, several files, a folder or a pattern. "
        "Required, or else --dataset_name.",
    ),
    _split("validation"),
)
def evaluate(**options: Any) -> None:
    """Score a model on labelled data, and print the metrics of its task as one JSON object."""
    from ..inference.evaluate import evaluate

    print_json([evaluate(**options)])


@command(
    _MODEL,
    argument(
        "--text",
        "A text to inspect. Required. Repeat the flag for more: the first is drawn, and the heads are scored on all.",
        action="append",
        required=True,
    ),
    argument("--token", "A word to compare in two of its contexts. Default: a word that occurs twice."),
    argument("--output", "File to write. Default: report.html.", default="report.html", metavar="FILE.html"),
)
def inspect(model: str, text: list[str], token: str | None, output: str) -> None:
    """Write one HTML page that shows how a model learnt, and what its attention does with a text."""
    from ..inspection.report import inspect

    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise TercetError(f"--output must name an .html file, not {output}.")
    inspect(model, text, token).save(output)
    print(output)
