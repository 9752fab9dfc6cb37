"""Cuts the code of some parts out of the file that defines them. The file may be a script that also trains."""

import ast
from collections.abc import Collection, Iterable, Iterator

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
# What a constant may call: these functions, and those of these modules.
_HARMLESS_FUNCTIONS = frozenset(
    (
        *("abs", "bool", "dict", "float", "frozenset", "int", "len", "list", "max", "min", "range", "round", "set"),
        *("sorted", "str", "sum", "tuple", "zip", "enumerate", "field", "partial", "TypeVar", "register_part"),
    )
)
_HARMLESS_MODULES = ("math", "torch")
_READS_OR_WRITES = frozenset(("load", "save", "hub", "manual_seed", "from_file"))


class NotPortable(ValueError):
    """Says why a part cannot be loaded without running the rest of its file."""


def extract_parts(code: bytes, class_names: Collection[str]) -> bytes:
    """Return the statements that define and register these classes, with the imports and constants that they use.

    If that is the whole file, it is returned unchanged.
    """
    body = [statement for statement in ast.parse(code).body if not _is_docstring(statement)]
    if missing := set(class_names) - {statement.name for statement in body if isinstance(statement, ast.ClassDef)}:
        raise NotPortable(f"{min(missing)} is not defined at the top level of its file")
    needed = set(class_names)
    kept = [one for one in body if _is_future_import(one) or (_registers(one) and needed & _names(one))]
    while new := [one for one in body if one not in kept and _bound_names(one) & needed.union(*map(_names, kept))]:
        kept += new
    needed = needed.union(*map(_names, kept))
    constants = {name for one in kept if not isinstance(one, ast.Import | ast.ImportFrom) for name in _bound_names(one)}
    classes = {statement.name for statement in kept if isinstance(statement, ast.ClassDef)}
    for statement in body:
        if statement in kept and isinstance(statement, ast.ImportFrom) and statement.level:
            raise NotPortable(f"line {statement.lineno} imports another file of its package")
        if statement in kept and not _is_inert(statement):
            raise NotPortable(f"it depends on line {statement.lineno}, which does work when the file is imported")
        if statement not in kept and _changed_names(statement, classes) & constants:
            raise NotPortable(f"line {statement.lineno} changes something that it uses")
    if len(kept) == len(body):
        return code
    for statement in kept:
        if isinstance(statement, ast.Import | ast.ImportFrom) and not _is_future_import(statement):
            statement.names = [alias for alias in statement.names if _bound_names(alias) & needed]
    return "".join(ast.unparse(statement) + "\n\n" for statement in body if statement in kept).rstrip().encode() + b"\n"


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_future_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and (
        statement.module == "__future__" or statement.names[0].name == "*"
    )


def _registers(statement: ast.stmt) -> bool:
    """Return whether this is `register_part(field, name)(Class)`, written as a call and not as a decorator."""
    call = statement.value if isinstance(statement, ast.Expr | ast.Assign) else None
    return (
        isinstance(call, ast.Call) and isinstance(call.func, ast.Call) and _path(call.func.func)[-1] == "register_part"
    )


def _names(statement: ast.AST) -> set[str]:
    """Return the names that a statement takes from the file. Those that a function sets itself are its own."""
    if isinstance(statement, ast.Name):
        return {statement.id} if isinstance(statement.ctx, ast.Load) else set()
    names = set().union(*map(_names, ast.iter_child_nodes(statement)))
    if isinstance(statement, ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp):
        own_names = set().union(*(_bound_names(loop.target) for loop in statement.generators))
        return (names - own_names) | _names(statement.generators[0].iter)
    if not isinstance(statement, ast.FunctionDef):
        return names
    arguments = {node.arg for node in ast.walk(statement.args) if isinstance(node, ast.arg)}
    declared = {name for node in ast.walk(statement) if isinstance(node, ast.Global) for name in node.names}
    own = arguments.union(*map(_bound_names, statement.body)) - declared
    return (names - own).union(*map(_names, (statement.args, *statement.decorator_list)))


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that run with `node`, which the bodies of functions do not."""
    yield node
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        children = [node.args]
    for child in children:
        yield from _run_on_import(child)


def _bound_names(statement: ast.AST) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.alias):
        return {statement.asname or statement.name.partition(".")[0]}
    if isinstance(statement, ast.Name):
        return {statement.id} if isinstance(statement.ctx, ast.Store) else set()
    if isinstance(statement, ast.comprehension | ast.Lambda):  # these have names of their own
        return set()
    return set().union(*map(_bound_names, ast.iter_child_nodes(statement)))


def _changed_names(statement: ast.stmt, classes: set[str]) -> set[str]:
    """Return the names whose objects a statement may change, as `TABLE[0] = 1` and `SIZES.append(2)` do.

    A call such as `Model(config).save_pretrained(folder)` changes only an instance of one of the `classes`.
    """
    changed = set()
    for node in _run_on_import(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            changed.add(_path(node)[0])
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and len(_path(node.value.func)) > 1:
            on_instance = any(isinstance(inner, ast.Call) for inner in ast.walk(node.value.func))
            changed |= {_path(node.value.func)[0]} - (classes if on_instance else set())
    return changed


def _is_inert(statement: ast.stmt) -> bool:
    if not isinstance(statement, (*_DEFINITIONS, ast.Assign, ast.AnnAssign, ast.Try)) and not _registers(statement):
        return False
    paths = [_path(node.func) for node in _run_on_import(statement) if isinstance(node, ast.Call)]
    return all(
        path[-1] in _HARMLESS_FUNCTIONS or (path[0] in _HARMLESS_MODULES and _READS_OR_WRITES.isdisjoint(path))
        for path in paths
    )


def _path(node: ast.AST) -> list[str]:
    """Return `["torch", "ones"]` for `torch.ones`. Calls and subscripts on the way are passed over."""
    if isinstance(node, ast.Attribute):
        return [*_path(node.value), node.attr]
    if isinstance(node, ast.Call | ast.Subscript):
        return _path(node.func if isinstance(node, ast.Call) else node.value)
    return [node.id if isinstance(node, ast.Name) else ""]
