"""Expressions with their names resolved: a variable or a CTE's column stands for its value."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

CLOCKS = frozenset({"CURRENT_DATE", "CURRENT_TIMESTAMP", "CURRENT_DATETIME", "CURRENT_TIME"})
CHANCE = frozenset({"RAND", "GENERATE_UUID"})
COMPARISONS = frozenset({"=", "!=", "<", "<=", ">", ">=", "IN", "LIKE"})
DIFFERENCES = frozenset({"DATE_DIFF", "DATETIME_DIFF", "TIMESTAMP_DIFF", "TIME_DIFF"})
AGGREGATES = frozenset(
    """
    MAX MIN SUM AVG COUNT COUNTIF ANY_VALUE ARRAY_AGG STRING_AGG LOGICAL_AND LOGICAL_OR MAX_BY
    MIN_BY APPROX_COUNT_DISTINCT APPROX_QUANTILES ARRAY_CONCAT_AGG STDDEV VARIANCE
    """.split()  # noqa: SIM905
)
# These give one of their arguments. `either` is a CASE, a UNION or a variable set in a branch.
CHOICES = frozenset({"either", "COALESCE", "IFNULL", "GREATEST", "LEAST"})
EPOCHS = {"SECONDS": 10**6, "MILLIS": 10**3, "MICROS": 1}

_NO_TIME = COMPARISONS | DIFFERENCES | {"AND", "OR", "NOT", "IS", "EXISTS", "COUNT", "test"}
_SAME_TIME = CHOICES | frozenset(
    """
    alias subquery field list over STRUCT ARRAY NULLIF MAX MIN ANY_VALUE ARRAY_AGG FIRST_VALUE
    LAST_VALUE LAG LEAD TIMESTAMP DATETIME TIME STRING CONCAT || FORMAT TO_JSON TO_JSON_STRING
    JSON_OBJECT UNIX_SECONDS UNIX_MILLIS UNIX_MICROS TIMESTAMP_SECONDS TIMESTAMP_MILLIS
    TIMESTAMP_MICROS PARSE_TIMESTAMP PARSE_DATETIME
    """.split()  # noqa: SIM905
)
_SHOWS_MINUTES = re.compile(r"%(?:[MSTXRcs]|E.S)")
_YEAR = re.compile(r"\d{4}")
# The name of a `column` that stands for all of its table's.
EVERY = "(every column)"
NONE: frozenset["Term"] = frozenset()


class Locus(NamedTuple):
    # Which of the action's texts, and the characters in it.
    text: int
    start: int
    end: int

    def holds(self, inner: "Locus") -> bool:
        return self.text == inner.text and self.start <= inner.start and inner.end <= self.end


@dataclass(frozen=True, eq=False)
class Source:
    """One appearance of a table in a FROM. A join of a table with itself has two."""

    # `project.dataset.name`, in lower case.
    table: str


class Term:
    """`op` is a function or an operator in upper case, or one of our own kinds in lower case.

    A `column` has its name as `text`, and the tables that it may belong to as `sources`.
    A `literal` or a `word` (such as DAY) has its text. A reading of the clock has its function.
    """

    __slots__ = (
        *("args", "as_is", "leaves", "op", "place", "relation"),
        *("row", "shape", "sources", "text", "times"),
    )

    def __init__(
        self,
        op: str,
        args: Iterable["Term"] = (),
        text: str = "",
        *,
        sources: frozenset[Source] = frozenset(),
        relation: "Relation | None" = None,
    ) -> None:
        self.op, self.args, self.text = op, tuple(args), text
        self.sources, self.relation = sources, relation
        self.place: Locus | None = None
        # Equal for terms that are written alike.
        self.shape: int = hash((op, text, *(arg.shape for arg in self.args)))
        notable = op in ("column", "unknown", "MAX", "routine") or op in CLOCKS or op in CHANCE
        own = frozenset({self}) if notable or (op == "literal" and _YEAR.search(text)) else NONE
        # The columns, readings, dates and so on that it is made of.
        self.leaves: frozenset[Term] = own.union(*(arg.leaves for arg in self.args))
        # The columns that make it differ from row to row.
        self.row: frozenset[Term] = own if op == "column" else _all(a.row for a in self.args)
        # The leaves that it is still a date or a time of: `DATE(seen) - 1`, but not `seen > x`.
        self.times: frozenset[Term] = (
            NONE if op in _NO_TIME else own.union(*(arg.times for arg in self.args))
        )
        # The readings whose time it holds as it is.
        self.as_is: frozenset[Term] = _all(arg.as_is for arg in self.args if self._keeps_time())
        if op in CLOCKS and op != "CURRENT_DATE":
            self.as_is = own

    def _keeps_time(self) -> bool:
        if self.op == "CAST":
            return self.word(1) != "DATE" and (len(self.args) < 3 or "MI" in self.word(2))
        if self.op in ("FORMAT_TIMESTAMP", "FORMAT_DATETIME", "FORMAT_TIME"):
            return bool(_SHOWS_MINUTES.search(self.args[0].text))
        if self.op.endswith("_TRUNC"):
            return self.word(1).endswith("SECOND")
        if self.op == "EXTRACT":
            return self.word(0) in ("DATETIME", "TIME")
        return self.op in _SAME_TIME

    @property
    def plain(self) -> "Term":
        """What a variable, a temporary function or a subquery stands for."""
        return self.args[0].plain if self.op in ("alias", "subquery") else self

    def word(self, index: int) -> str:
        return self.args[index].text.upper() if index < len(self.args) else ""

    @property
    def readings(self) -> list["Term"]:
        return [leaf for leaf in self.leaves if leaf.op in CLOCKS]

    def walk(self, filters: bool = False) -> Iterator["Term"]:
        """Yield each of its parts once, itself first. `filters` adds those of its subqueries."""
        queue, seen = [self], {self}
        for term in queue:
            yield term
            inner = (*term.args, *term.relation.filters) if filters and term.relation else term.args
            queue += (arg for arg in inner if arg not in seen)
            seen.update(inner)

    @property
    def row_sources(self) -> frozenset[Source]:
        return frozenset().union(*(column.sources for column in self.row))

    def is_same(self, other: "Term") -> bool:
        """Tell whether both are one expression of one table's row."""
        return self is other or (
            self.shape == other.shape and not self.row_sources.isdisjoint(other.row_sources)
        )

    def replaced(self, new: Callable[["Term"], "Term | None"]) -> "Term":
        """Put what `new` gives in place of the parts that differ from row to row."""

        @cache
        def of(term: Term) -> Term:
            if found := new(term) if term.row else term:
                return found
            args = tuple(map(of, term.args))
            return term if args == term.args else Term(term.op, args, term.text)

        return of(self)


