"""Short ways to the trees that sqlglot's parser would build.

That parser tries every dialect's syntax at each token. Each method here recognizes what most SQL
is made of, such as a column before a comma, and leaves all else to it. A test compares
the trees with and without them.
"""

from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.parsers.bigquery import BigQueryParser
from sqlglot.tokenizer_core import Token


def _kinds(names: str) -> frozenset[TokenType]:
    return frozenset(TokenType[name] for name in names.split())


# Reading a member of an enum takes as long as a call.
_VAR, _QUOTED, _DOT = TokenType.VAR, TokenType.IDENTIFIER, TokenType.DOT
_AS, _L_PAREN, _SELECT = TokenType.ALIAS, TokenType.L_PAREN, TokenType.SELECT
_NAMES, _LITERALS = _kinds("VAR IDENTIFIER"), _kinds("NUMBER STRING")
_AFTER_ARGUMENT = _kinds("COMMA R_PAREN")
_AFTER_QUERY = _kinds("R_PAREN SENTINEL")
_AFTER_JOINS = _AFTER_QUERY | _kinds("WHERE GROUP_BY ORDER_BY")
_AFTER_ITEM = _AFTER_ARGUMENT | _kinds("FROM SENTINEL")
_AFTER_EXPRESSION = (
    _AFTER_ITEM | _AFTER_JOINS | _kinds("ALIAS WHEN THEN ELSE END ASC DESC LEFT INNER JOIN")
)
# Not `<` or `>`, which may be half of a shift.
_AFTER_COMPARED = _AFTER_EXPRESSION | _kinds("AND OR EQ NEQ LTE GTE")
_AFTER_OPERAND = _AFTER_COMPARED | _kinds(
    "LT GT NOT IS IN LIKE BETWEEN PLUS DASH STAR SLASH DPIPE R_BRACKET"
)
_AFTER_TABLE = _AFTER_JOINS | _kinds("ALIAS VAR COMMA ON USING LEFT INNER JOIN UNION")
_CALLED = BigQueryParser.FUNC_TOKENS - {TokenType.INTERVAL, *BigQueryParser.PRIMARY_PARSERS}
_ODD_CALLS = {_QUOTED, *BigQueryParser.SUBQUERY_PREDICATES}
# These start an argument that may be more than an expression.
_ARGUMENT_STARTS = _kinds("L_PAREN TABLE ALL DISTINCT")


def _identifier(token: Token) -> exp.Identifier:
    """Of a node's place, only the line is ever read."""
    node = exp.Identifier(this=token.text, quoted=token.token_type is _QUOTED)
    node._meta = {"line": token.line}
    return node


