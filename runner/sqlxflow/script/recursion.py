"""BigQuery takes `WITH RECURSIVE` only at the top of a query: in no subquery, and in no MERGE."""

from collections.abc import Iterable

from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.statements import Statement, excerpt, recursive_clause
from sqlxflow.script.layout import Piece, indented, joined


def selecting(head: Piece, query: Statement, tail: Iterable[Piece], mark: str = "") -> Sql:
    """Write `head FROM (query` and then `tail`, which closes the parenthesis.

    `mark` is a comment for the top of the query.
    """
    sql = query.sql
    if (clause := recursive_clause(query)) is None:
        own = joined([mark and f"-- {mark}", sql], query.line)
        return joined([head, "FROM (", indented(own), *tail], query.line)
    start, end = clause
    before = excerpt(sql, 0, len(sql.text[:start].rstrip()))
    after = excerpt(sql, len(sql.text) - len(sql.text[end:].lstrip()), len(sql.text))
    rest = [before, after] if before.text else [after]
    return joined([excerpt(sql, start, end), head, "FROM (", *rest, *tail], query.line)
