"""Follows one branch of an action, statement by statement, to what it writes and from what."""

from dataclasses import replace
from itertools import dropwhile
from typing import NamedTuple

from sqlxflow.compiler.manifest import Action
from sqlxflow.facts.outline.expressions import Scope, struct
from sqlxflow.facts.outline.nesting import (
    Group,
    Items,
    clauses,
    index_of,
    inside,
    is_query,
    key,
    name_of,
    nest,
    plain_statement,
    split,
)
from sqlxflow.facts.outline.queries import Queries
from sqlxflow.facts.outline.terms import CLOCKS, Locus, Relation, Term, either
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.statements import defines_procedure, makes_temporary
from sqlxflow.facts.texts import READS_CLOCK, branch_of, table_of, texts_of
from sqlxflow.facts.tokens import tokenize
from sqlxflow.googlesql.lexer import Token, key_at
from sqlxflow.googlesql.splitter import Segment, split_script

# From SQL that is nested too deeply, or is cut short. The warehouse will say what is wrong with it.
UNREADABLE = (RecursionError, IndexError, ValueError)
_CONTROL = frozenset(
    {"IF", "ELSEIF", "ELSE", "THEN", "WHILE", "DO", "UNTIL", "END", "CASE", "WHEN", "FOR", "BEGIN"}
)
_OPEN_ENDED = ("WHILE", "LOOP", "REPEAT")
# What the conditions in an incremental table's config call the stored and the new row.
_MERGE_ALIASES = ("dataform_dest", "dataform_source", "t", "s")


class Write(NamedTuple):
    """Rows that a statement adds to a table or changes there. The action's own query is QUERY."""

    verb: str
    table: str
    # The values that it stores.
    rows: Relation
    # The stored rows that it changes or removes.
    touched: Relation | None = None

    @property
    def empties(self) -> bool:
        tests = self.touched.filters if self.touched else ()
        return self.verb in ("TRUNCATE", "DELETE") and not any(test.leaves for test in tests)


def flow_of(facts: Facts, name: str, first_build: bool = False) -> "Flow":
    differs = first_build and facts.manifest.actions[name].incremental
    return _flow(facts, name, bool(differs))


def flows_of(facts: Facts, name: str) -> list["Flow"]:
    return list(dict.fromkeys([flow_of(facts, name), flow_of(facts, name, True)]))


@cached
def _flow(facts: Facts, name: str, first_build: bool) -> "Flow":
    return Flow(facts, facts.manifest.actions[name], first_build)