class Shortcuts(BigQueryParser):
    TABLE_TERMINATORS: ClassVar = BigQueryParser.TABLE_TERMINATORS | {TokenType.USING}
    # The operand that `_lone_operand` has read and put back: its start, its end and its tree.
    _put_back: tuple[Token, int, exp.Expr | None] | None = None

    def _kind_at(self, ahead: int) -> TokenType:
        index = self._index + ahead
        return self._tokens[index].token_type if index < self._tokens_size else TokenType.SENTINEL

    def _lone_operand(self, ends: frozenset[TokenType]) -> exp.Expr | None:
        """Return an operand that no operator follows. Another is kept, and not parsed twice."""
        first, start = self._curr, self._index
        node = self._parse_unary()
        if node is not None and self._curr.token_type in ends:
            return node
        self._put_back = first, self._index, node
        self._retreat(start)
        return None

    def _plain_column(self) -> exp.Column | None:
        """Read `name` or `table.name`."""
        first, following = self._curr, self._next.token_type
        if first.token_type is not _VAR or first.text.upper() in self.NO_PAREN_FUNCTION_PARSERS:
            return None
        if following in _AFTER_OPERAND:
            self._advance()
            return exp.Column(this=_identifier(first))
        if following is _DOT and self._kind_at(2) is _VAR and self._kind_at(3) in _AFTER_OPERAND:
            self._advance(3)
            return exp.Column(this=_identifier(self._prev), table=_identifier(first))
        return None

    def _plain_call(self) -> exp.Expr | None:
        token, name = self._curr, self._curr.text.upper()
        has_syntax = name in self.FUNCTION_PARSERS or name in self.NO_PAREN_FUNCTION_PARSERS
        if has_syntax or token.token_type in _ODD_CALLS or self._prev.token_type is _DOT:
            return self._parse_function_call()
        self._advance(2)
        call = exp.Anonymous(this=token.text, expressions=self._parse_function_args(alias=True))
        call._meta = {"line": token.line}
        self._match_r_paren()
        return call if self._curr.token_type in _AFTER_OPERAND else self._parse_window(call)

    def _parse_column(self) -> exp.Expr | None:
        return self._plain_column() or super()._parse_column()

    def _parse_unary(self) -> exp.Expr | None:
        token = self._curr
        if put_back := self._put_back:
            self._put_back = None
            if put_back[0] is token:
                self._retreat(put_back[1])
                return put_back[2]
        kind, following = token.token_type, self._next.token_type
        if kind in _LITERALS and following in _AFTER_OPERAND:
            self._advance()
            node = exp.Literal(this=token.text, is_string=kind is TokenType.STRING)
            node._meta = {"line": token.line}
            return node
        if kind is _VAR and (column := self._plain_column()):
            return column
        if following is _L_PAREN and kind in _CALLED and (call := self._plain_call()):
            return call if self._curr.token_type in _AFTER_OPERAND else self._parse_column_ops(call)
        return super()._parse_unary()

    def _parse_disjunction(self) -> exp.Expr | None:
        return self._lone_operand(_AFTER_EXPRESSION) or super()._parse_disjunction()

    def _parse_range(self, this: exp.Expr | None = None, parse_is: bool = False) -> exp.Expr | None:
        lone = None if this else self._lone_operand(_AFTER_COMPARED)
        return lone or super()._parse_range(this, parse_is)

    def _parse_lambda(self, alias: bool = False) -> exp.Expr | None:
        is_odd = self._curr.token_type in _ARGUMENT_STARTS or self._next.token_type in self.LAMBDAS
        lone = None if is_odd else self._lone_operand(_AFTER_ARGUMENT)
        return lone or super()._parse_lambda(alias)

    def _parse_alias(self, this: exp.Expr | None, explicit: bool = False) -> exp.Expr | None:
        kind = self._curr.token_type
        if kind in _AFTER_ITEM:
            return this
        if this is not None and kind is _AS and self._next.token_type in _NAMES:
            self._advance(2)
            return exp.Alias(this=this, alias=_identifier(self._prev))
        return super()._parse_alias(this, explicit)

    def _parse_table_parts(self, *args: Any, **kwargs: Any) -> exp.Table | exp.Dot | None:
        # What ref() writes is most of a project's tables, and sqlglot would build it twice.
        token = self._curr
        parts = token.text.split(".") if token.token_type is _QUOTED else ()
        is_plain = len(parts) == 3 and all(parts) and "INFORMATION_SCHEMA" not in token.text.upper()
        if not is_plain or self._next.token_type not in _AFTER_TABLE:
            return super()._parse_table_parts(*args, **kwargs)
        self._advance()
        catalog, db, this = (exp.Identifier(this=part, quoted=True) for part in parts)
        this._meta = db._meta = catalog._meta = {"line": token.line}
        table = exp.Table(this=this, db=db, catalog=catalog)
        table._meta = {"quoted_table": True}
        return table

    def _parse_table_alias(self, alias_tokens: Any = None) -> exp.TableAlias | None:
        is_named = self._curr.token_type is _AS and self._next.token_type in _NAMES
        if is_named and self._kind_at(2) is not _L_PAREN:
            self._advance(2)
            return exp.TableAlias(this=_identifier(self._prev))
        return super()._parse_table_alias(alias_tokens)

    def _parse_table_joins(self, this: Any, alias_tokens: Any = None) -> Any:
        is_done = self._curr.token_type in _AFTER_JOINS
        return this if is_done else super()._parse_table_joins(this, alias_tokens)

    def _parse_query_modifiers(self, this: Any) -> Any:
        is_done = self._curr.token_type in _AFTER_QUERY
        return this if is_done else super()._parse_query_modifiers(this)

    def _parse_set_operations(self, this: exp.Expr | None) -> exp.Expr | None:
        is_done = self._curr.token_type in _AFTER_QUERY and not isinstance(this, exp.SetOperation)
        return this if is_done else super()._parse_set_operations(this)

    def _parse_statement(self) -> exp.Expr | None:
        # sqlglot would first try to read an expression.
        if self._curr.token_type is _SELECT:
            query: exp.Expr | None = self._parse_query_modifiers(self._parse_select())
            return query
        return super()._parse_statement()
