"""Answers the analyzer's questions about the names in one statement."""

from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.catalog import Function, Relation
from sqlxflow.googlesql.analyzer.literals import constant
from sqlxflow.googlesql.analyzer.translate import translate_view
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts.functions import stored_function
from sqlxflow.googlesql.scripts.reader import NamePath, parse_query
from sqlxflow.googlesql.syntax import line_of, table_path
from sqlxflow.googlesql.types import INT64, Field, quote
from sqlxflow.local.warehouse import information_schema, ingestion, partition_filter, wildcards
from sqlxflow.local.warehouse.entries import EntryKey, RoutineEntry, TableEntry, held_as
from sqlxflow.local.warehouse.namespace import Namespace
from sqlxflow.local.warehouse.partition_filter import Need
from sqlxflow.local.warehouse.view_cache import Shape, View, shape_of
from sqlxflow.ports import PermanentError

ROW_ID = Field("_sqlxflow_row", INT64)


@dataclass
class _Writing:
    """A view that is being written out: what it leaves unfiltered, and what it has read."""

    needs: list[Need] = field(default_factory=list)
    reads: dict[Target, Shape] | None = field(default_factory=dict)


class StatementCatalog:
    def __init__(self, namespace: Namespace, row_ids_of: Target | None = None) -> None:
        self._namespace, self._row_ids_of = namespace, row_ids_of
        self._views: dict[Target, View] = {}
        # The views being written out, outermost first.
        self._inside: dict[Target, _Writing] = {}

    def table(self, node: exp.Table) -> Relation:
        try:
            relation, needs, reads = self._relation(table_path(node))
            self._has_read(reads)
            for need in needs:
                self._pass_on(partition_filter.unmet(need, node))
        except PermanentError as error:
            error.line = line_of(node)
            raise
        return relation

    def variable(self, name: str) -> Value | None:
        if name in self._namespace.system:
            self._has_read(None)
            return constant(*self._namespace.system[name])
        return None if self._inside else self._namespace.variables.get(name)

    def function(self, path: tuple[str, ...]) -> Function | None:
        namespace, found = self._namespace, None
        if len(path) == 1:
            found = None if self._inside else namespace.functions.get(path[0].lower())
        elif isinstance(routine := self._routine(path), RoutineEntry):
            found = stored_function(routine.text)
        if len(path) > 1:
            self._has_read(None)
        if isinstance(found, Unsupported):
            raise Unsupported(found.construct)
        return found

    def view(self, target: Target, query: str, names: tuple[str, ...]) -> View:
        """Write a view's query out, seeing nothing of the script."""
        if target in self._inside:
            raise Invalid(f"View {target} reads itself")
        namespace = self._namespace
        # A row's id is no part of a view as others read it.
        if self._row_ids_of:
            return self._written(target, query, names)
        key = (target, query, names, namespace.default_dataset)
        view = namespace.views.get(key, self._unless_inside)
        if view is None:
            namespace.views.put(key, view := self._written(target, query, names))
        return view

    def _unless_inside(self, target: Target) -> TableEntry | None:
        """Translating the view afresh says what is wrong, and at which line."""
        with suppress(PermanentError):
            return None if target in self._inside else self._namespace.require(target)
        return None

    def _written(self, target: Target, query: str, names: tuple[str, ...]) -> View:
        self._inside[target] = writing = _Writing()
        try:
            relation = translate_view(parse_query(query), self)
        finally:
            del self._inside[target]
        needs = writing.needs
        if not names:
            return View(relation, needs, writing.reads)
        fields = relation.fields
        if len(names) != len(fields):
            raise Invalid(f"The view names {len(names)} columns, but its query has {len(fields)}")
        renamed = {old.name.lower(): new.lower() for old, new in zip(fields, names, strict=True)}
        sql = f"(SELECT * FROM {relation.sql} AS v({', '.join(map(quote, names))}))"
        fields = tuple(Field(name, old.type) for name, old in zip(names, fields, strict=True))
        return View(
            relation._replace(sql=sql, fields=fields),
            [need._replace(names={renamed.get(n, n) for n in need.names}) for need in needs],
            writing.reads,
        )

    def _has_read(self, reads: dict[Target, Shape] | None) -> None:
        if self._inside:
            writing = next(reversed(self._inside.values()))
            if reads is None or writing.reads is None:
                writing.reads = None
            else:
                writing.reads |= reads

    def _routine(self, path: NamePath) -> object:
        return self._namespace.transaction.get(EntryKey("routine", self._namespace.qualify(path)))

    def _pass_on(self, need: Need | None) -> None:
        if need and not self._inside:
            raise need.rejection()
        if need:
            next(reversed(self._inside.values())).needs.append(need)

    def _relation(self, path: NamePath) -> View:
        namespace = self._namespace
        if information_schema.names_a_view(path):
            return View(information_schema.relation(namespace, path), [])
        target = namespace.qualify(path) if self._inside else namespace.resolve(path)
        if target.name.endswith("*"):
            return View(*wildcards.union(namespace, target))
        entry = namespace.require(target)
        reads = {target: shape_of(entry)} if self._inside else {}
        if entry.is_view:
            view = self._stored_view(target, entry)
            return view._replace(reads=None if view.reads is None else view.reads | reads)
        relation = Relation(held_as(target), entry.fields, ingestion.hidden_fields(entry.table))
        if target == self._row_ids_of:
            sql = f"(SELECT *, row_number() OVER () AS {ROW_ID.name} FROM {relation.sql})"
            relation = Relation(sql, relation.fields, (*relation.hidden, ROW_ID))
        needs = partition_filter.needs(target, entry.table) if self._row_ids_of is None else []
        return View(relation, needs, reads)

    def _stored_view(self, target: Target, entry: TableEntry) -> View:
        if target not in self._views:
            try:
                self._views[target] = self.view(target, entry.table.query, entry.view_columns)
            except Invalid as error:
                raise Invalid(f"{error}; failed to parse view {target}") from None
        return self._views[target]