def _all(sets: Iterable[frozenset[Term]]) -> frozenset[Term]:
    return NONE.union(*sets)


def either(terms: Iterable[Term]) -> Term:
    found = list(dict.fromkeys(terms))
    given = [term for term in found if term.op != "NULL"] or found
    return given[0] if len(given) == 1 else Term("either", given)


def conjuncts(term: Term) -> list[Term]:
    return [each for arg in term.args for each in conjuncts(arg)] if term.op == "AND" else [term]


class Grouping(NamedTuple):
    """A GROUP BY, a DISTINCT or an OVER: rows of these tables meet if these keys are equal.

    A LIMIT is one with no keys, and so is a join of a WITH clause with itself.
    """

    sources: frozenset[Source]
    keys: tuple[Term, ...]
    # The filters that the rows have passed by then.
    passed: tuple[Term, ...]


@dataclass(frozen=True)
class Relation:
    """What a query or a table gives."""

    # The columns that the SQL names. One with no name has "".
    columns: tuple[tuple[str, Term], ...] = ()
    # The tables whose other columns come through `*`, each with those that are left out.
    rest: tuple[tuple[Source, frozenset[str]], ...] = ()
    # What each of its rows has passed, on every level. `rows` stands for being a table's row,
    # `union` has one AND for each arm, and `beside` has the filters of an outer join's other side.
    filters: tuple[Term, ...] = ()
    groupings: tuple[Grouping, ...] = ()
    sources: frozenset[Source] = frozenset()
    # It has the distinct values of one column, such as the days that have changed.
    is_list: bool = False

    def named(self, name: str) -> Term | None:
        return next((term for each, term in self.columns if each == name), None)

    def get(self, name: str) -> Term | None:
        sources = frozenset(source for source, left_out in self.rest if name not in left_out)
        return self.named(name) or (Term("column", (), name, sources=sources) if sources else None)


def table(name: str) -> Relation:
    sources = frozenset({source := Source(name)})
    return Relation((), ((source, frozenset()),), (Term("rows", sources=sources),), (), sources)
