"""Parses a query or an expression with sqlglot, leaving calls and UNNEST as they were written."""

import re
from typing import Any, ClassVar

from sqlglot import TokenType, exp, parser
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token

from sqlxflow.googlesql import lexer
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.nesting import check_depth, room_to_recurse
from sqlxflow.googlesql.punctuation import check_punctuation
from sqlxflow.googlesql.shortcuts import Shortcuts
from sqlxflow.googlesql.sqlglot_tokens import tokens_for_parser
from sqlxflow.googlesql.types import Type, from_syntax
from sqlxflow.googlesql.unreadable import unreadable_clause, without_unreadable_calls

_DIALECT = BigQuery()
_PARTS: dict[type, tuple[str, ...]] = {
    exp.Column: ("catalog", "db", "table", "this"),
    exp.Table: ("catalog", "db", "this"),
    exp.Dot: ("this", "expression"),
}


class _Parser(Shortcuts):
    SUPPORTS_IMPLICIT_UNNEST: ClassVar = False
    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        "ARRAY": lambda self: self._parse_array_subquery(),
        "CAST": lambda self: self._parse_plain_cast(exp.Cast),
        "SAFE_CAST": lambda self: self._parse_plain_cast(exp.TryCast),
        "EXTRACT": lambda self: self._parse_extract(),
    }
    # sqlglot would read `j.array[1]` and `list[1]` as arrays of one element.
    ARRAY_CONSTRUCTORS: ClassVar[dict[str, Any]] = {}
    EXTRACT_FUNCTIONS: ClassVar[dict[str, Any]] = {}
    TYPE_LITERAL_PARSERS: ClassVar[dict[Any, Any]] = {
        exp.DType.JSON: lambda self, this, to: self._parse_json_literal(this, to)
    }

    def _parse_type(self, *args: Any, **kwargs: Any) -> exp.Expr | None:
        # sqlglot would try `DATE(...)` as a type first, and so take twice as long for each level.
        kind = self._curr.token_type
        is_call = kind in self.TYPE_TOKENS and self._next.token_type == TokenType.L_PAREN
        if is_call and kind != TokenType.INTERVAL:
            return self._parse_column()
        return super()._parse_type(*args, **kwargs)

    def _parse_unnest(self, with_alias: bool = True) -> exp.Unnest | None:
        return parser.Parser._parse_unnest(self, with_alias)

    def _parse_column_ops(self, this: exp.Expr | None) -> exp.Expr | None:
        # BigQueryParser's own loses whatever follows a call with SAFE or NET.
        return parser.Parser._parse_column_ops(self, this)

    def _parse_table(self, *args: Any, **kwargs: Any) -> exp.Expr | None:
        table = super()._parse_table(*args, **kwargs)
        if not isinstance(table, exp.Table) or not self._match_text_seq("WITH", "OFFSET"):
            return table
        # `FROM t, t.items WITH OFFSET`, which sqlglot reads only with UNNEST.
        first, *rest = path_of(table) or [""]
        self._match(TokenType.ALIAS)
        offset = self._parse_id_var(any_token=False, tokens=self.UNNEST_OFFSET_ALIAS_TOKENS)
        return exp.Unnest(
            expressions=[exp.column(first, fields=rest)],
            alias=exp.TableAlias(columns=[exp.to_identifier(table.alias_or_name)]),
            offset=offset or exp.to_identifier("offset"),
        )

    def _parse_join(self, *args: Any, **kwargs: Any) -> exp.Join | None:
        bare = self._curr.token_type == TokenType.JOIN
        join = super()._parse_join(*args, **kwargs)
        # sqlglot would turn a forgotten ON into a cross join.
        if join and bare:
            join.set("kind", None)
        return join

    def _parse_plain_cast(self, kind: type[exp.Cast]) -> exp.Cast:
        # sqlglot would turn a FORMAT into a call of its own.
        value = self._parse_assignment()
        if not self._match(TokenType.ALIAS):
            self.raise_error("Expected AS after CAST")
        to = self._parse_types()
        pattern = self._parse_bitwise() if self._match(TokenType.FORMAT) else None
        return self.expression(kind(this=value, to=to, format=pattern))

    def _parse_json_literal(self, this: exp.Expr, to: exp.DataType) -> exp.Expr:
        # In `JSON '{"a": 1}'.a`, sqlglot would take the field of the string.
        literal = this
        while not isinstance(literal, exp.Literal):
            literal = literal.this
        typed = literal.replace(exp.Cast(this=literal.copy(), to=to))
        return typed if literal is this else this

    def _parse_array_subquery(self) -> exp.Array:
        # Unmarked, ARRAY((SELECT ...)) could not be told from [(SELECT ...)].
        node = self.expression(exp.Array(expressions=[self._parse_statement()]))
        node.meta["subquery"] = True
        return node


