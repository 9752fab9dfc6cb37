"""Reads instructions in the layout of Alpaca: an instruction, an optional input, and the output."""

from collections.abc import Iterable, Mapping

_INPUT_FIELDS = ("input", "context")  # the second names are those of Dolly
_OUTPUT_FIELDS = ("output", "response")


def alpaca_fields(names: Mapping[str, object]) -> tuple[list[str], str] | None:
    """Return the fields that make up the prompt and the field of the answer, or None for another layout."""
    by_lower_case = {str(name).strip().lower(): name for name in names}
    inputs = [by_lower_case[name] for name in _INPUT_FIELDS if name in by_lower_case]
    outputs = [by_lower_case[name] for name in _OUTPUT_FIELDS if name in by_lower_case]
    if "instruction" not in by_lower_case or not outputs:
        return None
    return [by_lower_case["instruction"], *inputs[:1]], outputs[0]


def join_prompt(parts: Iterable[str]) -> str:
    """Return the instruction and, on a new line, the input if there is one."""
    return "\n".join(filter(None, map(str.strip, parts)))


def alpaca_pair(value: object) -> tuple[str, str] | None:
    """Return the prompt and the answer of an Alpaca object, or None for any other value."""
    if not isinstance(value, Mapping) or not (fields := alpaca_fields(value)):
        return None
    prompt_fields, output_field = fields
    cells = [value[name] for name in (*prompt_fields, output_field)]
    if not all(isinstance(cell, str | int | float | None) for cell in cells):
        return None
    *prompt, output = ("" if cell is None else str(cell).strip() for cell in cells)
    return join_prompt(prompt), output
