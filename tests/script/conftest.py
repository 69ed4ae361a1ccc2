"""Actions written as SQLX, and their scripts run on the local warehouse with no handlers."""

import itertools
import json
import re

import pytest

from sqlxflow.compiler.manifest import Sql, Target
from sqlxflow.compiler.project import compile_project
from sqlxflow.facts.statements import split
from sqlxflow.local.warehouse import DuckWarehouse
from sqlxflow.ports import JobOptions, JobRef
from sqlxflow.script import prepare

# The user's statements that are edited, and ours that say all by themselves.
EDITED = re.compile("ROW ACCESS POLICY|IF NOT EXISTS|data_policies")
UNEXPLAINED = ("BEGIN", "SELECT 'nothing to do' AS outcome;")


def assert_readable(script, action, manifest):
    """What holds for every script that these tests have written."""
    rows = script.text.split("\n")
    own = "".join(sql.text for branch in action.branches for sql in branch.in_order)
    assert all(row.strip(" ;") in own for row in rows if len(row) > 120), script.text

    source = [row.strip() for row in manifest.sources[action.file].split("\n")]
    for row, line in zip(rows, script.lines, strict=True):
        if len(row.strip()) > 20 and source.count(row.strip()) == 1:
            assert source[line - 1] == row.strip(), script.text

    in_transaction = False
    for statement in split([Sql(script.text, script.lines)], ""):
        first, step = statement.tokens[0], statement.steps[0]
        # The action's own CREATE is the user's, and so is all that they have written.
        creates = step.verb == "CREATE" and step.target == action.target.key
        theirs = rows[first.line - 1].strip(" ;") in own or EDITED.search(statement.sql.text)
        if creates or theirs or rows[first.line - 1] in UNEXPLAINED:
            continue
        explained = statement.sql.text.startswith("--")
        assert explained or in_transaction, f"No comment at line {first.line}:\n{script.text}"
        in_transaction = step.verb == "BEGIN" or (in_transaction and step.verb != "COMMIT")
        for inner in statement.steps:
            if inner.in_block and inner.tokens:
                assert rows[inner.tokens[0].line - 1].startswith("  "), script.text


class Bench:
    """One action, `d.t`, whose file can be changed between runs."""

    target = Target("demo-project", "d", "t")

    def __init__(self, project, warehouse):
        self.project, self.warehouse = project, warehouse
        self.jobs = itertools.count()

    def define(self, config, body, **settings):
        lines = json.dumps({"actions": {"t": settings}}) if settings else ""
        self.project.write(
            {"definitions/t.sqlx": f"config {{ {config} }}\n{body}", "sqlxflow.yaml": lines}
        )
        self.manifest = compile_project(self.project.root)
        assert self.manifest.errors == []
        (self.action,) = (a for a in self.manifest.actions.values() if a.target.name == "t")
        return self

    def script(self, full_refresh=False, named=False):
        script = prepare.prepare(
            self.action,
            self.manifest,
            self.warehouse,
            full_refresh=full_refresh,
            named=named,
            label="test",
        )
        assert_readable(script, self.action, self.manifest)
        return script

    def dry_run(self):
        return prepare.dry_run(self.action, self.manifest, self.warehouse, full_refresh=False)

    def attempt(self, full_refresh=False, named=False):
        """Return the script and its job's outcome."""
        script, job = (
            self.script(full_refresh, named),
            JobRef(f"j{next(self.jobs)}", "demo-project", ""),
        )
        prepare.before_job(self.action, script, self.warehouse)
        self.warehouse.submit(job, script.text, JobOptions())
        outcome = self.warehouse.wait(job, 60)
        return script, prepare.finalize(self.action, script, outcome, self.warehouse)

    def run(self, full_refresh=False, named=False):
        script, outcome = self.attempt(full_refresh, named)
        assert not outcome.error, f"{outcome.error}\n{script.text}"
        return script

    def failure(self):
        """Return the error of a script that is sent, fails, and leaves the table as it was."""
        before = self.table, self.rows()
        _, outcome = self.attempt()
        assert outcome.error
        assert (self.table, self.rows()) == before
        return outcome.error

    def rejection(self):
        with pytest.raises(prepare.Unrunnable) as rejected:
            self.script()
        return rejected.value.diagnostic

    @property
    def table(self):
        return self.warehouse.describe(self.target)

    def sql(self, text):
        return [tuple(row.values()) for row in self.warehouse.query(text)]

    def rows(self, columns="*"):
        column = self.table.require_partition_filter and self.table.partitioning.column
        where = f"WHERE {column} IS NULL OR {column} IS NOT NULL" if column else ""
        return sorted(self.sql(f"SELECT {columns} FROM d.t AS built {where}"), key=repr)


@pytest.fixture
def bench(project):
    warehouse = DuckWarehouse(None, None, "demo-project")
    warehouse.query("CREATE SCHEMA d; CREATE SCHEMA checks")
    yield Bench(project, warehouse)
    warehouse.close()
