"""An outline that follows rows further: into functions, procedures and staging tables."""

from collections.abc import Iterator
from dataclasses import replace

from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.changes import Procedure, Run, procedures_in
from sqlxflow.facts.mentions import mentions
from sqlxflow.facts.outline.expressions import Scope
from sqlxflow.facts.outline.filters import tests_of
from sqlxflow.facts.outline.flow import Flow
from sqlxflow.facts.outline.nesting import Items, index_of, inside, key, name_of, nest, split
from sqlxflow.facts.outline.terms import Locus, Relation, Source, Term, either, table
from sqlxflow.facts.project import Facts
from sqlxflow.facts.statements import defines_procedure
from sqlxflow.facts.texts import READS_CLOCK, branch_of, steps_of
from sqlxflow.facts.tokens import tokenize
from sqlxflow.googlesql.lexer import find
from sqlxflow.googlesql.splitter import Segment, split_script

# A procedure may call itself.
_MOST_TEXTS = 50


def opened_flow(facts: Facts, name: str) -> "Opened":
    return facts.kept(Opened, name)


class Opened(Flow):
    """Each body that it reads is added to its texts, so it is not for editing the action's SQL."""

    def __init__(self, facts: Facts, name: str) -> None:
        self._facts = facts
        # The arms of its UNIONs that only take rows back from its own table.
        self.stored_arms: list[Relation] = []
        # Before its query it runs SQL that comes from data, and that may fill any table.
        self.runs_unseen_sql, self._run = False, Run(lambda _: [])
        self._called: set[str] = set()
        super().__init__(facts, facts.manifest.actions[name], first_build=False)

    def union(self, arms: list[Relation], by_name: bool = False) -> Relation:
        self.stored_arms += (a for a in arms if {s.table for s in a.sources} == {self.own_table})
        rows = super().union(arms, by_name)
        return _as_table(rows) if len(arms) > 1 and len(rows.columns) > 1 else rows

    def matched(self, rows: Relation, other: Relation, operator: str) -> Relation:
        """As a join on all columns, which for an EXCEPT must find nothing."""
        pairs = zip(rows.columns, other.columns, strict=False)
        links = [Term("=", [a, b]) for (_, a), (_, b) in pairs if a.row and b.row]
        if operator == "INTERSECT":
            return replace(rows, filters=(*rows.filters, *other.filters, *links))
        if any(source.table == self.own_table for source in other.sources):
            return rows
        # A window that both arms have leaves out nothing that the first would give.
        shared = {test.term.shape for test in tests_of(rows) if test.term.op != "rows"}
        own = [test.term for test in tests_of(other) if test.term.shape not in shared]
        missing = (Term("IS", [_flag(frozenset({source}))]) for source in other.sources)
        return replace(rows, filters=(*rows.filters, Term("beside", [*own, *links]), *missing))

    def outer_side(self, rows: Relation) -> Relation:
        """A constant, as in `TRUE AS is_recent`, now tells whether a row was found."""
        flags = {
            name: _flag(rows.sources, value.text)
            for name, value in rows.columns
            if rows.sources and value.op in ("literal", "word") and not value.leaves
        }
        columns = tuple((name, flags.get(name, value)) for name, value in rows.columns)
        return replace(rows, columns=columns) if flags else rows

    def table(self, written: str, scope: Scope, place: Locus) -> Relation:
        """A table that the script has made anew has the rows that it was given since."""
        rows, name = super().table(written, scope, place), self.full_name(written)
        if self.opaque and rows == Relation():
            # Only SQL that is not written out can have filled this temporary table.
            return table(written)
        arms: list[Relation] | None = None
        for write in (each for each in self.writes if each.table == name != self.own_table):
            arms = [] if write.empties or write.verb in ("CREATE", "VIEW") else arms
            if arms is not None and write.rows.sources and not write.touched:
                arms.append(write.rows)
        return self.union(arms) if arms else rows

    def _statement(self, step: Segment, is_own_query: bool) -> None:
        known, changes = len(self.writes), [*self._run.changes(step, self._run.texts, id(step))]
        if all(each.verb != "QUERY" for each in self.writes):
            self.runs_unseen_sql |= any(each.path == ("*",) for each in changes)
        super()._statement(step, is_own_query)
        if step.verb == "CREATE" and "NOT" in step.head:
            # With IF NOT EXISTS, the table keeps the rows that it has.
            self.writes[known:] = [each._replace(verb="INSERT") for each in self.writes[known:]]
        if step.verb == "CALL" and len(self.texts) < _MOST_TEXTS:
            items = nest(step.tokens)
            path = "".join(item.text for item in items[1:-1]).replace("`", "").lower()
            self._call_procedure(path, split(inside(items, len(items) - 1), ","))

    def _call_procedure(self, name: str, arguments: list[Items]) -> None:
        for text, (_, parameters, (first, *body)) in self._procedures(name):
            begin, names = find(first.control, 0, "BEGIN"), map(str.lower, parameters)
            given = {n: self.term(each, Scope()) for n, each in zip(names, arguments, strict=False)}
            caller, before = (self.text, self.variables, self._blocks), dict(given)
            self.text, self.variables, self._blocks = len(self.texts), given, [*self._blocks]
            self.texts.append(text)
            for step in (first._replace(control=first.control[begin + 1 :]), *body[:-1]):
                self._control(step.control)
                self._statement(step, is_own_query=False)
            final = self.variables
            self.text, self.variables, self._blocks = caller
            for parameter, argument in zip(map(str.lower, parameters), arguments, strict=False):
                variable = name_of(argument[0]) if len(argument) == 1 else ""
                if variable in self.variables and final[parameter] is not before[parameter]:
                    # Only an OUT parameter's value comes back, and not all warehouses tell which.
                    self._assign(variable, either([self.variables[variable], final[parameter]]))
            return

    def _assign(self, name: str, new: Term) -> None:
        if new.row:
            # EXECUTE IMMEDIATE ... INTO takes it from a query of one row.
            new = Term("subquery", [new], relation=Relation(sources=new.row_sources))
            new.row = frozenset()
        super()._assign(name, new)

    def _call(self, items: Items, scope: Scope) -> Term:
        """A stored function that reads the clock or a table is read like a temporary one."""
        name = items[0].key.removeprefix("SAFE.").lower()
        is_stored = "." in name and name not in self._called and len(self.texts) < _MOST_TEXTS
        for text, definition in self._definitions(name.replace("`", "")) if is_stored else ():
            body = definition[index_of(definition, "AS") + 1 :][:1]
            if key(body, 0) == "(" and (READS_CLOCK.search(text) or mentions(text)):
                self.functions[name] = len(self.texts), _parameters(definition), body
                self.texts.append(text)
            break
        if is_stored:
            self._called.add(name)
        return super()._call(items, scope)

    def _procedures(self, name: str) -> Iterator[tuple[str, Procedure]]:
        """Each with the text that defines it."""
        for sql in self._scripts(name):
            for steps in (span.steps for span in split_script(tokenize(sql.text))):
                for found in procedures_in(steps) if defines_procedure(steps) else ():
                    if [part.lower() for part in found.path[-2:]] == name.split(".")[-2:]:
                        yield sql.text, found

    def derived(self, items: Items, scope: Scope) -> Relation:
        rows = super().derived(items, scope)
        # A unit test loads a temporary table, and has such queries in place of its inputs.
        return rows if self.action.target.schema else _as_table(rows)

    def table_function(self, name: str, items: Items, scope: Scope) -> Relation:
        called, arguments = super().table_function(name, items, scope), split(items, ",")
        if name.startswith(("ml.", "ai.")):
            # A model adds its columns to the rows of the query that it is given.
            for query in (each for each in arguments if key(each, 0) == "("):
                rows = self.query(query, scope)
                return replace(rows, rest=rows.rest or called.rest)
        for text, definition in self._definitions(name):
            inner = Scope(is_function=True)
            for parameter, given in zip(_parameters(definition), arguments, strict=False):
                if key(given, 1) == "=>":
                    parameter, given = name_of(given[0]), given[2:]
                if key(given, 0) == "TABLE":
                    inner.ctes[parameter] = self.joined(given[1:], Scope(scope)), None
                    continue
                inner.values[parameter] = value = self.term(given, scope)
                if value.relation:
                    inner.ctes[parameter] = value.relation, None
            caller, self.text = self.text, len(self.texts)
            self.texts.append(text)
            rows = self.query(definition[index_of(definition, "AS") + 1 :], inner)
            self.text = caller
            return rows
        return called

    def _definitions(self, name: str) -> Iterator[tuple[str, Items]]:
        """The text that defines a function, and what follows its name there."""
        for sql in self._scripts(name):
            for step in steps_of([sql]):
                defines = step.verb == "CREATE" and "FUNCTION" in step.head
                if defines and step.target == ".".join(name.split(".")[-2:]):
                    yield sql.text, nest(step.tokens[step.after_target :])

    def _scripts(self, name: str) -> Iterator[Sql]:
        """Those that may define a routine."""
        others = (self._facts.manifest.actions[n] for n in self._facts.builders_of(name.split(".")))
        for action in (self.action, *others):
            yield from branch_of(action, first_build=False).in_order


def _parameters(definition: Items) -> list[str]:
    return [name_of(each[0]) for each in split(inside(definition, 0), ",")]


def _flag(sources: frozenset[Source], value: str = "") -> Term:
    """It is NULL where an outer join has found no row of these tables."""
    return Term("flag", [Term("column", (), "*", sources=sources)], value)


def _as_table(rows: Relation) -> Relation:
    """Rows that are written out are a table like any other, and not a choice of values."""
    sources = frozenset({Source("")})
    columns = ((name, Term("column", (), name, sources=sources)) for name, _ in rows.columns)
    return rows if rows.sources else replace(rows, columns=tuple(columns), sources=sources)
