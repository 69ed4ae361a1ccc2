"""An outline that follows rows further: into the table functions that the project defines."""

from collections.abc import Iterator
from dataclasses import replace

from sqlxflow.facts.outline.expressions import Scope
from sqlxflow.facts.outline.flow import Flow
from sqlxflow.facts.outline.nesting import Items, index_of, inside, key, name_of, nest, split
from sqlxflow.facts.outline.terms import Relation, Source, Term
from sqlxflow.facts.project import Facts
from sqlxflow.facts.texts import branch_of, steps_of


def opened_flow(facts: Facts, name: str) -> "Opened":
    return facts.kept(Opened, name)


class Opened(Flow):
    """Each body that it reads is added to its texts, so it is not for editing the action's SQL."""

    def __init__(self, facts: Facts, name: str) -> None:
        self._facts = facts
        # The arms of its UNIONs that only take rows back from its own table.
        self.stored_arms: list[Relation] = []
        super().__init__(facts, facts.manifest.actions[name], first_build=False)

    def union(self, arms: list[Relation], by_name: bool = False) -> Relation:
        self.stored_arms += (a for a in arms if {s.table for s in a.sources} == {self.own_table})
        rows = super().union(arms, by_name)
        return _as_table(rows) if len(arms) > 1 and len(rows.columns) > 1 else rows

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
            parameters = (name_of(each[0]) for each in split(inside(definition, 0), ","))
            for parameter, given in zip(parameters, arguments, strict=False):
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
        facts, path = self._facts, name.split(".")
        for action in (
            self.action,
            *(facts.manifest.actions[each] for each in facts.builders_of(path)),
        ):
            for sql in branch_of(action, first_build=False).in_order:
                for step in steps_of([sql]):
                    defines = step.verb == "CREATE" and "FUNCTION" in step.head
                    if defines and step.target == ".".join(path[-2:]):
                        yield sql.text, nest(step.tokens[step.after_target :])


def _as_table(rows: Relation) -> Relation:
    """Rows that are written out are a table like any other, and not a choice of values."""
    sources = frozenset({Source("")})
    columns = ((name, Term("column", (), name, sources=sources)) for name, _ in rows.columns)
    return rows if rows.sources else replace(rows, columns=tuple(columns), sources=sources)
