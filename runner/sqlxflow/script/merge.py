"""The merge strategy: update the rows whose key matches, and insert the others."""

from collections.abc import Iterator
from functools import cached_property

from sqlxflow.causes.loads import (
    KeyAmbiguous,
    KeyOutOfReach,
    KeyStoredTwice,
    LateRow,
)
from sqlxflow.compiler.checks import literal
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.statements import recursive_clause
from sqlxflow.facts.tokens import quoted
from sqlxflow.ports import NOTICE_COLUMN
from sqlxflow.script import partitions
from sqlxflow.script.draft import STAGED
from sqlxflow.script.filters import Condition
from sqlxflow.script.layout import Piece, at_line, indent, joined, listed
from sqlxflow.script.load import FilteredLoad

# Beside each row of the query: how many rows the table has for its key, and how many are current.
_STORED, _CURRENT = "sqlxflow_stored", "sqlxflow_current"
_LATE_NOTICE = "Some rows lay outside updatePartitionFilter, so this merge read every partition."


class Merge(FilteredLoad):
    """The config's conditions narrow what the MERGE can match, and so may hide a key's row.

    The checks look for such a row in the `scope`: those terms of the conditions that cannot hide
    it, or that define the rows among which the key is unique.
    """

    purpose = "Update the rows whose key matches, and insert the others."

    @property
    def merges_late_rows(self) -> bool:
        return self.draft.settings.late_rows == "merge" and bool(self.filter)

    def needs_staging(self) -> bool:
        bounded = bool(self._bounded_column)
        return self.merges_late_rows or bounded or bool(recursive_clause(self.draft.query))

    def rows(self) -> Sql:
        return self.select(tail=self._returned_once())

    def write(self, staged: bool) -> Sql | None:
        draft = self.draft
        draft.notices += self._notices()
        with draft.declaring(*self.declarations, *self._bounds()):
            if not self.merges_late_rows:
                statement = self._by_nulls(staged, self.terms, self._scope)
                return None if self.declarations else statement
            plain = [term for term in self.terms if term.is_plain]
            why = "late_rows: read every partition only if a row needs it."
            with draft.block(f"IF {self._any_late(plain)}\nTHEN", "END IF", why, self._line):
                draft.write(f"SELECT {literal(_LATE_NOTICE)} AS {NOTICE_COLUMN}")
                others = [term for term in self.terms if term not in plain]
                self._by_nulls(staged, others, [], wide=True)
                draft.branch("ELSE")
                # With no late row, the filter hides nothing.
                self._by_nulls(staged, self.terms, plain)
        return None

    @cached_property
    def _current(self) -> list[Condition]:
        """In a history table, the key is unique among the current rows."""
        return [term for term in self.terms if term.picks_current_rows]

    @cached_property
    def _scope(self) -> list[Condition]:
        """Only the filter's terms, since the query's rows are checked against those.

        A term on the key alone says the same of a stored row as of the query's.
        """
        return [
            term
            for term in (self.terms if self.inside else ())
            if term in self._current or (term.is_plain and term.columns <= self.key.columns)
        ]

    @cached_property
    def _bounded_column(self) -> str:
        """The partition column, if the key holds it and only its values can narrow the checks."""
        column = self.table.partitioning.column.lower() if self.table.partitioning else ""
        terms = [term for term in self.terms if column in term.columns]
        narrow = any(term in self._scope for term in terms)
        needed = self.draft.settings.check_merges and column in self.key.columns
        return quoted(column) if needed and terms and not narrow else ""

    def _bounds(self) -> Iterator[Sql]:
        if column := self._bounded_column:
            declare = f"DECLARE sqlxflow_{{}} DEFAULT (SELECT {{}}({column}) FROM {STAGED})".format
            why = "-- The key holds the partition column, so its rows lie between these two."
            yield at_line(f"{why}\n{declare('first', 'MIN')}", self._line)
            yield at_line(declare("last", "MAX"), self._line)

    def _any_late(self, terms: list[Condition]) -> str:
        """Whether a row of the query, or the stored row of its key, lies outside the filter."""
        source, key, tests = self.source, self.key, []
        rows, scope = f"FROM {STAGED} AS {source}", [t for t in terms if t in self._scope]
        if scope:
            tests.append(f"EXISTS(SELECT 1 {rows} WHERE {self._all(scope, source)} IS NOT TRUE)")
        if scope != terms:
            keys, whole = key.values(self.target), self._whole(self.target)
            stored = f"INTERSECT DISTINCT SELECT {keys} {self._stored(scope, *whole)}"
            known = indent(f"SELECT {key.values(source)} {rows}\n{stored}")
            reached = f"EXCEPT DISTINCT SELECT {keys} {self._stored(terms)}"
            tests.append("EXISTS(\n" + indent(f"SELECT * FROM (\n{known}\n)\n{reached}") + "\n)")
        return "\n  OR ".join(tests) or "FALSE"

    @property
    def _nulls_match(self) -> bool:
        return self.draft.settings.null_keys == "match" and bool(self.key.nullable)

    def _whole(self, row: str) -> list[str]:
        """The conditions that a row's key can match another."""
        return [] if self._nulls_match else self.key.is_whole(row)

    def _by_nulls(
        self, staged: bool, terms: list[Condition], scope: list[Condition], wide: bool = False
    ) -> Sql:
        """Matching NULLs stops cluster pruning, so do it only if a stored key has one."""
        draft, key = self.draft, self.key
        clustered = {(name.lower(),) for name in self.table.clustering}
        prunable = any(tuple(map(str.lower, part.path)) in clustered for part in key.parts)
        if not (self._nulls_match and prunable):
            return self._statement(staged, terms, scope, wide, self._nulls_match)
        nulls = f"SELECT 1 {self._stored(terms, key.has_null(self.target))}"
        why = "Matching NULLs defeats clustering, so do it only if a stored key has one."
        with draft.block(f"IF EXISTS({nulls}) THEN", "END IF", why, self._line):
            self._statement(staged, terms, scope, wide, nulls_match=True)
            draft.branch("ELSE")
            return self._statement(staged, terms, scope, wide, nulls_match=False)

    def _statement(
        self,
        staged: bool,
        terms: list[Condition],
        scope: list[Condition],
        wide: bool,
        nulls_match: bool,
    ) -> Sql:
        """Merge on the key and `terms`. A `wide` merge looks outside the filter."""
        draft, source, key = self.draft, self.source, self.key
        updated = {name: f"{source}.{name}" for name in self.updated()}
        checked = draft.settings.check_merges
        scope = scope if checked else terms
        # Whether the table may have a row's key although the MERGE does not match it.
        hidden = any(term not in scope for term in terms)
        # Whether the counts take in a history table's older versions too.
        versions = any(term not in scope for term in self._current)
        several = bool(updated) and (nulls_match or (wide and (versions or not checked)))
        counts = [_STORED] * (several or hidden) + [_CURRENT] * versions
        lookup = self._lookup(scope, counts, of_all=hidden or versions, wide=wide)
        more = [f"IFNULL(K.{name}, 0) AS {name}" for name in counts]
        if staged:
            head = listed("SELECT ", [f"{source}.*", *more])
            rows = joined([head, f"FROM {STAGED} AS {source}", lookup], draft.query.line)
        else:
            rows = self.select(more, [lookup, *self._returned_once()], by_name=True)
        matches = "\n  AND ".join(key.equal(self.target, nulls_match))
        clauses: list[Piece] = [at_line(f"ON {matches}", draft.line_of("uniqueKey"))]
        stored, current = f"{source}.{_STORED}", f"{source}.{_CURRENT}"
        matched = current if versions else stored
        if versions and wide:
            # A row that matches a current one updates only that, and leaves its history alone.
            late = f"{current} = 0 AND {self._all(self._current, source)} IS NOT TRUE"
            matched = f"IF({late}, {stored}, {current})"
            either = f"  AND ({self._all(self._current, self.target)} OR {late})"
            clauses.append(at_line(either, self._line))
        clauses += self.restrictions(terms)
        if several:
            clauses.append("-- Stop if a row would overwrite several stored rows.")
            name, error = next(iter(updated)), key.error("ambiguous key", KeyAmbiguous(late=wide))
            updated[name] = f"IF({matched} < 2, {updated[name]}, {error})"
        if updated:
            assignments = (f"{name} = {value}" for name, value in updated.items())
            clauses += ["WHEN MATCHED THEN", listed("  UPDATE SET ", assignments)]
        if versions:
            stored = f"IF({self._all(self._current, source)}, {current}, {stored})"
        return self.merge(rows, *clauses, unmatched=self._unmatched(stored if hidden else ""))

    def _lookup(self, scope: list[Condition], counts: list[str], of_all: bool, wide: bool) -> Piece:
        """Join the `counts` of the stored keys: `of_all`, or of those with several rows."""
        key, target, checked = self.key, self.target, self.draft.settings.check_merges
        if not counts and not checked:
            return ""
        current = f"COUNTIF({self._all(self._current, target)})"
        items = {_STORED: "COUNT(*)", _CURRENT: current}
        where = self._whole(target) if counts else key.is_whole(target)
        if not (checked or wide):
            where = [key.has_null(target)]
        kept = "TRUE" if of_all else "COUNT(*) > 1" if counts else "FALSE"
        if checked:
            # The key may be new or shortened. One with a NULL matters only to a row that matches.
            twice = [f"{items[_CURRENT if _CURRENT in counts else _STORED]} > 1"]
            twice += [] if where else key.is_whole(target, grouped=True)
            error = key.error("key stored twice", KeyStoredTwice(), target, grouped=True)
            kept = f"IF({' AND '.join(twice)},\n  {error}, {kept})"
        rows = f"{self._stored(scope, *where)} GROUP BY {key.values(target)}\nHAVING {kept}"
        if not counts:
            why = "-- Stop if the table has a key twice. This reads no other column."
            return at_line(f"{why}\nWHERE NOT EXISTS(\n{indent(f'SELECT 1 {rows}')}\n)", self._line)
        listing = [f"{key.as_text(target, grouped=True)} AS sqlxflow_key"]
        listing += (f"{items[name]} AS {name}" for name in counts)
        stop = ", and stop if the table has one twice" * checked
        lines = [
            f"-- Count the stored rows of each key{stop}. This reads no other column.",
            "LEFT JOIN (",
            indent(f"SELECT {', '.join(listing)}\n{rows}"),
            f") AS K ON K.sqlxflow_key = {key.as_text(self.source)}",
        ]
        return joined(lines, self._line)

    def _unmatched(self, stored: str) -> Piece:
        """A row that matched doubles nothing. `stored` counts the rows that another may double."""
        key, tests = self.key, "TRUE"
        if stored:
            cause = KeyOutOfReach(condition=self.terms[0].origin)
            tests = f"IF({stored} = 0, TRUE, {key.error('key out of reach', cause)})"
        if self.inside and self.draft.settings.check_merges and not self.merges_late_rows:
            harmless, error = self.inside, key.error("outside the filter", LateRow())
            if key.nullable and not self._nulls_match:
                harmless += f" OR {key.has_null(self.source)}"
            gap = "\n  " if stored else " "
            tests = f"IF({harmless},{gap}{tests},{gap}{error})"
        if tests == "TRUE":
            return "WHEN NOT MATCHED THEN"
        why = "-- Stop if a new row could double a key that the match has missed."
        return at_line(f"{why}\nWHEN NOT MATCHED AND {tests} THEN", self._line)

    def _returned_once(self) -> list[str]:
        if not self.draft.settings.check_merges:
            return []
        return self.key.returned_once(self._whole(self.source))

    def _all(self, terms: list[Condition], row: str) -> str:
        text = " AND ".join(term.on(row, self.source) for term in terms)
        return f"({text})" if len(terms) > 1 else text

    def _stored(self, terms: list[Condition], *where: str) -> str:
        """A FROM with the table's rows that meet those of the terms that are about them alone."""
        usable = [term for term in terms if term.is_plain]
        tests = [*where, *(term.on(self.target, self.source) for term in usable)]
        if column := self._bounded_column:
            column = f"{self.target}.{column}"
            tests.append(f"({column} BETWEEN sqlxflow_first AND sqlxflow_last OR {column} IS NULL)")
        else:
            tests += self.required_filter(usable)
        filtered = f" WHERE {' AND '.join(tests)}" if tests else ""
        return f"FROM {self.action.target.sql} AS {self.target}{filtered}"

    @property
    def _line(self) -> int:
        """Where an error in one of our subqueries comes from, if it is the user's at all."""
        return self.draft.line_of(self.terms[0].origin if self.terms else "uniqueKey")

    def _notices(self) -> Iterator[str]:
        demanded = partitions.demanded_column(self.table)
        wanted = demanded and self.action.require_partition_filter is not False
        if wanted and not any(demanded.lower() in term.columns for term in self.terms):
            yield (
                "The table requires a partition filter, and this merge scans them all. "
                f"An updatePartitionFilter on {demanded} would narrow it."
            )
