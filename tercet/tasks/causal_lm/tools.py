"""Turns the definitions and the calls of tools into OpenAI's form, with the arguments as an object."""

from collections.abc import Mapping
from typing import Any

from ...data.cells import JsonNumber, parse_container
from ...errors import TercetError


def to_tools(cell: Any) -> list[dict[str, Any]]:
    """Convert the definitions of tools to OpenAI's form."""
    tools = []
    for item in as_objects(cell or [], "the definitions of tools"):
        declared = item.get("functionDeclarations") or item.get("function_declarations")
        for tool in as_objects(declared or item.get("function") or item, "the definitions of tools"):
            if not isinstance(tool.get("name"), str):
                raise TercetError(f"each tool needs a `name`, which {tool!r:.60} lacks")
            renamed = {"parameters" if name == "input_schema" else name: value for name, value in tool.items()}
            function = {name: value for name, value in renamed.items() if name != "type"}
            tools.append({"type": "function", "function": with_numbers(function)})
    return tools


def to_call(call: Any) -> dict[str, Any]:
    function = (call.get("function") or call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise TercetError(f"each tool call needs a `name`, which {call!r:.60} lacks")
    given: Any = next(
        (function[name] for name in ("arguments", "input", "args", "parameters") if function.get(name)), {}
    )
    arguments = parse_container(given.strip()) if isinstance(given, str) else given
    if not isinstance(arguments, Mapping):
        raise TercetError(f"the arguments of a tool call must be a JSON object, not {given!r:.60}")
    function = {"name": function["name"], "arguments": with_numbers(arguments)}
    call_id = call.get("call_id") or call.get("id")
    return ({"id": call_id} if call_id else {}) | {"type": "function", "function": function}


def as_objects(value: Any, what: str) -> list[Any]:
    """Return a list of objects, which may be given as one object or as JSON."""
    parsed = parse_container(value.strip()) if isinstance(value, str) else value
    objects = list(parsed) if isinstance(parsed, list | tuple) else [parsed]
    objects = list(map(parse_container, objects))
    if not all(isinstance(one, Mapping) for one in objects):
        raise TercetError(f"{what} must be JSON objects, not {value!r:.60}")
    return objects


def with_numbers(value: Any) -> Any:
    """Restore the numbers that the JSON reader keeps as text, so that a model does not learn to quote them."""
    if isinstance(value, Mapping):
        return {name: with_numbers(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(with_numbers, value))
    return float(value) if isinstance(value, JsonNumber) else value
