"""Hides the tags of templates from a format's parser: those of Liquid, Jinja, Hugo, Vue, PHP and ERB.

A site replaces these tags before it reads its Markdown or HTML. So a tag may stand anywhere, and hold any character.
"""

import re

FILLER = "\ufdd0"  # Unicode keeps this character for a program's own use
FILLED = re.compile(f"{FILLER}+")

# What stands between a pair of tags with one of these names is not prose.
_CODE = (
    "(?:chart|code|code-?block|code-toggle|command|comment|console|graphviz|highlight|javascript|katex|latex|math"
    r"|mermaid|plantuml|prism|schema|script|style|stylesheet|terminal)(?![\w-])"
)


def _tag(opener: str, closer: str) -> str:
    """Return the pattern of a tag. The search ends at the next opener, so an unclosed tag costs little time."""
    return rf"{opener}(?!`)(?:(?!{opener}|{closer}|\n[ ]*```).)*+{closer}"


TEMPLATE_TAG = re.compile(
    "|".join(
        (
            rf"\{{(?<!`\{{)%-?\s*(?P<liquid>{_CODE})(?:(?!\{{%-?\s*(?:end)?(?P=liquid)\b).)*+"
            r"\{%-?\s*end(?P=liquid)\s*-?%\}",
            rf"\{{(?<!`\{{)\{{[<%]\s*(?P<hugo>{_CODE})(?:(?!\{{\{{[<%][\s/]*(?P=hugo)(?![\w-])).)*+"
            r"\{\{[<%]\s*/\s*(?P=hugo)\s*[>%]\}\}",
            _tag(r"\{\{<", r">\}\}"),
            _tag(r"\{\{%", r"%\}\}"),
            r"\{\{(?!`)(?:[^{}]|\{[^{}]*+\})*+\}\}",
            _tag(r"\{%", r"%\}"),
            _tag(r"\{#[\s-]", r"#\}"),
            _tag(r"<\?", r"\?>"),
            _tag("<%", "%>"),
        )
    ),
    re.DOTALL,
)


def without_templates(text: str) -> str:
    """Replace each character of a tag by `FILLER`, so that all positions stay the same."""
    return TEMPLATE_TAG.sub(lambda tag: FILLER * len(tag[0]), text)


def template_tags(text: str) -> list[str]:
    return [tag[0] for tag in TEMPLATE_TAG.finditer(text)]
