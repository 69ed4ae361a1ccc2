"""What a deferred run reads, and that it never writes to production."""

import pytest

from sqlxflow.compiler.manifest import Overrides
from sqlxflow.compiler.project import compile_project
from sqlxflow.review.deferral import Deferral
from sqlxflow.review.sides import Sides
from tests.review.test_pull_request import CHECK, NEW_B, PR, A, B, C, log

ENVIRONMENTS = """
environments:
  prod: { project: live, vars: { layer: gold } }
  dev: { schema_suffix: dev, vars: { layer: tin } }
"""
REFUSED = [
    'DELETE FROM ${ref("a")} WHERE TRUE',
    "delete d.a where true",
    "TRUNCATE TABLE demo-project.d.a",
    "INSERT INTO `demo-project`.`d`.`a` SELECT 1, 2",
    'MERGE ${ref("raw")} T USING ${self()} S ON FALSE WHEN NOT MATCHED THEN INSERT ROW',
    "CREATE TABLE d.fresh AS SELECT 1 AS n",
    "CREATE TABLE `other-project.d_pr1.t` AS SELECT 1 AS n",
    "DROP SCHEMA d CASCADE",
    "ALTER SCHEMA d SET OPTIONS (description = 'x')",
    "IF FALSE THEN BEGIN DROP TABLE IF EXISTS d.a; END; END IF",
    "BEGIN SELECT 1; EXCEPTION WHEN ERROR THEN DROP TABLE d.a; END",
    "CREATE OR REPLACE PROCEDURE d.p() BEGIN SELECT 1; END",
    "CREATE OR REPLACE FUNCTION d.f() AS (1)",
    "CALL ${schema()}.p()",
    "EXECUTE IMMEDIATE 'SELECT 1'",
    "EXPORT DATA OPTIONS (uri = 'gs://b/*', format = 'CSV') AS SELECT 1",
    "LOAD DATA OVERWRITE d.a FROM FILES (format = 'CSV', uris = ['gs://b/a'])",
    "GRANT `roles/bigquery.dataViewer` ON TABLE d.a TO 'user:x@example.com'",
    "REVOKE `roles/bigquery.dataViewer` ON SCHEMA d FROM 'user:x@example.com'",
    "DROP ALL ROW ACCESS POLICIES ON d.a",
    "CREATE SEARCH INDEX i ON d.a (ALL COLUMNS)",
    "SET @@dataset_id = 'd'",
    "SET @@dataset_project_id = 'live'",
    "DELETE FROM a WHERE TRUE",
    "UNDROP SCHEMA d",
]
ALLOWED = [
    "DELETE FROM ${self()} WHERE id IN (SELECT id FROM ${ref('a')})",
    "CREATE TEMP TABLE t AS SELECT 1 AS n; INSERT t SELECT 2; DROP TABLE t",
    "DECLARE dataset_id STRING; SET dataset_id = 'd'; SET @@time_zone = 'UTC'",
    "BEGIN TRANSACTION; UPDATE ${self()} SET id = 1 WHERE TRUE; COMMIT TRANSACTION",
    "GRANT `roles/bigquery.dataViewer` ON TABLE ${self()} TO 'user:x@example.com'",
    "CREATE OR REPLACE ROW ACCESS POLICY p ON ${self()} FILTER USING (TRUE)",
    "CREATE TABLE ${schema()}.${name()}_copy AS SELECT 'DROP TABLE d.a' AS text",
]


def with_operation(sql):
    return f"{B}\npost_operations {{\n{sql}\n}}"


@pytest.mark.parametrize("renaming", [{"schema_suffix": "pr1"}, {"table_prefix": "pr1"}])
def test_only_statements_that_stay_in_the_review_pass(local, renaming):
    statements = [*REFUSED, *ALLOWED]
    if "table_prefix" in renaming:
        statements.append("ALTER TABLE ${self()} RENAME TO a")
    files = {f"t{n}": with_operation(sql) for n, sql in enumerate(statements)}
    local.define(a=A, raw='config { type: "declaration", schema: "src" }', **files)
    review = compile_project(local.root, Overrides(**renaming))
    sides = Sides(review, compile_project(local.root))
    assert not review.errors

    def passes(number):
        file = f"definitions/t{number}.sqlx"
        try:
            Deferral(sides, [n for n, a in review.actions.items() if a.file == file])
        except Exception as error:
            assert f"({file}:3)" in str(error)
            return False
        return True

    assert [sql for n, sql in enumerate(statements) if passes(n)] == ALLOWED


@pytest.mark.parametrize(
    "changed",
    [
        with_operation('DELETE FROM ${ref("a")} WHERE TRUE'),
        B + ";\nDELETE FROM d.a WHERE TRUE",
        log(2) + ' pre_operations { ${when(incremental(), "TRUNCATE TABLE d.a")} }',
    ],
)
def test_a_refused_run_changes_no_table(local, changed):
    local.define(a=A, b=B)
    local.do("run")
    local.define(b=changed, new=A)
    for command in ("run", "plan"):
        error = local.do(f"{command} --changed --defer {PR}", fails=True).stderr
        assert "d_pr1.b (definitions/b.sqlx:" in error
        assert "would change demo-project.d.a" in error
    assert local.rows("SELECT COUNT(*) AS n FROM d.a") == [[3]]
    assert not local.has("d_pr1.new")
    assert local.ran(f"run --changed --defer {PR} --exclude b") == ["new"]


