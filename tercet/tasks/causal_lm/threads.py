"""Gives each dialogue a row with its `messages`, where an export has a row for each message, or a tree of replies."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ...data.cells import as_number, plain_name
from ...data.readers.verdicts import as_verdict
from ...data.sources.source import DataCounts
from ...data.tables.table import Row, Table, as_table, numbered_names
from ...errors import TercetError
from .messages import CONTENT_FIELDS, ROLE_FIELDS, SPEAKERS, holds_messages

_THREAD_COLUMNS = tuple(
    f"{name}_id" for name in ("conversation", "dialogue", "dialog", "chat", "session", "thread", "conv", "ticket")
)
_ORDER_COLUMNS = ("turn", "turn_id", "turn_index", "position", "order")
_LINKS = ("message_id", "parent_id", "replies", "rank", "deleted", "review_result")

Node = dict[str, Any]  # a message of OpenAssistant, with its `replies`


def holds_threads(table: Table) -> bool:
    """Return whether the rows are trees, or messages that are linked into dialogues."""
    names = {plain_name(column.name) for column in table.columns}
    is_linked = table.source.one_of_several or not names.isdisjoint((*_THREAD_COLUMNS, "parent_id"))
    return _holds_trees(table) or _holds_lists(table) or _is_chatgpt(table) or (is_linked and _is_a_log(table))


def with_joined_threads(table: Table) -> Table:
    """Return a table with a row for each dialogue. A table that has such rows already is returned as it is."""
    source = table.source
    rows: Iterator[Row]
    if source.columns:
        return table
    if _holds_trees(table):
        rows = (path for row in table.rows for path in _best_paths(row.where, row.get("prompt"), source.counts))
    elif _holds_lists(table):
        rows = (Row(row.where, {"messages": list(row.cells.values())}) for row in table.rows)
    elif _is_chatgpt(table):
        rows = source.map_rows(_shown_branch, table.rows)
    elif not _is_a_log(table):
        return table
    elif {"message_id", "parent_id"} <= {column.name for column in table.columns}:
        rows = (path for root in _link(table) for path in _best_paths(root.where, root.cells, source.counts))
    else:
        rows = _grouped(table)
    return as_table(source, None, rows)


def _holds_trees(table: Table) -> bool:
    return any(isinstance(root := row.cells.get("prompt"), Mapping) and "replies" in root for row in table.sample[:1])


def _holds_lists(table: Table) -> bool:
    """Return whether each row is a bare list of messages, whose items have become numbered columns."""
    is_numbered = [column.name for column in table.columns] == numbered_names(len(table.columns))
    return is_numbered and any(holds_messages(list(row.cells.values())) for row in table.sample[:1])


def _is_chatgpt(table: Table) -> bool:
    return {"mapping", "current_node"} <= {column.name for column in table.columns}


def _is_a_log(table: Table) -> bool:
    """Return whether each row is one message."""
    roles = [column for column in table.columns if column.name in ROLE_FIELDS]
    speakers = [{SPEAKERS.get(value.lower()) for value in column.values} for column in roles]
    has_content = any(column.name in CONTENT_FIELDS for column in table.columns)
    return has_content and any(found >= {"user", "assistant"} for found in speakers)


def _grouped(table: Table) -> Iterator[Row]:
    """Join the messages that have one id, also where dialogues overlap. Without ids, the file is one dialogue."""
    names = {plain_name(column.name): column.name for column in table.columns}
    key, order = (
        next((names[name] for name in usual if name in names), "") for usual in (_THREAD_COLUMNS, _ORDER_COLUMNS)
    )
    table.source.say(f"each row is a message{f', and column {key} joins them into dialogues' if key else ''}")
    threads = defaultdict(list)
    for row in table.rows:
        threads[str(row.cells.pop(key, ""))].append(row)
    for rows in threads.values():
        rows.sort(key=lambda row: as_number(row.cells.pop(order, 0)) or 0)
        messages = [
            {name: cell for name, cell in row.cells.items() if cell != "" or name in CONTENT_FIELDS} for row in rows
        ]
        yield Row(rows[0].where, {"messages": messages})


def _link(table: Table) -> list[Row]:
    """Give each message its `replies`, and return the messages that start a tree."""
    rows = list(table.rows)
    replies: dict[str, list[Node]] = {row.text("message_id"): [] for row in rows}
    if len(replies) < len(rows):
        raise TercetError(f"{table.source}: each message needs a `message_id` of its own.")
    roots = []
    for row in rows:
        row.cells["replies"] = replies[row.text("message_id")]
        if not (parent := row.cells.get("parent_id")):
            roots.append(row)
        elif str(parent) in replies:
            replies[str(parent)].append(row.cells)
        else:
            table.source.counts.skipped["branches whose parent is not in the file"] += 1
    return roots


def _best_paths(where: str, root: Any, counts: DataCounts) -> Iterator[Row]:
    """Yield each path through the best-ranked replies. A reply that several paths share is learnt in the first."""
    pending: list[tuple[list[Node], Node]] = [([], node) for node in _best(where, [root], counts)]
    while pending:
        earlier, node = pending.pop()
        path = [*earlier, {name: value for name, value in node.items() if name not in _LINKS}]
        replies = _best(where, node.get("replies") or [], counts)
        if not replies:
            yield Row(where, {"messages": path})
        context = [message | {"weight": 0} for message in path] if len(replies) > 1 else []
        pending += reversed([(context if number else path, reply) for number, reply in enumerate(replies)])


def _best(where: str, nodes: Any, counts: DataCounts) -> list[Node]:
    if not isinstance(nodes, list) or not all(isinstance(node, dict) for node in nodes):
        raise TercetError(f"{where}: a `prompt` and its `replies` must be messages.")
    kept = [
        node
        for node in nodes
        if not as_verdict(node.get("deleted")) and as_verdict(node.get("review_result")) is not False
    ]
    ranks = [as_number(node.get("rank")) if node.get("role") == "assistant" else None for node in kept]
    best = min((rank for rank in ranks if rank is not None), default=None)
    kept = [node for node, rank in zip(kept, ranks, strict=True) if rank == best]
    counts.skipped["branches that are deleted, failed their review, or rank below another"] += len(nodes) - len(kept)
    return kept


def _shown_branch(row: Row) -> Row:
    """Read ChatGPT's export. The branch that ends at `current_node` has the replies that the user kept."""
    messages = []
    try:
        nodes = dict(row.cells.pop("mapping"))
        key = row.cells.pop("current_node")
        while key:
            node = nodes.pop(key)
            key = node.get("parent")
            if (message := node.get("message")) and (content := message["content"]).get("parts") != [""]:
                if message.get("recipient", "all") != "all":
                    raise TercetError(f"{row.where}: this uses ChatGPT's own tools. --skip_bad_rows leaves it out.")
                role, weight = message["author"]["role"], message.get("weight")
                messages.append({"role": role, "content": content.get("parts", [content]), "weight": weight})
    except TercetError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise TercetError(f"{row.where}: this is no conversation of ChatGPT, with a `mapping` of nodes.") from error
    return Row(row.where, row.cells | {"messages": messages[::-1]})
