"""Reads a query into a relation: its columns, and the filters that its rows have passed."""

from dataclasses import replace

from sqlxflow.facts.outline.expressions import Expressions, Scope
from sqlxflow.facts.outline.nesting import (
    Items,
    clauses,
    index_of,
    inside,
    is_name,
    is_query,
    key,
    name_of,
    split,
)
from sqlxflow.facts.outline.terms import Grouping, Locus, Relation, Source, Term, either, table

_CLAUSES = frozenset(
    {"SELECT", "FROM", "WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT"}
)
_JOIN_WORDS = frozenset({"INNER", "CROSS", "LEFT", "RIGHT", "FULL", "OUTER"})
_SET_WORDS = frozenset({"ALL", "DISTINCT", "BY", "NAME", "STRICT", "CORRESPONDING"})
Columns = list[tuple[str, Term]]


class Queries(Expressions):
    def __init__(self, project: str, own_table: str) -> None:
        super().__init__(own_table)
        self.project = project
        self.temporary: dict[str, Relation] = {}
        # The moments of FOR SYSTEM_TIME AS OF, APPENDS and CHANGES.
        self.travels: list[Term] = []
        # For each MAX, the filters of the rows among which it looks.
        self.searches: dict[Term, tuple[Term, ...]] = {}
        # Where a WITH clause is read, and where its query stands. A temporary table has no such.
        self.cte_uses: dict[Locus, Locus | None] = {}
        # Each column of a SELECT that gives one row: its name, and where the SELECT stands.
        self.single_values: dict[Term, tuple[str, Locus]] = {}
        # The same for any column, of the last SELECT that lists it.
        self.listed: dict[Term, tuple[str, Locus]] = {}
        self.tables: set[str] = set()
        # Where each table's name stands.
        self.named_at: dict[Source, Locus] = {}

    def query(self, items: Items, outer: Scope) -> Relation:
        if key(items, 0) == "WITH":
            outer, items = Scope(outer), items[1 + (key(items, 1) == "RECURSIVE") :]
            while key(items, 1) == "AS" and key(items, 2) == "(":
                rows = self.query(inside(items, 2), outer)
                outer.ctes[name_of(items[0])] = rows, self.place(items[2:3])
                items = items[3 + (key(items, 3) == ",") :]
        pipes = [n for n in range(len(items)) if items[n].key == "|" and key(items, n + 1) == ">"]
        ends = [*pipes, len(items)]
        relation = self._set_operation(items[: ends[0]], outer)
        for start, end in zip(pipes, ends[1:], strict=True):
            relation = self._pipe(relation, items[start + 2 : end], outer)
        return relation

    def _set_operation(self, items: Items, outer: Scope) -> Relation:
        cuts = [
            index
            for index, item in enumerate(items)
            if item.key in ("UNION", "INTERSECT", "EXCEPT") and key(items, index + 1) != "("
        ]
        arms, by_name = [], False
        for start, end in zip([-1, *cuts], [*cuts, len(items)], strict=True):
            first = start + 1
            while key(items, first) in _SET_WORDS:
                by_name |= key(items, first) in ("NAME", "CORRESPONDING")
                first += 1
            arm = self._select(items[first:end], Scope(outer))
            if key(items, start) in ("", "UNION"):
                arms.append(arm)
            elif key(items, start) == "EXCEPT":
                absent = Term("NOT", [Term("EXISTS", relation=arm)])
                absent.place = self.place(items[start:end])
                arms[-1] = replace(arms[-1], filters=(*arms[-1].filters, absent))
            if key(items, start) in ("INTERSECT", "EXCEPT"):
                arms[-1] = self.matched(arms[-1], arm, key(items, start))
        return arms[0] if len(arms) == 1 else self.union(arms, by_name)

    def matched(self, rows: Relation, other: Relation, operator: str) -> Relation:
        """The rows that an INTERSECT or an EXCEPT leaves."""
        return rows

    def outer_side(self, rows: Relation) -> Relation:
        """What a LEFT JOIN adds."""
        return rows

    def union(self, arms: list[Relation], by_name: bool = False) -> Relation:
        by_name = by_name or any(arm.rest for arm in arms)
        names = [name for arm in (arms if by_name else arms[:1]) for name, _ in arm.columns]
        columns = [
            (name, either(filter(None, (arm.get(name) for arm in arms))))
            if by_name
            else (name, either(arm.columns[n][1] for arm in arms if n < len(arm.columns)))
            for n, name in enumerate(dict.fromkeys(names) if by_name else names)
        ]
        # The rows that it takes back from its own table are not new ones.
        new = [arm for arm in arms if {s.table for s in arm.sources} != {self.own_table}] or arms
        joined = _side_by_side(arms)
        passed = Term("union", [Term("AND", arm.filters) for arm in new])
        return replace(joined, columns=tuple(columns), filters=(passed,))

    def _pipe(self, given: Relation, items: Items, outer: Scope) -> Relation:
        scope, verb, rest = Scope(outer, sources=[("", given)]), key(items, 0), items[1:]
        if verb in ("SELECT", "WHERE"):
            return self._select(items, scope, given)
        if verb == "UNION":
            arms = [self.query(inside(rest, n), outer) for n in range(len(rest))]
            return self.union([given, *(arm for arm in arms if arm.sources or arm.columns)])
        if verb in ("EXTEND", "WINDOW", "SET", "RENAME", "DROP", "LIMIT"):
            return self._reshaped(given, verb, split(rest, ","), scope)
        if verb == "AGGREGATE":
            at = index_of(rest, "GROUP")
            keys = [self._item(part, scope) for part in split(rest[at + 1 :], ",", "BY")]
            scope.grouped = bool(keys)
            columns = (*keys, *(self._item(part, scope) for part in split(rest[:at], ",")))
            grouping = Grouping(given.sources, tuple(term for _, term in keys), given.filters)
            return replace(given, columns=columns, rest=(), groupings=(*given.groupings, grouping))
        if verb == "JOIN" or verb in _JOIN_WORDS:
            return self.joined(items, scope, given)
        return given

    def _reshaped(self, given: Relation, verb: str, parts: list[Items], scope: Scope) -> Relation:
        gone = {name_of(part[0]) for part in parts if verb in ("SET", "RENAME", "DROP")}
        listed = ([*part[2:], part[0]] if verb == "SET" else part for part in parts)
        added = [self._item(part, scope) for part in listed]
        kept = [(name, value) for name, value in given.columns if name not in gone]
        keys = [()] if verb == "LIMIT" else scope.partitions
        return replace(
            given,
            columns=(*kept, *(() if verb in ("DROP", "LIMIT") else added)),
            rest=tuple((source, names | gone) for source, names in given.rest),
            groupings=(
                *given.groupings,
                *(Grouping(given.sources, k, given.filters) for k in keys),
            ),
        )

    def _select(self, items: Items, scope: Scope, given: Relation | None = None) -> Relation:
        if key(items, 0) == "(":
            return self.query(inside(items, 0), scope)
        parts = dict(clauses(items, _CLAUSES))
        rows = given or self.joined(parts.get("FROM", ()), scope)
        scope.windows = {key(w, 0): inside(w, 2) for w in split(parts.get("WINDOW", ()), ",")}
        scope.grouped = "GROUP" in parts
        filters = [self.term(parts["WHERE"], scope)] if "WHERE" in parts else []
        listed = parts.get("SELECT", ())
        distinct = key(listed, 0) == "DISTINCT"
        while key(listed, 0) in ("DISTINCT", "ALL", "AS"):
            listed = listed[1 + (listed[0].key == "AS") :]
        chosen = self._columns(listed, scope, rows) if listed else rows
        scope.values |= {name: term for name, term in chosen.columns if name}
        filters += (self.term(parts[c], scope) for c in ("HAVING", "QUALIFY") if c in parts)
        values = [term for _, term in chosen.columns]
        keys = [*scope.partitions, *([tuple(values)] if distinct and not chosen.rest else [])]
        if scope.grouped or scope.aggregated:
            keys.append(self._group_keys(parts.get("GROUP", ())[1:], scope, values))
        keys += [()] * ("LIMIT" in parts)
        order = split(parts.get("ORDER", ())[1:], ",")
        sorted_by = [self.term(part[: index_of(part, "ASC", "DESC")], scope) for part in order]
        self.terms(parts.get("LIMIT", ()), scope)
        is_top = key(parts.get("LIMIT", ()), 0) == "1" and order and order[0][-1].key == "DESC"
        if is_top and len(values) == 1 and values[0].shape == sorted_by[0].shape:
            highest = Term("MAX", values)
            highest.row = frozenset()
            chosen = replace(chosen, columns=((chosen.columns[0][0], highest),))
            scope.aggregated, scope.grouped = True, False
        passed = (*rows.filters, *filters)
        for name, value in chosen.columns:
            for leaf in (leaf for leaf in value.leaves if leaf.op == "MAX"):
                self.searches.setdefault(leaf, passed)
            if name and not given:
                self.listed[value] = name, self.place(items)
                if scope.aggregated and not scope.grouped:
                    self.single_values.setdefault(value, self.listed[value])
        return replace(
            chosen,
            filters=passed,
            groupings=(*rows.groupings, *(Grouping(rows.sources, each, passed) for each in keys)),
            sources=rows.sources,
            is_list=(distinct or scope.grouped) and len(values) == 1 and not chosen.rest,
        )

    def _group_keys(self, items: Items, scope: Scope, values: list[Term]) -> tuple[Term, ...]:
        if key(items, 0) == "ALL":
            return tuple(v for v in values if not any(t.op in ("MAX", "MIN") for t in v.walk()))
        return tuple(
            values[int(term.text) - 1] if term.text in map(str, range(1, len(values) + 1)) else term
            for term in self.terms(items, scope)
        )

    def _columns(self, items: Items, scope: Scope, rows: Relation) -> Relation:
        columns: Columns = []
        rest: list[tuple[Source, frozenset[str]]] = []
        for part in split(items, ","):
            star = index_of(part, "*")
            if star == len(part) or key(part, star - 1) not in ("", "."):
                columns.append(self._item(part, scope))
                continue
            whole = dict(scope.sources).get(name_of(part[0])) if star else rows
            if whole is None:
                value = self.term(part[: star - 1], scope)
                whole = value.relation or Relation(rest=rows.rest)
            changes = dict(clauses(part[star:], ("EXCEPT", "REPLACE")))
            left_out = frozenset(map(name_of, inside(changes.get("EXCEPT", ()), 0)))
            replacing = split(inside(changes.get("REPLACE", ()), 0), ",")
            new = dict(self._item(each, scope) for each in replacing)
            columns += ((n, new.pop(n, t)) for n, t in whole.columns if n not in left_out)
            columns += new.items()
            rest += ((source, names | left_out) for source, names in whole.rest)
        return Relation(tuple(columns), tuple(rest))

    def _item(self, items: Items, scope: Scope) -> tuple[str, Term]:
        if key(items, len(items) - 2) == "AS":
            return name_of(items[-1]), self.term(items[:-2], scope)
        if len(items) > 1 and is_name(items[-1]) and _ends_operand(items[:-1]):
            return name_of(items[-1]), self.term(items[:-1], scope)
        named = len(items) == 1 or key(items, len(items) - 2) == "."
        return name_of(items[-1]) if named and is_name(items[-1]) else "", self.term(items, scope)

    def joined(self, items: Items, scope: Scope, first: Relation | None = None) -> Relation:
        """Add the items of a FROM to the scope, and return their rows."""
        found = [first] if first else []
        filters = list(first.filters) if first else []
        kinds: set[str] = set()
        listed, twice = list(clauses(items, (",", "JOIN"))), list[Grouping]()
        for _, part in listed:
            end = index_of(part, "ON", "USING")
            stop = len(part)
            while key(part, stop - 1) in _JOIN_WORDS:
                stop -= 1
            if stop:
                relation = self._source(part[: min(end, stop)], scope)
                if "LEFT" in kinds and scope.sources and scope.sources[-1][1] is relation:
                    relation = self.outer_side(relation)
                    scope.sources[-1] = scope.sources[-1][0], relation
                found.append(relation)
                on = [self.term(part[end + 1 : stop], scope)] if key(part, end) == "ON" else []
                for name in (
                    map(name_of, inside(part, end + 1)) if key(part, end) == "USING" else ()
                ):
                    left, right = _side_by_side(found[:-1]).get(name), relation.get(name)
                    on += [self.made("=", left, right)] if left and right and name != "," else []
                own = relation.filters if not _is_one_row(relation) or len(found) == 1 else ()
                if relation.is_list and len(listed) > 1:
                    own = (Term("AND", own, "list", relation=relation),)
                others = (each.sources for each in found[:-1] if not _is_one_row(each))
                if own and (shared := relation.sources & frozenset().union(*others)):
                    twice.append(Grouping(shared, (), (*filters, *own, *on)))
                if len(found) == 2 and _is_one_row(found[0]) and not _is_one_row(relation):
                    filters = []
                if "FULL" in kinds:
                    filters = [Term("union", [Term("AND", filters), Term("AND", own)])]
                elif "RIGHT" in kinds:
                    filters = [Term("beside", [*filters, *on]), *own]
                elif "LEFT" in kinds:
                    filters.append(Term("beside", [*own, *on]))
                else:
                    filters += (*own, *on)
            kinds = {item.key for item in part[stop:]}
        rows = _side_by_side([*found, Relation(groupings=tuple(twice))])
        return replace(rows, filters=tuple(dict.fromkeys(filters)))

    def _source(self, items: Items, scope: Scope) -> Relation:
        if not items:
            return Relation()
        end = 1
        while key(items, end) in ("-", ".", ":", "*") and items[0].kind == "path":
            end += 1 + (items[end].key != "*")
        written = "".join(item.text for item in items[:end]).replace("`", "").lower()
        is_call = key(items, end) == "(" and items[0].kind == "path"
        rest = items[end + is_call :]
        at = int(key(rest, 0) == "AS")
        named = at < len(rest) and is_name(rest[at]) and rest[at].key not in ("PIVOT", "UNPIVOT")
        alias = name_of(rest[at]) if named else written.rpartition(".")[2]
        if items[0].key == "(" and not is_query(inside(items, 0)):
            return self.joined(inside(items, 0), scope)
        if items[0].key == "(":
            relation = self.derived(inside(items, 0), scope)
        elif items[0].key == "UNNEST":
            relation = self._elements(self.term(inside(items, 1), scope), alias, scope)
        elif is_call:
            relation = self.table_function(written, inside(items, end), scope)
        elif "." in written and written.partition(".")[0] in dict(scope.sources):
            relation = self._elements(self.term(items[:1], scope), alias, scope)
        else:
            relation = self.table(written, scope, self.place(items[:end]))
        if (travel := index_of(rest, "SYSTEM_TIME", "SYSTEM")) < len(rest):
            moment = rest[travel + index_of(rest[travel:], "OF") + 1 :]
            self.travels.append(self.term(moment[: index_of(moment, "AS")], scope))
        if index_of(rest, "TABLESAMPLE") < len(rest):
            relation = replace(relation, filters=(*relation.filters, Term("RAND")))
        scope.sources.append((alias, relation))
        return relation

    def derived(self, items: Items, scope: Scope) -> Relation:
        """A subquery in a FROM does not see the items beside it."""
        return self.query(items, scope.outer or Scope())

    def table(self, written: str, scope: Scope, place: Locus) -> Relation:
        ctes = (each.ctes[written] for each in scope.chain() if written in each.ctes)
        known, query = next(ctes, (self.temporary.get(written.removeprefix("_session.")), None))
        if known:
            self.cte_uses[place] = query
            return known
        self.tables.add(name := self.full_name(written))
        relation = table(name)
        self.named_at |= dict.fromkeys(relation.sources, place)
        return relation

    def full_name(self, written: str) -> str:
        return f"{self.project}.{written}".lower() if written.count(".") == 1 else written

    def _elements(self, array: Term, alias: str, scope: Scope) -> Relation:
        array = array.args[0] if array.op == "alias" else array
        if array.op.startswith("GENERATE_") and array.op != "GENERATE_ARRAY":
            # A calendar is a table of days, cut by its two ends.
            sources = frozenset({Source("")})
            day = Term("column", (), alias, sources=sources)
            self.calendars[day] = array
            return Relation(((alias, day),), (), (self.member(day, array),), (), sources)
        if array.op == "list" and array.args and all(each.relation for each in array.args):
            return replace(self.union([e.relation for e in array.args if e.relation]), filters=())
        element = either(array.args) if array.op == "list" else Term("field", [array])
        scope.values[alias] = element
        return Relation(((alias, element),))

    def table_function(self, name: str, items: Items, scope: Scope) -> Relation:
        given = [item for item in items if item.key not in ("TABLE", "MODEL")]
        args = self._arguments(given, scope)
        if name in ("appends", "changes"):
            self.travels += args
        relation = table(self.full_name(name))
        self.tables.add(self.full_name(name))
        passed = [
            Term("AND", arg.relation.filters)
            if arg.relation and not _is_one_row(arg.relation)
            else arg
            for arg in args
        ]
        call = Term("routine", passed, name, relation=relation)
        return replace(relation, filters=(call,))


def _side_by_side(relations: list[Relation]) -> Relation:
    return Relation(
        columns=tuple(column for each in relations for column in each.columns),
        rest=tuple(dict.fromkeys(open_ for each in relations for open_ in each.rest)),
        groupings=tuple(dict.fromkeys(group for each in relations for group in each.groupings)),
        sources=frozenset().union(*(each.sources for each in relations)),
    )


def _is_one_row(relation: Relation) -> bool:
    """Such as a CTE that holds a watermark. How it was cut says nothing of the rows beside it."""
    highest = any(leaf.op == "MAX" for _, term in relation.columns for leaf in term.times)
    return highest and not relation.rest and not any(term.row for _, term in relation.columns)


def _ends_operand(items: Items) -> bool:
    """Tell whether a name after these is an alias."""
    last = items[-1]
    if index_of(items[-4:], "INTERVAL") < len(items[-4:]) and last.kind != "path":
        return False
    return (
        last.kind not in ("mark", "path") or is_name(last) or last.key in ("NULL", "TRUE", "FALSE")
    )