class Flow(Queries):
    def __init__(self, facts: Facts, action: Action, first_build: bool) -> None:
        super().__init__(facts.manifest.project, table_of(facts, action))
        self.action, self.first_build = action, first_build
        self.texts = texts_of(action, first_build)
        self.tokens = [tokenize(text) for text in self.texts]
        self.writes: list[Write] = []
        self.output = Relation()
        # Values that outlive the run, that a loop waits for, and that ASSERT tests.
        self.lasting: list[Term] = []
        self.awaited: list[Term] = []
        self.asserted: list[Term] = []
        # The statements that define a view, a routine or a policy.
        self.definitions: list[Locus] = []
        # What its dynamic SQL and its calls of procedures are given.
        self.opaque: list[Term] = []
        # Those of them that were read as SQL, with its parameters.
        self.followed: set[Term] = set()
        self.understood = True
        self._blocks: list[str] = []
        # The filters of each open FOR loop, by its depth.
        self._loops: dict[int, tuple[Term, ...]] = {}
        try:
            self._read()
        except UNREADABLE:
            self.understood, self.readings, self.uses = False, {}, []
            self.writes, self.comparisons, self.opaque = [], [], []

    @property
    def unread(self) -> list[Locus]:
        """Where the clock's functions stand in SQL that was not followed."""
        seen = {place[:2] for place in (*self.readings, *(use.place for use in self.uses))}
        return [
            Locus(text, token.start, token.end)
            for text, tokens in enumerate(self.tokens)
            for index, token in enumerate(tokens)
            if token.key in CLOCKS and (text, token.start) not in seen
            if key_at(tokens, index - 1) not in ("AS", ".") or key_at(tokens, index + 1) == "("
        ]

    @property
    def after_query(self) -> list[Write]:
        """What the post-operations write."""
        return list(dropwhile(lambda write: write.verb != "QUERY", self.writes))[1:]

    def text_at(self, place: Locus) -> str:
        return self.texts[place.text][place.start : place.end]

    def _read(self) -> None:
        action = self.action
        branch = branch_of(action, self.first_build)
        for self.text, sql in enumerate(branch.in_order):
            spans = list(split_script(self.tokens[self.text]))
            for span in spans:
                if defines_procedure(span.steps):
                    self.definitions.append(
                        self.place(self.tokens[self.text][span.first : span.stop])
                    )
                    self._procedure(span.steps)
                    continue
                for step in span.steps:
                    self._control(step.control)
                    self._statement(step, sql is branch.query and span is spans[-1])
        checked = action.check.table if action.check else None
        stored = str(checked).lower() if checked else self.own_table
        for index in range(len(branch.in_order), len(self.tokens)):
            if READS_CLOCK.search(self.texts[index]):
                self.text = index
                rows = self.table(stored, Scope(), Locus(self.text, 0, 0))
                scope = Scope(sources=[(alias, rows) for alias in _MERGE_ALIASES])
                self.term(nest(self.tokens[self.text]), scope)

    def _procedure(self, steps: list[Segment]) -> None:
        """Its body does not run now, but the stamps that it will write count."""
        outside = self.variables, self.temporary, self.opaque, self.writes
        self.variables, self.temporary, self.opaque, self.writes = {}, {}, [], []
        for step in steps:
            self._statement(step, is_own_query=False)
        later = [write._replace(verb="PROCEDURE") for write in self.writes]
        self.variables, self.temporary, self.opaque, self.writes = outside
        self.writes += later

    def _control(self, tokens: list[Token]) -> None:
        ends = key_at(tokens, 0) in ("END", "UNTIL")
        plain = [token for token in tokens if token.key != "CASE"]
        for word, part in clauses(nest(plain), _CONTROL | {"LOOP", "REPEAT"}):
            if not ends and word in (*_OPEN_ENDED, "IF", "FOR", "BEGIN"):
                self._blocks.append(word)
            if word == "FOR" and key(part, 1) == "IN":
                rows = self.query(inside(part, 2), Scope())
                self.variables[name_of(part[0])] = struct(rows)
                self._loops[len(self._blocks)] = rows.filters
            elif part:
                self._value(part)
        if key_at(tokens, 0) == "CASE":
            self._blocks.append("CASE")
        if ends and self._blocks:
            self._loops.pop(len(self._blocks), None)
            self._blocks.pop()

    def _in_loops(self, rows: Relation) -> Relation:
        """A statement in a FOR loop takes the rows that a join with the loop's query would."""
        looped = (test for tests in self._loops.values() for test in tests)
        return replace(rows, filters=(*rows.filters, *looped))

    def _hand_on(self, *given: Term) -> None:
        self.opaque += (*given, Term("test", [Term("AND", self._in_loops(Relation()).filters)]))

    def _value(self, items: Items) -> Term:
        found = self.term(items, Scope())
        if any(block in _OPEN_ENDED for block in self._blocks):
            self.awaited.append(found)
        return found

    def _statement(self, step: Segment, is_own_query: bool) -> None:
        items, verb = nest(step.tokens), step.verb
        if is_query(items) or verb == "(":
            relation = self.query(items, Scope())
            if is_own_query:
                self.output = relation
                self.writes.append(Write("QUERY", self.own_table, relation))
        elif verb == "DECLARE":
            at = index_of(items, "DEFAULT")
            value = self._value(items[at + 1 :])
            self.variables |= {name_of(part[0]): value for part in split(items[1:at], ",")}
        elif verb == "SET":
            self._set(items)
        elif verb in ("INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE"):
            self._write(step, items)
        elif verb == "ASSERT":
            self.asserted.append(self.term(items[1 : index_of(items, "AS")], Scope()))
        elif verb == "EXECUTE":
            self._execute(dict(clauses(items[2:], ("INTO", "USING"))))
        elif verb == "CALL":
            self._hand_on(self.term(items[-2:], Scope()))
        elif verb == "EXPORT":
            self.term(items[2 : index_of(items, "AS")], Scope())
            rows = self.query(items[index_of(items, "AS") + 1 :], Scope())
            self.writes.append(Write(verb, "", rows))
        elif verb == "ALTER":
            self._lasting_in(items)
            self.definitions.append(self.place(items))
        elif verb == "RAISE":
            self.term(items[index_of(items, "=") + 1 :], Scope())

    def _set(self, items: Items) -> None:
        value = self._value(items[index_of(items, "=") + 1 :])
        names = [name_of(part[0]) for part in split(inside(items, 1) or items[1:2], ",")]
        whole = value.plain
        for index, name in enumerate(names):
            is_field = key(items, 1) == "(" and whole.op == "STRUCT" and index < len(whole.args)
            self._assign(name, whole.args[index] if is_field else value)

    def _assign(self, name: str, new: Term) -> None:
        if set(self._blocks) - {"BEGIN"} and name in self.variables:
            new = either([self.variables[name], new])
        if set(self._blocks) & {*_OPEN_ENDED, "FOR"}:
            new = Term("other", [new, Term("unknown")])
        self.variables[name] = new

    def _execute(self, parts: dict[str, Items]) -> None:
        using = parts.get("USING", ())
        given = [self.term(parts[""], Scope()), *self._arguments(using, Scope())]
        self._hand_on(*given)
        if any("expiration" in t.text.lower() for term in given for t in term.walk()):
            self.lasting += (t for term in given for t in term.readings if t.as_is)
        rows, step = Relation(), plain_statement(parts[""])
        if step:
            names = (f"@{name_of(part[-1])}" for part in split(using, ","))
            self.followed.update(given)
            # It sees its parameters, and not the script's variables.
            outside, self.variables = self.variables, dict(zip(names, given[1:], strict=False))
            if is_query(items := nest(step.tokens)):
                rows = self.query(items, Scope())
            else:
                self._statement(step, is_own_query=False)
            self.variables = outside
        values = [term for _, term in rows.columns]
        self.awaited += values if set(self._blocks) & {*_OPEN_ENDED} else ()
        for index, name in enumerate(split(parts.get("INTO", ()), ",")):
            self._assign(name_of(name[0]), values[index] if values[index:] else Term("unknown"))

    def _write(self, step: Segment, items: Items) -> None:
        start, end = len(step.head), step.after_target
        written = "".join(item.text for item in items[start:end]).replace("`", "").lower()
        written, rest, verb = written.removeprefix("_session."), items[end:], step.verb
        if verb == "CREATE":
            return self._create(step, written, items, rest)
        if not written:
            return None
        scope, is_temporary = Scope(), written in self.temporary
        if verb == "INSERT":
            write = Write(verb, self.full_name(written), self._inserted(rest, scope))
        else:
            words = ("SET", "FROM", "WHERE") if verb != "MERGE" else ("USING", "ON", "WHEN")
            parts = list(clauses(rest, words))
            stored = self.joined([*items[start:end], *parts[0][1]], scope)
            changes = self._merged if verb == "MERGE" else self._updated
            write = Write(verb, self.full_name(written), *changes(parts[1:], scope, stored))
        touched = write.touched and self._in_loops(write.touched)
        write = write._replace(rows=self._in_loops(write.rows), touched=touched)
        if not is_temporary:
            self.writes.append(write)
        elif verb == "DELETE" and touched and touched.filters and not self._blocks:
            old, kept = self.temporary[written], Term("AND", [Term("NOT", touched.filters)])
            kept.place = self.place(items)
            self.temporary[written] = replace(old, filters=(*old.filters, kept))
        elif write.rows.columns or write.rows.rest:
            old = self.temporary[written]
            arms = [old, write.rows] if old.sources or old.filters else [write.rows]
            self.temporary[written] = self.union(arms, by_name=bool(write.touched))
        return None

    def _inserted(self, items: Items, scope: Scope) -> Relation:
        listed = key(items, 0) == "(" and not is_query(inside(items, 0))
        names = [name_of(part[0]) for part in split(inside(items, 0), ",")] if listed else []
        items = items[listed:]
        if key(items, 0) == "VALUES":
            lists = (self.terms(inside(items, n), scope) for n in range(len(items)))
            rows = self.union(
                [Relation(tuple(("", t) for t in row)) for row in lists if row] or [Relation()]
            )
        else:
            rows = self.query(items, scope)
        if names and not rows.rest:
            values = (term for _, term in rows.columns)
            return replace(rows, columns=tuple(zip(names, values, strict=False)))
        return rows

    def _assigned(self, items: Items, scope: Scope) -> list[tuple[str, Term]]:
        return [(name_of(part[0]), self.term(part[2:], scope)) for part in split(items, ",")]

    def _updated(
        self, parts: list[tuple[str, Items]], scope: Scope, touched: Relation
    ) -> tuple[Relation, Relation]:
        given = dict(parts)
        self.joined(given.get("FROM", ()), scope)
        where = [self.term(given["WHERE"], scope)] if "WHERE" in given else []
        rows = Relation(tuple(self._assigned(given.get("SET", ()), scope)))
        return rows, replace(touched, filters=tuple(where))

    def _merged(
        self, parts: list[tuple[str, Items]], scope: Scope, touched: Relation
    ) -> tuple[Relation, Relation]:
        given, changing = dict(parts), []
        columns: list[tuple[str, Term]] = []
        new = self.joined(given.get("USING", ()), scope)
        on = self.term(given.get("ON", ()), scope)
        for clause in (items for word, items in parts if word == "WHEN"):
            then = index_of(clause, "THEN")
            test = self.term(clause[:then][index_of(clause, "AND") + 1 :], scope)
            if key(clause, then + 1) == "INSERT":
                only_new = Scope(sources=scope.sources[1:])
                columns += self._inserted(clause[then + 2 :], only_new).columns
            else:
                columns += self._assigned(clause[then + 3 :], scope)
                unmatched = key(clause, 0) == "NOT"
                changing.append(test if unmatched else Term("AND", [on, test]))
        whole = any(item.key == "ROW" for _, items in parts for item in items)
        columns += new.columns if whole else ()
        names = dict.fromkeys(name for name, _ in columns)
        merged = tuple((name, either(t for n, t in columns if n == name)) for name in names)
        rows = replace(new, columns=merged, rest=new.rest if whole else ())
        return rows, replace(touched, filters=(Term("OR", changing),))

    def _create(self, step: Segment, written: str, items: Items, rest: Items) -> None:
        body = rest[index_of(rest, "AS") + 1 :]
        head, is_temporary = step.head, makes_temporary(step)
        if "FUNCTION" in head and is_temporary:
            parameters = [name_of(part[0]) for part in split(inside(rest, 0), ",")]
            self.functions[written] = (self.text, parameters, body[:1])
            self._inlined(written, [])
            return
        is_table = "FUNCTION" not in head and bool({"TABLE", "MODEL"} & set(head))
        defaults = self._lasting_in(rest[: index_of(rest, "AS")])
        if not is_table:
            self.definitions.append(self.place(items))
            if "VIEW" not in head:
                return
        elif (travel := index_of(rest, "SYSTEM_TIME")) < len(rest):
            self.travels.append(self.term(rest[travel + 3 : index_of(rest, "OPTIONS")], Scope()))
            return
        rows = self.query(body, Scope())
        rows = replace(rows, columns=(*rows.columns, *defaults))
        if is_temporary:
            self.temporary[written] = rows
        else:
            self.writes.append(
                Write("CREATE" if is_table else "VIEW", self.full_name(written), rows)
            )

    def _lasting_in(self, items: Items) -> list[tuple[str, Term]]:
        """Note each expiry and each column's default, and return the defaults."""
        defaults = []
        for group in (item for item in items if isinstance(item, Group)):
            for part in split(group.items, ","):
                at = index_of(part, "DEFAULT", "=")
                value = self.term(part[at + 1 : index_of(part, "NOT", "OPTIONS")], Scope())
                if key(part, at) == "DEFAULT":
                    defaults.append((name_of(part[0]), value))
                if key(part, at) == "DEFAULT" or part[0].key == "EXPIRATION_TIMESTAMP":
                    self.lasting.append(value)
        return defaults