def test_an_operation_may_change_a_table_that_the_run_builds(local):
    trim = 'config { type: "operations" } DELETE FROM ${ref("a")} WHERE id = %d'
    local.define(a=A, trim=trim % 3)
    local.do("run")
    local.define(trim=trim % 1)
    local.do(f"run --changed --defer {PR} --include-deps")
    assert local.rows("SELECT id FROM d_pr1.a ORDER BY id") == [[2], [3]]
    assert local.rows("SELECT id FROM d.a ORDER BY id") == [[1], [2]]


def test_names_that_are_productions_are_refused(local):
    local.define(a=A, eu='config { type: "table", schema: "d_eu", name: "a" } SELECT 5 AS id')
    local.write({"sqlxflow.yaml": ENVIRONMENTS})
    local.do("run")
    assert "--schema-suffix" in local.do("run --defer", fails=True).stderr
    assert "--schema-suffix" in local.do("run --defer --schema-suffix", "", fails=True).stderr
    assert "is empty" in local.do(f"run {PR} --defer-to", "", fails=True).stderr
    assert 'environment "dev"' in local.do("run --defer --schema-suffix dev", fails=True).stderr
    error = local.do("run --defer --schema-suffix eu", fails=True).stderr
    assert "d_eu.a (definitions/a.sqlx) has the name of one of production's tables" in error
    assert local.rows("SELECT id FROM d_eu.a") == [[5]]


def test_a_failed_deferred_run_is_not_retried_with_unchecked_code(local):
    local.define(a=A, b=B)
    local.do("run")
    local.define(b=B.replace("cents FROM", "nope FROM"))
    assert "--latest" not in local.do(f"run --changed --defer {PR}", fails=True).output
    local.define(b=with_operation("DELETE FROM d.a WHERE TRUE"))
    assert "deferred run" in local.do("retry last --latest", fails=True).output
    assert local.rows("SELECT COUNT(*) AS n FROM d.a") == [[3]]


@pytest.mark.xdist_group("deployment")
def test_another_environment_is_read_through_its_own_names(team):
    view = 'config { type: "view", schema: dataform.projectConfig.vars.layer }'
    reading = {"b": B.replace('"a"', '"v"'), "v": view + ' SELECT * FROM ${ref("a")}'}
    team.define(a=A, c=C, log=log(2), **reading)
    live = f"{team.name}-live"
    team.write({"sqlxflow.yaml": ENVIRONMENTS.replace("live", live)})
    team.do("run --env prod")
    team.define(b=NEW_B.replace('"a"', '"v"'), log=log(3))
    flags = "--env dev --defer-to prod"
    assert team.ran(f"run --changed {flags}") == ["b", CHECK, "log"]

    def rows(sql, environment):
        return [[*r.values()] for r in team.cli("query", sql, "--json", "--env", environment).json]

    assert rows("SELECT cents FROM d_dev.b ORDER BY id", "dev") == [[10], [777]]
    assert rows("SELECT n FROM d_dev.log ORDER BY n", "dev") == [[1], [3]]
    assert rows("SELECT n FROM d.log", "prod") == [[1]]
    [table] = team.do(f"diff b {flags} --json").json["tables"]
    assert (table["production"], table["rows"]["changed"]) == (f"{live}.d.b", 1)


def test_exclude_takes_names_patterns_and_tags(local):
    tagged = A.replace('"table"', '"table", tags: ["slow"]')
    local.define(a=A, b=B, c=C, big_one=tagged, big_two=A)
    local.write({"sqlxflow.yaml": "workflows:\n  quick: { exclude: ['tag:slow'] }"})
    assert local.ran("run --exclude big_* c") == ["a", "b", CHECK]
    assert local.ran("run --workflow quick --exclude b") == ["a", "big_two", "c"]
    assert local.ran("run --actions b --include-dependents --exclude b") == ["c"]
    assert local.ran("run --actions a --exclude a") == []
    sent = local.cli("send", '{"type": "start", "exclude": ["*b*", "c"]}', "--json")
    assert sorted(sent.statuses) == ["a"]
    assert "big_one" in local.do("run --exclude big_on", fails=True).stderr


def test_what_lies_between_two_changes_is_built_and_nothing_else(local):
    def reading(parent, more=0):
        return f'config {{ type: "table" }} SELECT n + {more} AS n FROM ${{ref("{parent}")}}'

    first = 'config { type: "table" } SELECT %d AS n'
    local.define(a=first % 1, b=reading("a"), c=reading("b"), d=reading("c"), beside=reading("a"))
    local.do("run")
    local.define(a=first % 10, d=reading("c", 5))
    assert local.ran("run --changed --defer --schema-suffix pr") == ["a", "b", "c", "d"]
    assert local.rows("SELECT n FROM d_pr.d") == [[15]]


@pytest.mark.parametrize(
    ("flag", "last"), [("--schema-suffix", "d_pr.a"), ("--table-prefix", "d.pr_a")]
)
def test_a_plain_name_of_a_rebuilt_table_reads_the_reviews(local, flag, last):
    table = 'config { type: "table" } SELECT '
    local.define(
        c=table + "1 AS n",
        b=table + "c.n FROM (SELECT 1), d.c WHERE TRUE",
        a=table + "n FROM d.b x",
    )
    local.do("run")
    local.define(c=table + "10 AS n", a=table + "x.n + 5 AS n FROM d.b x")
    local.do(f"run --changed --defer {flag} pr")
    assert local.rows(f"SELECT n FROM {last}") == [[15]]
    assert local.rows("SELECT n FROM d.a") == [[1]]
