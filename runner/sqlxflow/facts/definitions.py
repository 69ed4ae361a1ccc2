"""What a user's DDL says of a table: its definition, its alterations and its policies."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.outline.nesting import Items, clauses, inside, key, nest, split
from sqlxflow.facts.statements import Statement
from sqlxflow.facts.tokens import text_of
from sqlxflow.googlesql.lexer import Token, find, key_at
from sqlxflow.googlesql.splitter import Segment, table_key

_CREATE_POLICY = re.compile(
    r"CREATE\s+(OR\s+REPLACE\s+)?ROW\s+ACCESS\s+POLICY\b(\s+IF\s+NOT\s+EXISTS)?", re.IGNORECASE
)


class Alteration(NamedTuple):
    """`ALTER TABLE t ADD COLUMN x INT64` gives the verb `ADD COLUMN` and the name `x`."""

    verb: str
    name: str
    # The token before which `IF NOT EXISTS` would stand, if it has none.
    bare: Token | None
    tokens: list[Token]

    @property
    def text(self) -> str:
        return text_of(self.tokens)

    @property
    def reshapes(self) -> bool:
        """Tell whether it gives a column or the table another name, or a column another type."""
        retypes = self.verb == "ALTER COLUMN" and "SET DATA TYPE" in self.text.upper()
        return retypes or self.verb in ("RENAME COLUMN", "RENAME TO")


class PolicyChange(NamedTuple):
    """A statement about a row access policy. The verb is CREATE, DROP or DROP ALL."""

    verb: str
    # In lower case.
    name: str
    # Where the words before the name end.
    head_end: int
    step: Segment


class Definition(NamedTuple):
    """`CREATE TABLE name [PARTITION BY ...] [CLUSTER BY ...] [OPTIONS (...)] AS query`."""

    partition_by: str
    cluster_by: str
    options: dict[str, str]
    query: Sql


def alterations(steps: Iterable[Segment], table: str) -> Iterator[Alteration]:
    for step in steps:
        if step.verb != "ALTER" or "TABLE" not in step.head or step.target != table:
            continue
        changes = step.tokens[step.after_target :]
        outer = {item.start for item in nest(changes) if item.key == ","}
        commas = [index for index, token in enumerate(changes) if token.start in outer]
        for start, end in pairwise([-1, *commas, len(changes)]):
            tokens = changes[start + 1 : end]
            if rest := [token for token in tokens[2:] if token.key not in ("IF", "NOT", "EXISTS")]:
                verb, bare = f"{tokens[0].key} {tokens[1].key}", tokens[2].key != "IF"
                yield Alteration(verb, rest[0].text.strip("`"), tokens[2] if bare else None, tokens)


def bare_index(step: Segment, table: str) -> Token | None:
    """The word INDEX of a statement that creates one on the table, with no IF NOT EXISTS."""
    tokens = step.tokens
    is_bare = (step.verb, key_at(tokens, 2)) == ("CREATE", "INDEX") and key_at(tokens, 3) != "IF"
    return tokens[2] if is_bare and _table_after_on(step) == table else None


def policy_change(step: Segment, table: str) -> PolicyChange | None:
    words = " ".join(token.key for token in step.tokens[:6])
    if "ROW ACCESS POLIC" not in words or _table_after_on(step) != table:
        return None
    on, verb = find(step.tokens, 0, "ON"), "DROP ALL" if words.startswith("DROP ALL") else step.verb
    return PolicyChange(verb, step.tokens[on - 1].parts[0], step.tokens[on - 2].end, step)


def dynamic_policies(step: Segment, name: str) -> list[tuple[int, int]]:
    """Where `EXECUTE IMMEDIATE` says CREATE ROW ACCESS POLICY, for the table of this short name."""
    if step.verb != "EXECUTE" or not any(name in token.text for token in step.tokens):
        return []
    return [
        (token.start + found.start(), token.start + found.end())
        for token in step.tokens
        if token.kind == "string"
        for found in _CREATE_POLICY.finditer(token.text)
    ]


def data_policy_statements(statements: list[Statement], table: str) -> list[Statement]:
    """Those that give the table's columns data policies, after those that they need."""
    plain = [(each, each.steps[0]) for each in statements if not each.steps[0].in_block]
    setting = [
        each
        for each, step in plain
        if any(alterations([step], table))
        and any(token.key in ("DATA_POLICIES", "DATA_GOVERNANCE_TAGS") for token in step.tokens)
    ]
    creating = [
        each
        for each, step in plain
        if step.verb == "CREATE" and key_at(step.tokens, len(step.head)) == "DATA_POLICY"
    ]
    return [*creating, *setting] if setting else []


def kinds_created(statement: Statement, table: str) -> set[str]:
    """The words before the name where it creates the table: CREATE, EXTERNAL, TABLE."""
    creating = (s for s in statement.steps if s.verb == "CREATE" and s.target == table)
    return {word for step in creating for word in step.head}


def only_defines(statement: Statement) -> bool:
    """Tell whether it makes a function, a view or an empty table, and may do so twice."""
    step = statement.steps[0]
    head, is_bare = set(step.head), find(step.tokens, 0, "AS") == len(step.tokens)
    if step.in_block or step.verb != "CREATE" or not head & {"REPLACE", "EXISTS"}:
        return False
    return bool(head & {"FUNCTION", "VIEW"}) or ("EXISTS" in head and is_bare)


def column_list(statement: Statement) -> str:
    """What follows the name in `CREATE TABLE name (columns) ...`, if that has no query."""
    step = statement.steps[0]
    rest = step.tokens[step.after_target :]
    if step.in_block or key_at(rest, 0) != "(" or find(rest, 0, "AS") < len(rest):
        return ""
    return statement.between(rest[0].start, rest[-1].end).text


def definition(statement: Statement) -> Definition | None:
    def text(items: Items) -> str:
        return statement.between(items[0].start, items[-1].end).text if items else ""

    step = statement.steps[0]
    tokens, end = step.tokens, find(step.tokens, step.after_target, "AS")
    if step.in_block or "TABLE" not in step.head or end + 1 >= len(tokens):
        return None
    words = ("PARTITION", "CLUSTER", "OPTIONS", "WITH", "DEFAULT")
    said = dict(clauses(nest(tokens[step.after_target : end]), words))
    if said[""] or said.keys() & {"WITH", "DEFAULT"}:
        return None
    options = (each for each in split(inside(said.get("OPTIONS", ()), 0), ",") if key(each, 2))
    return Definition(
        text(said.get("PARTITION", ())[1:]),
        text(said.get("CLUSTER", ())[1:]),
        {each[0].text: text(each[2:]) for each in options},
        statement.between(tokens[end + 1].start, tokens[-1].end),
    )


def _table_after_on(step: Segment) -> str:
    """Return the table of `CREATE ... name ON table`, as `table_key` writes it."""
    tokens, index = step.tokens, find(step.tokens, 0, "ON") + 1
    while key_at(tokens, index + 1) in ("-", "."):
        index += 2
    return table_key(tokens[index]) if index < len(tokens) else ""
