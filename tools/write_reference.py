"""Writes the reference of the commands and of the Python interface, from the parsers and the docstrings."""

import inspect
import re
import textwrap
from argparse import Action
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import docstring_parser

import tercet
from tercet.cli.arguments import Parser
from tercet.cli.main import COMMANDS
from tercet.tasks.registry import ALL_OPTIONS, TASKS, options_of

FOLDER = Path(__file__).resolve().parent.parent / "docs/reference"
_NOTICE = "<!-- `make reference` writes this page from the code. Edit the code, not the page. -->"
_LINE_LENGTH = 88
# The public methods beside a model's `forward`. Any other method is that of transformers, or is internal.
_METHODS = {
    "Callback": [name for name in vars(tercet.Callback) if name.startswith("on_")],
    "Classifier": ["fit", "predict", "predict_proba", "save"],
    "Embedder": ["fit", "transform"],
    "Report": ["html", "save"],
    "TercetGPTConfig": ["from_preset"],  # which the other configs share
    "TercetWholeWordTokenizer": ["from_tokenizer", "add_words", "whole_word_ids"],
}
_SECTIONS_BY_BASE = {"PreTrainedConfig": "Configs", "Module": "Models", "PreTrainedTokenizerBase": "Tokenizers"}


def commands_page() -> str:
    parsers = {}
    for name, command in COMMANDS.items():
        parsers[name] = Parser(prog=f"tercet {name}", add_help=False)
        command.add_arguments(parsers[name])
    summaries = [(f"[`{name}`](#tercet-{name})", _prose(parser.description)) for name, parser in parsers.items()]
    blocks = [
        "# Commands",
        _NOTICE,
        "`tercet COMMAND --help` shows the same text. In a flag, `-` may stand for `_`. "
        "A flag that takes `true/false` means true if it has no value.",
        _table(("command", "what it does"), summaries),
    ]
    for name, parser in parsers.items():
        blocks += [f"## tercet {name}", _prose(parser.description), _code(_usage(parser), "text")]
        blocks += _training_options(parser) if name == "train" else _options(parser, parsers["train"])
    return "\n\n".join(blocks) + "\n"


def _usage(parser: Parser) -> str:
    if parser.usage:
        return parser.usage % {"prog": parser.prog}
    needed = [_spelling(action) for action in parser._actions if action.required or not action.option_strings]
    return " ".join([parser.prog, *needed, "[options]"])


def _spelling(action: Action) -> str:
    """Return an argument as it is typed, such as `--seed N` or `[PROMPT]`."""
    value = str(action.metavar or "|".join(action.choices or ()) or action.dest.upper())
    if action.nargs in ("+", "*"):
        value += "..."
    if not action.option_strings:
        return f"[{value}]" if action.nargs in ("?", "*") else value
    return action.option_strings[0] if action.nargs == 0 else f"{action.option_strings[0]} {value}"


def _row(action: Action) -> tuple[str, str]:
    """Return an argument and its help. A long list of choices goes after the help, where the line can break."""
    spelling, text = _spelling(action), _prose(str(action.help).replace("%%", "%"))
    name, _, values = spelling.rpartition(" ")
    if "|" in values and values != "true|false":
        choices = ", ".join(f"`{choice}`" for choice in values.strip("[]").split("|"))
        return f"`{name or action.dest.upper()}`", text if "One of:" in text else f"{text} One of: {choices}."
    return f"`{spelling}`", text


def _training_options(parser: Parser) -> Iterator[str]:
    """Yield the tasks and then each group of options, with the tasks that an option is limited to."""
    yield _table(("task", "what it does"), [(f"`{task.name}`", task.summary) for task in TASKS.values()])
    for group in parser._action_groups:
        rows = [_row_with_tasks(action) for action in group._group_actions if action.option_strings]
        if rows and group is not parser._optionals:
            yield f"### {group.title}"
        if rows:
            yield _table(("option", "meaning"), rows)


def _row_with_tasks(action: Action) -> tuple[str, str]:
    spelling, text = _row(action)
    having = [name for name, task in TASKS.items() if action.dest in options_of(task)]
    lacking = [name for name in TASKS if name not in having]
    if action.dest not in ALL_OPTIONS or not lacking:
        return spelling, text
    words, names = ("Only for", having) if len(having) <= len(lacking) else ("Not for", lacking)
    return spelling, f"{text} {words} {', '.join(f'`{name}`' for name in names)}."


