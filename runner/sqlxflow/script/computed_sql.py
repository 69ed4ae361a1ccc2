"""Under a suffix or a prefix, dynamic SQL that comes from data is looked at before it runs."""

from collections.abc import Callable, Iterator
from functools import partial

from sqlxflow.causes import Cause
from sqlxflow.causes.protection import ReachesProduction
from sqlxflow.compiler.checks import literal
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.facts.changes import Run, executed_sql
from sqlxflow.facts.computed import UNKNOWN
from sqlxflow.facts.edits import Edit, edited_steps
from sqlxflow.facts.namings import namings_of, production_beside
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.statements import Statement, defines_procedure, variables_set
from sqlxflow.googlesql.splitter import Segment
from sqlxflow.script.layout import indent, listed

_SQL = "sqlxflow_sql"
_CHANGED_NAMES = rf"""UNNEST(REGEXP_EXTRACT_ALL(
  REGEXP_REPLACE(LOWER({_SQL}), r'`|\s+(?:into|from|overwrite|if\s+exists)\b', ''),
  r'\b(?:insert|merge|update|delete|load\s+data|table|view|schema|call)\s+([\w.:-]+)'
))"""
_RUNS_MORE = r"\b(call|execute)\s+(?:immediate\b|[\w.`-]+\s*\()"


class ComputedSql:
    """Takes a script's statements in their order. `guard` is that of its draft."""

    def __init__(self, manifest: Manifest, guard: Callable[[str, Cause, str], str]) -> None:
        self._manifest, self._guard = manifest, guard
        self._namings, self._run = namings_of(facts_of(manifest)), Run(lambda _: [])

    def guarded(self, statement: Statement, file: str) -> list[Statement]:
        """Have it fail, and not run such SQL, if that would change one of production's tables."""
        if not self._namings or defines_procedure(statement.steps):
            return [statement]
        return edited_steps([statement], file, partial(self._edits, statement))

    def _edits(self, statement: Statement, step: Segment) -> Iterator[Edit]:
        run, namings = self._run, self._namings
        assert namings
        changes = list(run.changes(step, run.texts, id(step)))
        if step.verb != "EXECUTE" or variables_set(step)[0] or not (sql := executed_sql(step)):
            return
        is_open = any(text.startswith(UNKNOWN) for text in run.texts.of(sql))
        if (is_open or any(map(namings.is_open, changes))) and namings.theirs:
            start, end = step.tokens[0].start, step.tokens[-1].end
            row = statement.sql.text.split("\n")[statement.row_at(start)]
            below = "\n" + row[: len(row) - len(row.lstrip())]
            checks = indent("".join(self._checks(namings.theirs))).replace("\n", below)
            yield Edit(start, sql[0].start, f"BEGIN{below}  DECLARE {_SQL} STRING DEFAULT ")
            yield Edit(sql[-1].end, sql[-1].end, f";{below}{checks}  EXECUTE IMMEDIATE {_SQL}")
            yield Edit(end, end, f";{below}END")

    def _checks(self, tables: set[str]) -> Iterator[str]:
        # The views of built-in assertions hold no rows, and would double the list.
        tables = {name for name in tables if "_assertions_" not in name}
        names = map(literal, sorted(tables | {name.rpartition(".")[0] for name in tables}))
        project = literal(f"{self._manifest.project.lower()}.")
        yield (
            "-- Stop if that SQL would change one of production's tables.\n"
            f"SELECT ERROR({self._guard('it would change', ReachesProduction(), 'theirs')})\n"
            f"FROM {_CHANGED_NAMES} AS name,\n{listed('  UNNEST([', names, '])')} AS theirs\n"
            f"WHERE theirs IN (name, {project} || name)\n"
            f"  OR theirs = {project} || LOWER(@@dataset_id) || '.' || name;\n"
        )
        if production_beside(self._manifest):
            error = self._guard("it would run", ReachesProduction(is_verb=True), "UPPER(verb)")
            verbs = f"REGEXP_EXTRACT_ALL(LOWER({_SQL}), r'{_RUNS_MORE}')"
            yield f"SELECT ERROR({error})\nFROM UNNEST({verbs}) AS verb;\n"
