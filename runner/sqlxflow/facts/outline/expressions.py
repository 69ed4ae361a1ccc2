"""Reads an expression into a term. It checks no syntax: what it cannot tell apart is `other`."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlxflow.facts.outline.nesting import (
    Group,
    Items,
    clauses,
    conjuncts,
    index_of,
    inside,
    is_name,
    is_query,
    key,
    name_of,
    split,
)
from sqlxflow.facts.outline.terms import (
    AGGREGATES,
    CLOCKS,
    COMPARISONS,
    DIFFERENCES,
    EVERY,
    NONE,
    Locus,
    Relation,
    Term,
    either,
)

_TYPES = frozenset({"DATE", "DATETIME", "TIMESTAMP", "TIME", "NUMERIC", "BIGNUMERIC", "JSON"})
_AFTER_ARGUMENTS = ("IGNORE", "RESPECT", "HAVING", "ORDER", "LIMIT")
_UNSTEADY_JAVASCRIPT = re.compile(r"\brandom\b|\bDate\.now\b|\bDate\(\s*\)")
_BEFORE_SIGN = frozenset({"", "+", "-", "*", "/", "INTERVAL"})


@dataclass(eq=False)
class Scope:
    """The names that an expression sees."""

    outer: "Scope | None" = None
    # Each WITH clause, and where its query stands.
    ctes: dict[str, tuple[Relation, Locus | None]] = field(default_factory=dict)
    # The items of FROM, by alias.
    sources: list[tuple[str, Relation]] = field(default_factory=list)
    # The aliases of SELECT, a function's parameters and the elements of UNNEST.
    values: dict[str, Term] = field(default_factory=dict)
    is_function: bool = False
    # What was met while the clauses were read.
    grouped: bool = False
    aggregated: bool = False
    windows: dict[str, Items] = field(default_factory=dict)
    partitions: list[tuple[Term, ...]] = field(default_factory=list)

    def chain(self) -> list["Scope"]:
        found = [self]
        while outer := found[-1].outer:
            found.append(outer)
        return found


class Use(NamedTuple):
    """A name in the text, and what it stands for."""

    place: Locus
    term: Term
    is_variable: bool
    # Where it was found, if the SQL itself shows that.
    scope: Scope | None = None


class Expressions:
    def __init__(self, own_table: str) -> None:
        self.own_table = own_table
        # Which of the action's texts is being read.
        self.text = 0
        self.variables: dict[str, Term] = {}
        self.functions: dict[str, tuple[int, list[str], Items]] = {}
        self.readings: dict[Locus, Term] = {}
        self.uses: list[Use] = []
        # For each subquery, the names that it takes from the query around it.
        self.borrowed: dict[Term, list[Use]] = {}
        # The array behind each column such as `UNNEST(GENERATE_DATE_ARRAY(a, b)) AS day`.
        self.calendars: dict[Term, Term] = {}
        # Each comparison and each difference of two times.
        self.comparisons: list[Term] = []
        self.additions: list[Term] = []

    def query(self, items: Items, outer: Scope) -> Relation:
        raise NotImplementedError

    def place(self, items: Items) -> Locus:
        return Locus(self.text, items[0].start, items[-1].end)

    def term(self, items: Items, scope: Scope) -> Term:
        if not items:
            return Term("NULL")
        found = self._operand(items, scope) if len(items) == 1 else self._logic(items, scope)
        found.place = found.place or self.place(items)
        return found

    def terms(self, items: Items, scope: Scope) -> list[Term]:
        return [self.term(part, scope) for part in split(items, ",")]

    def made(self, op: str, *args: Term) -> Term:
        term = Term(op, args)
        if op in COMPARISONS or op in DIFFERENCES or op == "-":
            self.comparisons.append(term)
        elif op == "+" or op.endswith("_ADD"):
            self.additions.append(term)
        return term

    def _logic(self, items: Items, scope: Scope) -> Term:
        keys = {item.key for item in items}
        if "OR" in keys:
            return Term("OR", [self.term(part, scope) for part in split(items, "OR")])
        if "AND" in keys and len(parts := conjuncts(items)) > 1:
            return Term("AND", [self.term(part, scope) for part in parts])
        if items[0].key == "NOT":
            return Term("NOT", [self.term(items[1:], scope)])
        at = index_of(items, "=", "<", ">", "!", "BETWEEN", "IN", "LIKE", "IS")
        if at < len(items):
            negated = key(items, at - 1) == "NOT"
            left = self.term(items[: at - negated], scope)
            found = self._comparison(left, items[at:], scope)
            return Term("NOT", [found]) if negated else found
        if "|" in keys:
            return Term("||", [self.term(part, scope) for part in split(items, "|")])
        outside = _outside_intervals(items) if "INTERVAL" in keys else range(len(items))
        for signs in (("+", "-"), ("*", "/")):
            for at in reversed(outside[1:]) if keys.intersection(signs) else ():
                if items[at].key in signs and items[at - 1].key not in _BEFORE_SIGN:
                    sides = self.term(items[:at], scope), self.term(items[at + 1 :], scope)
                    return self.made(items[at].key, *sides)
        return self._operand(items, scope)

    def _comparison(self, left: Term, items: Items, scope: Scope) -> Term:
        op, rest = items[0].key, items[1:]
        if op == "BETWEEN":
            at = index_of(rest, "AND")
            low, high = self.term(rest[:at], scope), self.term(rest[at + 1 :], scope)
            return Term("AND", [self.made(">=", left, low), self.made("<=", left, high)])
        if op == "IS":
            after = rest[index_of(rest, "FROM") + 1 :]
            if after:
                test = self.made("!=", left, self.term(after, scope))
            else:
                test = Term("IS", [left]) if rest and rest[-1].key == "NULL" else left
            is_false = bool(rest) and rest[-1].key == "FALSE"
            return Term("NOT", [test]) if (key(rest, 0) == "NOT") != is_false else test
        if op == "IN" and key(rest, 0) == "(" and not is_query(inside(rest, 0)):
            values = self.terms(inside(rest, 0), scope)
            return Term("OR", [self.made("=", left, value) for value in values])
        if op == "IN" and key(rest, 0) == "UNNEST":
            return self.member(left, self.term(inside(rest, 1), scope))
        if op in "<>!" and key(rest, 0) in ("=", ">"):
            op, rest = (op + rest[0].key).replace("<>", "!="), rest[1:]
        return self.made(op, left, self.term(rest, scope))

    def member(self, left: Term, array: Term) -> Term:
        array = array.args[0] if array.op == "alias" else array
        if array.op in ("GENERATE_DATE_ARRAY", "GENERATE_TIMESTAMP_ARRAY") and len(array.args) > 1:
            low, high = array.args[:2]
            return Term("AND", [self.made(">=", left, low), self.made("<=", left, high)])
        if array.op == "list":
            return Term("OR", [self.made("=", left, value) for value in array.args])
        return self.made("IN", left, array)

    def _operand(self, items: Items, scope: Scope) -> Term:
        first, second = items[0], key(items, 1)
        if first.key in ("-", "+") and second:
            signed = self.term(items[1:], scope)
            return Term("negative", [signed]) if first.key == "-" else signed
        if first.key == "INTERVAL" and len(items) > 2:
            return Term("INTERVAL", [self.term(items[1:-1], scope), _word(items[-1:])])
        if first.key in _TYPES and len(items) == 2 and items[1].kind == "string":
            return Term(first.key, [self.term(items[1:], scope)])
        if first.key == "ARRAY" and second == "[":
            return self._operand(items[1:], scope)
        length = 1
        if isinstance(first, Group):
            found = self._group(first, scope)
        elif first.kind == "path" and second == "(":
            length = index_of(items, "OVER") + 2 if key(items, 2) == "OVER" else 2
            found = self._call(items[:length], scope)
        elif first.kind in ("string", "number"):
            found = Term("literal", (), first.text)
        elif first.kind == "variable":
            found = self.variables.get(name := first.text.lower(), Term("unknown", (), name))
        elif is_name(first):
            found = self._name(items[:1], scope)
        else:
            found = Term("NULL") if first.key == "NULL" else _word(items[:1])
        rest = items[length:]
        if key(rest, 0) == "." and len(rest) == 2 and first.kind != "number":
            return _field(found, name_of(rest[1]))
        if key(rest, 0) == "[":
            return Term("field", [found, Term("test", [self.term(rest, scope)])])
        return Term("other", [found, self.term(rest, scope)]) if rest else found

    def _group(self, group: Group, scope: Scope) -> Term:
        if group.key == "CASE":
            parts = [
                (word, self.term(part, scope))
                for word, part in clauses(group.items, ("WHEN", "THEN", "ELSE"))
                if part
            ]
            tests = [term for word, term in parts if word in ("", "WHEN")]
            if parts and not parts[0][0]:
                tests = [self.made("=", tests[0], value) for value in tests[1:]]
            values = [term for word, term in parts if word in ("THEN", "ELSE")]
            return Term("either", [*values, Term("test", tests)])
        if group.key == "(" and is_query(group.items):
            return self._subquery(group, scope)
        values = self._arguments(group.items, scope)
        if group.key == "(" and len(values) == 1:
            return values[0]
        return Term("list" if group.key == "[" else "STRUCT", values)

    def _subquery(self, group: Group, scope: Scope) -> Term:
        earlier, relation = len(self.uses), self.query(group.items, scope)
        values = [term for _, term in relation.columns]
        if len(values) != 1:
            values = [struct(relation)]
        found = Term("subquery", values, relation=relation)
        if not found.leaves and relation.sources:
            # COUNT(*) names no column, and still tells of the table's rows.
            rows = Term("column", (), "*", sources=relation.sources)
            found = Term("subquery", [Term("other", [*values, rows])], relation=relation)
        found.row = frozenset(c for c in found.row if not c.sources & relation.sources)
        found.place = self.place([group])
        self.borrowed[found] = [use for use in self.uses[earlier:] if use.scope in scope.chain()]
        return found

    def _arguments(self, items: Items, scope: Scope) -> list[Term]:
        end = index_of(items, *_AFTER_ARGUMENTS)
        start = key(items, 0) == "DISTINCT"
        found = []
        for part in split(items[start:end], ","):
            value = part[2:] if key(part, 1) == "=>" else part
            found.append(self.term(value[: index_of(value, "AS")], scope))
        # The order is read only for the readings in it.
        self.terms([item for item in items[end:] if item.key not in _AFTER_ARGUMENTS], scope)
        return found

    def _call(self, items: Items, scope: Scope) -> Term:
        name, given = items[0].key.removeprefix("SAFE."), inside(items, 1)
        if name in CLOCKS:
            return self._reading(name, items, self.terms(given, scope))
        if name in ("CAST", "SAFE_CAST"):
            parts = dict(clauses(given[index_of(given, "AS") :], ("AS", "FORMAT", "AT")))
            value = self.term(given[: index_of(given, "AS")], scope)
            pattern = [self.term(parts["FORMAT"], scope)] if "FORMAT" in parts else []
            return Term("CAST", [value, _word(parts.get("AS", ())[:1]), *pattern])
        if name == "EXTRACT":
            parts = dict(clauses(given, ("FROM", "AT")))
            zone = [self.term(parts["AT"][2:], scope)] if "AT" in parts else []
            return Term(name, [_word(parts[""]), self.term(parts.get("FROM", ()), scope), *zone])
        if name in ("ARRAY", "EXISTS") and is_query(given):
            found = self.term(items[1:2], scope)
            return Term(name, [found], relation=found.relation)
        unit = 1 if name.endswith("_TRUNC") or name == "LAST_DAY" else 2 * (name in DIFFERENCES)
        if unit:
            pieces = enumerate(split(given, ","))
            return self.made(
                name, *(_word(p) if n == unit else self.term(p, scope) for n, p in pieces)
            )
        args = self._arguments(given, scope)
        if name == "STRUCT":
            names = (name_of(part[-1]) for part in split(given, ","))
            return struct(Relation(tuple(zip(names, args, strict=False))))
        if name == "IF" and args:
            return Term("either", [*args[1:], Term("test", args[:1])])
        if len(items) > 2:
            return self._over(Term(name, args), items[2:], scope)
        if name.lower() in self.functions:
            return self._inlined(name.lower(), args)
        if "." in name:
            return Term("routine", args, name.replace("`", "").lower())
        found = self.made(name, *args)
        if name in AGGREGATES:
            scope.aggregated = True
            found.row = found.row if scope.grouped else NONE
        return found

    def _over(self, call: Term, items: Items, scope: Scope) -> Term:
        named = scope.windows.get(key(items, 1), ())
        spec = inside(items, 1) or named
        spec = [*scope.windows.get(key(spec, 0), ()), *spec]
        parts = dict(clauses(spec, ("PARTITION", "ORDER", "ROWS", "RANGE")))
        keys = self.terms(parts.get("PARTITION", ())[1:], scope)
        scope.partitions.append(tuple(keys))
        order = self.terms(parts.get("ORDER", ())[1:], scope)
        return Term("over", [call, Term("test", [*keys, *order])])

    def _inlined(self, name: str, args: list[Term]) -> Term:
        # Taken out meanwhile, so that a function that calls itself ends.
        text, parameters, body = function = self.functions.pop(name)
        self.text, text = text, self.text
        given = dict(zip(parameters, args, strict=False))
        found = self.term(body, Scope(values=given, is_function=True))
        self.text, self.functions[name] = text, function
        if not (body and body[0].kind == "string"):
            return Term("alias", [found], name)
        # JavaScript may make anything of its arguments.
        by_chance = [Term("RAND")] if _UNSTEADY_JAVASCRIPT.search(body[0].text) else []
        return Term("alias", [found, Term("test", [*args, *by_chance])], name)

    def _reading(self, name: str, items: Items, zone: list[Term]) -> Term:
        place = self.place(items)
        found = self.readings.setdefault(place, Term(name, zone))
        found.place = place
        return found

    def _name(self, items: Items, scope: Scope) -> Term:
        first, *fields = (p.strip() for p in items[0].text.replace("`", "").lower().split("."))
        found = guess = None
        for each in scope.chain():
            aliased = next((r for alias, r in each.sources if alias == first), None)
            if (
                aliased
                and fields
                and first not in each.values
                and (found := aliased.get(fields[0]))
            ):
                del fields[0]
                break
            named = (relation.named(first) for _, relation in each.sources)
            found = each.values.get(first) or next(filter(None, named), None)
            found = found or (whole_row(aliased) if aliased and not fields else None)
            # No schema says whether an inner table has such a column. It does, unless the outer
            # query's is a plain value, such as a window's start or a calendar's day.
            is_plain = not (found and found.row and each.sources) or found in self.calendars
            if found and guess and (self._is_own(guess) or not is_plain):
                found = guess
            if found:
                break
            rest = tuple(open_ for _, relation in each.sources for open_ in relation.rest)
            guess = guess or Relation(rest=rest).get(first)
        if not found and items[0].key in CLOCKS:
            return self._reading(items[0].key, items, [])
        is_variable = not found and first in self.variables
        where = each if found and found is not guess else None
        found = found or self.variables.get(first) or guess or Term("unknown", (), first)
        for name in fields:
            found = _field(found, name)
        found = Term("alias", [found], first) if is_variable else found
        self.uses.append(Use(self.place(items), found, is_variable, where))
        return found

    def _is_own(self, column: Term) -> bool:
        return any(source.table == self.own_table for source in column.sources)


def struct(relation: Relation) -> Term:
    return Term("STRUCT", [term for _, term in relation.columns], relation=relation)


def whole_row(relation: Relation) -> Term:
    """As `TO_JSON_STRING(t)` takes it."""
    rest = [Term("column", (), EVERY, sources=frozenset({source})) for source, _ in relation.rest]
    return Term("STRUCT", [*(term for _, term in relation.columns), *rest], relation=relation)


def _field(whole: Term, name: str) -> Term:
    inner = whole.plain
    if inner.op == "either":
        return either(_field(arg, name) for arg in inner.args)
    known = inner.op == "STRUCT" and inner.relation and inner.relation.get(name)
    return known or Term("field", [whole], name)


def _outside_intervals(items: Items) -> list[int]:
    """The sign in `INTERVAL n + 1 DAY` is the interval's own, which ends with its unit."""
    found, is_inside = [], False
    for at, item in enumerate(items):
        found += [at] * (not is_inside)
        is_unit = item.kind == "path" and at and items[at - 1].key not in _BEFORE_SIGN - {""}
        is_inside = item.key == "INTERVAL" or (is_inside and not is_unit)
    return found


def _word(items: Items) -> Term:
    """A type or a part of a date, such as `WEEK(MONDAY)`."""
    return Term("word", (), " ".join(i.key for i in (*items[:1], *inside(items, 1))))