def _options(parser: Parser, train: Parser) -> Iterator[str]:
    """Yield the command's own arguments as a table. Those that `train` describes in the same words are only named."""
    known = set(map(_row, train._actions))
    shared = [action.option_strings[0] for action in parser._actions if _row(action) in known]
    positional_first = sorted(parser._actions, key=lambda action: bool(action.option_strings))
    if rows := [row for row in map(_row, positional_first) if row not in known]:
        yield _table(("argument", "meaning"), rows)
    if set(shared) >= {f"--{name}" for name in ALL_OPTIONS}:
        yield "It also takes every option of [`tercet train`](#tercet-train)."
    else:
        yield f"As in [`tercet train`](#tercet-train): {', '.join(f'`{flag}`' for flag in shared)}."


def python_page() -> str:
    sections: dict[str, list[str]] = {"Functions": [], "Helper classes": []}
    sections |= {title: [] for title in _SECTIONS_BY_BASE.values()}
    for name in tercet.__all__:  # type: ignore[attr-defined]
        sections[_section_of(getattr(tercet, name))].append(name)
    links = [(title, ", ".join(f"[`{name}`](#{name.lower()})" for name in names)) for title, names in sections.items()]
    blocks = [
        "# Python interface",
        _NOTICE,
        "These are all the public names of `tercet`. [Working in Python](../python.md) shows them in use. "
        "A function's keywords are the options of its [command](commands.md), without the `--`.",
        _table(("kind", "names"), links),
    ]
    for title, names in sections.items():
        blocks.append(f"## {title}")
        if title == "Configs":
            blocks.append("Each of them has `from_preset`, as [`TercetGPTConfig`](#tercetgptconfig) shows.")
        for name in names:
            blocks += [f"### {name}", *_describe(f"tercet.{name}", getattr(tercet, name)), *_methods(name)]
    return "\n\n".join(blocks) + "\n"


def _section_of(thing: Any) -> str:
    if not inspect.isclass(thing):
        return "Functions"
    bases = [base.__name__ for base in thing.__mro__]
    return next((title for base, title in _SECTIONS_BY_BASE.items() if base in bases), "Helper classes")


def _methods(name: str) -> Iterator[str]:
    thing = getattr(tercet, name)
    for method in ["forward"] if hasattr(thing, "forward") else _METHODS.get(name, ()):
        yield from _describe(f"{name}.{method}", getattr(thing, method))


def _describe(name: str, thing: Any) -> Iterator[str]:
    """Yield the signature and the parts of the docstring. A docstring that is only inherited is left out."""
    if not inspect.isclass(thing) or thing in (tercet.MaskingCollator, tercet.Classifier, tercet.Embedder):
        yield _code(_signature(name, thing), "py")
    parsed = docstring_parser.parse(thing.__doc__ or "", docstring_parser.DocstringStyle.GOOGLE)
    if description := "\n\n".join(filter(None, (parsed.short_description, parsed.long_description))):
        yield _prose(description)
    if [one.arg_name for one in parsed.params] == ["config"]:
        yield f"**Config:** {_prose(parsed.params[0].description)}"
    elif parsed.params:
        kind = "attribute" if parsed.params[0].args[0] == "attribute" else "argument"
        yield _table((kind, "meaning"), [(f"`{one.arg_name}`", _prose(one.description)) for one in parsed.params])
    if parsed.returns:
        yield f"**Returns:** {_prose(parsed.returns.description)}"
    for error in parsed.raises:
        yield f"**Raises** `{error.type_name}`: {_prose(error.description)}"
    if parsed.examples:
        code = inspect.cleandoc(thing.__doc__.partition("Example:")[2])  # the parser loses the indentation
        yield _code(code, "pycon" if ">>>" in code else "py")


def _signature(name: str, function: Any) -> str:
    """Return the signature without annotations, whose spelling differs between the releases of the libraries."""
    parameters = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    text = str(inspect.Signature(bare))
    if len(name + text) <= _LINE_LENGTH:
        return name + text
    lines = textwrap.wrap(text[1:-1], _LINE_LENGTH, initial_indent="    ", subsequent_indent="    ")
    return "\n".join([f"{name}(", *lines, ")"])


def _prose(text: str | None) -> str:
    """Turn plain text into Markdown: flags become code, and the paths of the manual's pages become links."""
    text = re.sub(r"`docs/(\w+)\.md`", lambda page: f"[{page[1].capitalize()}](../{page[1]}.md)", text or "")
    return re.sub(r"`[^`]*`|--\w+|\\t", lambda found: f"`{found[0].strip('`')}`", text)


def _code(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table. GitHub and MkDocs escape a bar inside code differently, so it becomes a slash."""
    lines = [" | ".join(" ".join(cell.split()).replace("|", "/") for cell in row) for row in (header, *rows)]
    return "\n".join([f"| {lines[0]} |", "|---" * len(header) + "|", *(f"| {line} |" for line in lines[1:])])


def pages() -> dict[Path, str]:
    return {FOLDER / "commands.md": commands_page(), FOLDER / "python.md": python_page()}


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page, encoding="utf-8", newline="\n")