def parse(text: str) -> exp.Expr:
    """Parse one statement."""
    trees = [tree for tree in _trees(text, None) if not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1:
        raise Invalid("Syntax error: expected one statement")
    return trees[0]


def parse_expression(text: str) -> exp.Expr:
    return _trees(text, exp.Condition)[0]


def parse_type(text: str) -> Type:
    return from_syntax(_trees(text, exp.DataType)[0])


def _trees(text: str, kind: type[exp.Expr] | None) -> list[exp.Expr]:
    words = lexer.tokenize(text)
    check_depth(words)
    try:
        with room_to_recurse():
            found = _parsed(text, tokens_for_parser(text, words), kind)
    except ParseError as error:
        if (readable := without_unreadable_calls(text, words)) != text:
            return _trees(readable, kind)
        if unreadable := unreadable_clause(words):
            raise unreadable from None
        raise _first_fault(error, text, words) from None
    if opening := check_punctuation(words, has_pipes="|>" in text):
        raise Invalid(f'Syntax error: "{opening.text}" is not closed', opening.line)
    trees = [tree for tree in found if tree is not None]
    if not trees:
        raise Invalid("Syntax error: unexpected end of statement")
    return trees


def _parsed(text: str, tokens: list[Token], kind: type[exp.Expr] | None) -> list[exp.Expr | None]:
    reader = _Parser(dialect=_DIALECT)
    try:
        return reader.parse_into(kind, tokens, text) if kind else reader.parse(tokens, text)
    except ParseError as error:
        if "recursion depth" in str(error):
            raise RecursionError from None
        raise


def _first_fault(error: ParseError, text: str, words: list[lexer.Token]) -> Invalid:
    first = error.errors[0] if error.errors else {}
    line = first.get("line") or 0
    try:
        check_punctuation(words, has_pipes="|>" in text)
    except Invalid as fault:
        # It says more than sqlglot does, unless it is about something further on.
        if not line or fault.line <= line + 1:
            return fault
    return Invalid(f'Syntax error near "{first.get("highlight", "")}": {_reason(first)}', line)


def _reason(error: dict[str, Any]) -> str:
    reason = str(error.get("description", ""))
    if reason.startswith("Required keyword"):
        return "something is missing"
    return re.sub(r" but got .*", "", reason, flags=re.DOTALL)


def line_of(node: exp.Expr) -> int:
    """Return the line of the node's first word that has one, or 0."""
    first = node.args.get("this")
    if isinstance(first, exp.Identifier) and (line := first.meta_get("line")):
        return int(line)
    return next((line for part in node.dfs() if (line := part.meta_get("line"))), 0)


def path_of(node: exp.Expr) -> list[str] | None:
    """Return the names of `a.b.c`, or None for any other expression."""
    if isinstance(node, exp.Identifier):
        return [node.name]
    keys = _PARTS.get(type(node))
    if keys is None:
        return None
    names: list[str] = []
    for part in filter(None, map(node.args.get, keys)):
        path = [part.args["this"]] if type(part) is exp.Identifier else path_of(part)
        if path is None:
            return None
        names += path
    return names


def table_path(node: exp.Table) -> tuple[str, ...]:
    return tuple(".".join(path_of(node) or [part.name for part in node.parts]).split("."))


def only(node: exp.Expr, *known: str) -> None:
    """Reject a node that has a clause which its translation would ignore."""
    for key, value in node.args.items():
        if value and key not in known:
            clause = key.strip("_").replace("_", " ").upper()
            raise Unsupported(f"{clause} in {node.key.upper()}", line_of(node))
