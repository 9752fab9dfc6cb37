"""Parses the blocks of Markdown, with those that site generators add: admonitions, tabs, includes and templates."""

import re
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from .passages import BrokenDocument
from .templates import FILLER, without_templates

MAX_DEPTH = 100  # of lists. The parser counts two levels for each list, and one for a quote.
MAX_BLOCKS = 200_000

ATTRIBUTES = r"\{(?::|[ ]?[#.][\w-]|[ ]?[\w-]++=)[^{}\r\n]*+\}"  # {: .note}, {#id}, { width=300 }
HIDDEN_LINE = rf"[ \t]*+{FILLER}[{FILLER} \t]*+(?![^\n])"

_TOKENS_PER_BLOCK = 3
_DIRECTIVE = re.compile(
    rf"""(?<![^\r\n])(?P<indentation>[ \t>]*+)(?:
      --8<--(?:\r?\n[ \t]*+[\w;][^\s]*+)++\r?\n[ \t]*+--8<--              # a list of files to include
    | <<<[ ] | ;?-++8<- | \{{! | [@!](?i:include|import)\b | \[!(?i:include|code)[ \[-]  # a file to include
    | ::: | ///                                                           # a container's fence
    | \*\[[^\[\]\r\n]++\]:                                                # an abbreviation
    | (?:{ATTRIBUTES} | \([\w.:-]++\)=) (?=[ \t]*+(?![^\r\n]))            # attributes, MyST's label
    | import[ ](?:\{{[^{{}}]*+\}}|\w++)[ ]from[ ]['"] | export[ ]const[ ] # MDX
    )[^\r\n]*""",
    re.VERBOSE,
)
_HIDDEN_LINE = re.compile(HIDDEN_LINE)
_INDENTED_BLOCK = re.compile(r'(?:!!!|\?\?\?\+?)[ ]*+\w|===[!+]{0,2}[ ]++"')  # MkDocs' admonitions and tabs


def without_directives(text: str) -> str:
    """Hide the tags of templates, and the lines that tell a site generator what to do. Positions stay the same."""
    return _DIRECTIVE.sub(lambda line: line["indentation"].ljust(len(line[0]), FILLER), without_templates(text))


def make_parser(max_nesting: int) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": max_nesting}).enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.disable("footnote_ref")  # takes quadratic time on unclosed references
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_blank_lines=False, double_inline=True)
    return parser


def parse_blocks(text: str, references: dict[str, Any]) -> list[Token]:
    """Return the blocks of a text from `without_directives`. The targets of links are added to `references`."""
    return _PARSER.parse(text, references)


def _check_limits(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Refuse a document past a limit. The parser itself would skip the rest without a word."""
    if state.level > 2 * MAX_DEPTH:
        raise BrokenDocument(f"line {line + 1}: lists or quotes are nested more than {MAX_DEPTH} levels deep.")
    if len(state.tokens) > _TOKENS_PER_BLOCK * MAX_BLOCKS:
        raise BrokenDocument(f"it has more than the limit of {MAX_BLOCKS:,} paragraphs, items and cells. Split it.")
    return False


def _hidden_line(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Skip a line that has only hidden text, so that the next line can begin any block."""
    if not _HIDDEN_LINE.match(state.src, state.bMarks[line] + state.tShift[line]):
        return False
    state.line = line + 1
    return True


def _indented_block(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Read a line such as `!!! note "Title"` or `=== "Title"`, and the blocks that are indented under it."""
    header = state.bMarks[line] + state.tShift[line], state.eMarks[line]
    if state.is_code_block(line) or not _INDENTED_BLOCK.match(state.src, *header):
        return False
    if silent:
        return True
    outer = state.blkIndent, state.lineMax
    state.blkIndent = state.sCount[line] + 4
    outside = (row for row in range(line + 1, end) if state.sCount[row] < state.blkIndent and not state.isEmpty(row))
    state.lineMax = stop = next(outside, end)
    state.push("titled_open", "div", 1)
    title = state.push("inline", "", 0)
    title.content = state.src[slice(*header)].partition('"')[2].rpartition('"')[0]
    title.map = [line, line + 1]
    state.md.block.tokenize(state, line + 1, stop)
    state.push("titled_close", "div", -1)
    state.blkIndent, state.lineMax = outer
    state.line = stop
    return True


_PARSER = make_parser(max_nesting=3 * MAX_DEPTH)
_PARSER.core.ruler.disable("inline")
_PARSER.block.ruler.before("table", "limits", _check_limits)
_PARSER.block.ruler.before("lheading", "hidden_line", _hidden_line)
_PARSER.block.ruler.before(
    "fence", "titled", _indented_block, {"alt": ["paragraph", "reference", "blockquote", "list"]}
)
