"""No change of a table's columns or type loses stored values unasked."""

import pytest

from sqlxflow.ports import JobOutcome
from sqlxflow.script.prepare import Unrunnable, finalize, prepare
from tests.conftest import SETTINGS

APPEND = 'type: "incremental"'
SYNCHRONIZED = f'{APPEND}, onSchemaChange: "SYNCHRONIZE"'
FUNCTION = "pre_operations { CREATE TEMP FUNCTION f() AS (1) }"
PIVOT = "PIVOT(COUNT(*) AS n FOR coupon IN ('spring', 'fall'))"


def names(bench):
    return [column.name for column in bench.table.columns]


@pytest.mark.parametrize(
    ("query", "added"),
    [
        ("SELECT id, coupon FROM d.x", ["coupon"]),
        ("SELECT *, 1 AS mine FROM d.x", ["mine"]),
        ("SELECT x.* REPLACE ('y' AS coupon) FROM d.x", ["coupon"]),
        ("WITH a AS (SELECT id, x.coupon FROM d.x) SELECT * FROM (SELECT * FROM a)", ["coupon"]),
        ("SELECT id, STRUCT<a INT64, b INT64>(1, 2) pair FROM d.x", ["pair"]),
        ("SELECT id, coupon FROM d.x\nincremental_where { id > 0 }", ["coupon"]),
        ("FROM d.x |> EXTEND 1 AS mine", ["mine"]),
        ("pre_operations { DECLARE v DEFAULT 1 } SELECT v AS id, coupon FROM d.x", ["coupon"]),
        (f"{FUNCTION} SELECT f() AS id, coupon FROM d.x", ["coupon"]),
        ("pre_operations { CREATE TEMP TABLE a AS SELECT id, coupon FROM d.x } FROM a", ["coupon"]),
        (f"SELECT * FROM d.x {PIVOT}", ["n_spring", "n_fall"]),
        (f"{FUNCTION} SELECT * FROM d.x {PIVOT} WHERE f() = 1", ["n_spring", "n_fall"]),
        ("FROM (SELECT id, -1 AS n FROM d.x) |> PIVOT(COUNT(*) FOR n IN (-1))", ["minus_1"]),
        ("SELECT * FROM d.x UNPIVOT(said FOR kind IN (coupon))", ["said", "kind"]),
        ("FROM (SELECT id, '' AS a FROM d.x) UNPIVOT(coupon FOR k IN (a))", ["coupon", "k"]),
        ("SELECT s.* FROM (SELECT STRUCT(id, coupon) AS s FROM d.x)", ["coupon"]),
        ("SELECT * FROM UNNEST(ARRAY<STRUCT<id INT64, mine INT64>>[(2, 3)])", ["mine"]),
        ("SELECT * FROM d.x, UNNEST([1]) AS mine WITH OFFSET AS place", ["mine", "place"]),
        ("SELECT * FROM d.f((SELECT 1 AS mine)) WHERE mine = 1", ["mine"]),
        ("pre_operations { EXECUTE IMMEDIATE 'CREATE TEMP TABLE s AS FROM d.x' } FROM s", []),
        ("SELECT * FROM d.x WHERE coupon IS NOT NULL", []),
        ("WITH unused AS (SELECT coupon FROM d.x) SELECT * FROM d.x", []),
    ],
)
def test_with_no_rule_a_new_column_is_added_if_the_query_names_it(bench, query, added):
    bench.sql("CREATE TABLE d.x AS SELECT 2 AS id, 'SPRING' AS coupon, 'N123' AS passport")
    bench.sql("CREATE TABLE FUNCTION d.f(n INT64) AS SELECT *, n AS mine FROM d.x")
    bench.define(APPEND, "SELECT 1 AS id").run()
    bench.define(APPEND, query).run()
    assert names(bench) == ["id", *added]
    assert len(bench.rows()) == 2


def test_so_is_a_field(bench):
    bench.sql("CREATE TABLE d.x AS SELECT STRUCT(1 AS a, 2 AS secret) AS theirs")
    bench.define(APPEND, "SELECT STRUCT(1 AS a) AS mine, STRUCT(1 AS a) AS theirs").run()
    bench.define(APPEND, "SELECT STRUCT(1 AS a, 2 AS b) AS mine, theirs FROM d.x").run()
    assert ({"a": 1, "b": 2}, {"a": 1}) in bench.rows()


@pytest.mark.parametrize("config", [APPEND, SYNCHRONIZED, f'{APPEND}, onSchemaChange: "FAIL"'])
def test_a_column_that_seems_renamed_is_renamed_or_dropped_only_when_asked(bench, config):
    bench.define(config, "SELECT 1 AS id, 4711 AS amount, 0 AS junk").run()
    later = "SELECT 2 AS id, 50 AS cents"
    message = bench.define(config, later).rejection().message
    assert "renamed: { amount: cents }" in message and "dropped: [amount]" in message
    bench.define(config, later, renamed={"Amount": "cents"}, dropped=["junk"]).run()
    assert (names(bench), bench.rows()) == (["id", "cents"], [(1, 4711), (2, 50)])
    assert "ALTER" not in bench.script().text


def test_a_renamed_column_can_be_the_key_and_the_watermark(bench):
    bench.define(APPEND, "SELECT 1 AS old").run()
    mark = (
        "pre_operations { ${when(incremental(), 'DECLARE top DEFAULT (SELECT MAX(id) FROM d.t)')} }"
    )
    body = f"{mark} SELECT ${{when(incremental(), 'top + ')}} 1 AS id"
    bench.define(f'{APPEND}, uniqueKey: ["id"]', body, renamed={"old": "was", "was": "id"}).run()
    assert (names(bench), bench.rows()) == (["id"], [(1,), (2,)])


@pytest.mark.parametrize(
    ("renamed", "said"),
    [
        ({"a": "typo"}, "the query has no typo"),
        ({"s.a": "s.b"}, "no field of a struct"),
        ({"day": "x"}, "partition column"),
        ({"b": "x"}, "clustering column"),
        ({"a": "b", "b": "a"}, "one column at a time"),
        ({"a": "b"}, "has its new name already"),
    ],
)
def test_what_cannot_be_renamed_is_refused(bench, renamed, said):
    config = f'{SYNCHRONIZED}, partitionBy: "day", clusterBy: ["b"]'
    bench.define(config, "SELECT CURRENT_DATE() AS day, 1 AS a, 2 AS b").run()
    later = "SELECT CURRENT_DATE() AS day, 2 AS b, 'x' AS x"
    assert said in bench.define(config, later, renamed=renamed).rejection().message


def test_nothing_is_dropped_from_a_protected_table(bench):
    config = f"{SYNCHRONIZED}, protected: true"
    bench.define(config, "SELECT 1 AS id, 2 AS n").run()
    assert "protected" in bench.define(config, "SELECT 1 AS id", dropped=["n"]).rejection().message


@pytest.mark.parametrize("kind", ["table", "view"])
def test_protected_holds_when_the_type_changes(bench, kind):
    for _ in range(2):
        bench.define('type: "table", protected: true', "SELECT 1 AS id").run()
    bench.define(f"{APPEND}, protected: true", "SELECT 2 AS id").run()
    changed = bench.define(f'type: "{kind}", protected: true', "SELECT 3 AS id")
    assert "protected" in changed.rejection().message
    assert "was protected" in bench.define(f'type: "{kind}"', "SELECT 3 AS id").rejection().message
    assert bench.rows() == [(1,), (2,)]
    bench.define(APPEND, "SELECT 3 AS id").run()
    bench.define(f'type: "{kind}"', "SELECT 4 AS id").run()
    assert bench.rows() == [(4,)]


@pytest.mark.parametrize("kind", ["table", "view"])
@pytest.mark.parametrize(
    ("config", "body"),
    [
        (APPEND, "SELECT CURRENT_DATE() AS day, units FROM d.x"),
        (APPEND, "SELECT DATE '${new Date().toISOString().slice(0, 10)}' AS day, units FROM d.x"),
        (
            'type: "operations", hasOutput: true',
            "CREATE TABLE IF NOT EXISTS ${self()} (day DATE, units INT64);"
            "INSERT ${self()} SELECT CURRENT_DATE() AS day, units FROM d.x",
        ),
    ],
)
def test_a_change_of_type_erases_a_snapshot_only_if_it_is_named(bench, kind, config, body):
    bench.sql("CREATE TABLE d.x AS SELECT 5 AS units")
    bench.define(config, body).run()
    bench.define(f'type: "{kind}"', "SELECT units FROM d.x")
    assert "--full-refresh --actions demo-project.d.t" in bench.rejection().message
    bench.run(full_refresh=True, named=True)
    bench.run()
    assert bench.rows() == [(5,)]


TODAYS = "SELECT CURRENT_DATE() AS day, units FROM d.x"
DAY = "${dataform.projectConfig.vars.day}"
ONLY_NEW = "${when(incremental(), 'WHERE units NOT IN (SELECT units FROM d.t)')}"
OUTPUT = 'type: "operations", hasOutput: true'
REPLACE = "CREATE OR REPLACE TABLE ${self()} AS "


def gathered(bench, *days):
    """Another program has built d.t, with a row for each of these days of March."""
    bench.sql(
        "CREATE TABLE d.x AS SELECT 5 AS units; CREATE TABLE d.t AS "
        f"SELECT DATE(2026, 3, n) AS day, n AS units FROM UNNEST({list(days)}) AS n"
    )
    return bench


@pytest.mark.parametrize(
    ("config", "body"),
    [
        ('type: "table"', TODAYS),
        ('type: "table"', "pre_operations { DECLARE n DEFAULT 1; DROP TABLE d.t } " + TODAYS),
        ('type: "view"', TODAYS),
        ('type: "table"', TODAYS.replace("CURRENT_DATE()", "DATE('${new Date().toISOString()}')")),
        (OUTPUT, REPLACE + TODAYS),
    ],
)
def test_a_snapshot_that_another_program_gathered_is_known_by_its_rows(bench, config, body):
    gathered(bench, 1, 2).define(config, body)
    assert "--full-refresh --actions demo-project.d.t" in bench.failure()
    bench.run(full_refresh=True, named=True)
    assert "ERROR" not in bench.run().text
    assert bench.rows("units") == [(5,)]


@pytest.mark.parametrize(
    ("days", "body"),
    [
        ([1], TODAYS),
        ([1, 2], "SELECT CURRENT_TIMESTAMP() AS day, units FROM d.x"),
        ([1, 2], "SELECT day, units FROM d.x, UNNEST([CURRENT_DATE() - 1, CURRENT_DATE()]) AS day"),
        ([1, 2], f"{TODAYS} UNION ALL SELECT CURRENT_DATE() - 1, units FROM d.x"),
        ([5, 5], f"{TODAYS} UNION ALL SELECT day, units FROM d.t"),
    ],
)
def test_a_table_that_was_never_a_snapshot_is_replaced(bench, days, body):
    gathered(bench, *days).define('type: "table"', body).run()
    assert "ERROR" not in bench.run().text
    assert set(bench.rows("units")) == {(5,)}


def test_an_operation_replaces_a_snapshot_only_if_it_carries_the_rows_over(bench):
    gathered(bench, 1).define(APPEND, TODAYS).run()
    bench.define(OUTPUT, REPLACE + "SELECT units FROM d.x")
    assert "is a snapshot" in bench.rejection().message
    bench.define(OUTPUT, f"{REPLACE} SELECT * FROM d.t UNION ALL {TODAYS}").run()
    assert bench.rows("units") == [(1,), (5,), (5,)]


NEWEST = "(SELECT IFNULL(MAX(id), 0) FROM ${self()})"


@pytest.mark.parametrize(
    "body",
    [
        f"SELECT id, 'new' AS code FROM d.x WHERE id > {NEWEST}",
        f"pre_operations {{ DECLARE top DEFAULT\n{NEWEST} }} "
        "SELECT id, 'new' AS code FROM d.x WHERE id > top",
        "pre_operations { DECLARE top DEFAULT 0; IF\nEXISTS(SELECT 1 FROM d.t) THEN\n"
        "SET top = (SELECT MAX(id) FROM d.t); END IF }"
        "SELECT id, 'new' AS code FROM d.x WHERE id > top",
        f"SELECT id, 'new' AS code FROM d.x, (SELECT {NEWEST} AS top) WHERE id > top",
        "SELECT id, 'new' AS code FROM d.x WHERE id NOT IN (SELECT id FROM ${self()})",
        "SELECT id, 'new' AS code FROM d.x WHERE NOT EXISTS(SELECT 1 FROM d.t WHERE t.id = x.id)",
        "SELECT id, 'new' AS code FROM d.x LEFT JOIN d.t AS old USING (id) WHERE old.code IS NULL",
    ],
)
def test_a_full_refresh_does_not_start_from_the_rows_that_it_replaces(bench, body):
    bench.sql("CREATE TABLE d.x AS SELECT * FROM UNNEST([1, 2]) AS id")
    bench.sql("CREATE TABLE d.t AS SELECT 1 AS id, 'old' AS code")
    bench.define(APPEND, body).run(full_refresh=True)
    assert bench.rows() == [(1, "new"), (2, "new")]


@pytest.mark.parametrize(
    "body",
    [
        f"SELECT id, 'new' AS code FROM d.x WHERE id > {NEWEST} UNION ALL SELECT * FROM d.t",
        "SELECT id, IFNULL(old.code, 'new') AS code FROM d.x LEFT JOIN d.t AS old USING (id)",
    ],
)
def test_a_full_refresh_may_carry_stored_values_over(bench, body):
    bench.sql("CREATE TABLE d.x AS SELECT * FROM UNNEST([1, 2]) AS id")
    bench.sql("CREATE TABLE d.t AS SELECT 1 AS id, 'old' AS code")
    bench.define(APPEND, body).run(full_refresh=True)
    assert bench.rows() == [(1, "old"), (2, "new")]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM d.x WHERE id > (SELECT MAX(id) FROM d.t)",
        "SELECT id FROM ${ref('s')}",
        "pre_operations { DECLARE top DEFAULT 0;"
        "IF TRUE THEN SET top = (SELECT MAX(id) FROM d.t); END IF }"
        "SELECT id FROM d.x WHERE id > top",
    ],
)
def test_a_full_refresh_whose_watermark_cannot_be_set_back_is_refused(bench, query):
    stage = "config { type: 'table' } SELECT id FROM d.x WHERE id > " + NEWEST
    stage = stage.replace("${self()}", "d.t")
    bench.project.write({"definitions/s.sqlx": stage})
    bench.sql("CREATE TABLE d.t AS SELECT 1 AS id")
    with pytest.raises(Unrunnable, match="only later rows"):
        bench.define(APPEND, query).script(full_refresh=True)


@pytest.mark.parametrize(
    ("column", "kept"), [("CURRENT_DATE() AS day", True), ("DATE '2026-03-01' AS day", False)]
)
def test_a_full_refresh_erases_a_snapshot_only_if_it_is_named(bench, column, kept):
    bench.sql("CREATE TABLE d.x AS SELECT 5 AS units")
    bench.define(APPEND, f"SELECT {column}, units FROM d.x").run()
    bench.sql("INSERT d.t VALUES ('2026-02-01', 1)")
    notices = bench.run(full_refresh=True).notices
    assert bench.rows("units") == [(1,)] * kept + [(5,)]
    assert any("--full-refresh --actions demo-project.d.t" in each for each in notices) == kept
    asked = {"full_refresh": True, "named": True, "label": "test"}
    assert prepare(bench.action, bench.manifest, bench.warehouse, **asked).effect == "rebuild"


@pytest.mark.parametrize(
    ("config", "body", "kept"),
    [
        ("", f"SELECT DATE '{DAY}' AS day, units FROM d.x", True),
        ("", "SELECT c.day, x.* FROM d.x JOIN d.calendar AS c ON c.day = CURRENT_DATE()", True),
        (
            ', uniqueKey: ["day"]',
            "SELECT EXTRACT(DAYOFYEAR FROM CURRENT_DATE()) AS day, units FROM d.x",
            True,
        ),
        ("", f"SELECT EXTRACT(YEAR FROM CURRENT_DATE()) AS y, units FROM d.x {ONLY_NEW}", False),
        ("", f"SELECT DATE '{DAY}' AS day, units FROM d.x {ONLY_NEW}", False),
        ("", "SELECT EXTRACT(YEAR FROM CURRENT_DATE()) AS y, units FROM d.x", True),
        ("", "SELECT c.day, 5 AS units FROM d.calendar AS c WHERE c.day = CURRENT_DATE()", False),
        (
            "",
            "pre_operations { ${when(incremental(), 'DELETE d.t WHERE units = 5')} } "
            "SELECT CURRENT_TIMESTAMP() AS loaded_at, units FROM d.x",
            False,
        ),
    ],
)
def test_a_snapshot_is_known_however_it_gets_its_date(bench, config, body, kept):
    bench.project.write({"workflow_settings.yaml": SETTINGS + "vars: { day: '2026-03-02' }"})
    bench.sql("CREATE TABLE d.x AS SELECT 5 AS units")
    bench.sql("CREATE TABLE d.calendar AS SELECT CURRENT_DATE() AS day")
    bench.define(APPEND + config, body).run()
    bench.sql("INSERT d.t (units) VALUES (1)")
    bench.run(full_refresh=True)
    assert bench.rows("units") == [(1,)] * kept + [(5,)]


def test_a_rename_may_make_room_for_another(bench):
    bench.define(APPEND, "SELECT 1 AS a, 2 AS b").run()
    bench.define(APPEND, "SELECT 3 AS b, 4 AS c", renamed={"a": "b", "b": "c"}).run()
    bench.run()
    assert bench.rows("b, c") == [(1, 2), (3, 4), (3, 4)]


def test_a_pivot_over_what_no_dry_run_can_see_leaves_no_column_out(bench):
    made = "pre_operations { EXECUTE IMMEDIATE 'CREATE TEMP TABLE s AS FROM d.x' }"
    bench.sql("CREATE TABLE d.x AS SELECT 2 AS id, 'fall' AS coupon")
    bench.define(APPEND, f"{made} SELECT * FROM s " + PIVOT.replace(", 'fall'", "")).run()
    bench.run()
    assert "ALTER TABLE" in bench.define(APPEND, f"{made} SELECT * FROM s {PIVOT}").failure()
    bench.sql("ALTER TABLE d.t ADD COLUMN n_fall INT64")
    bench.run()
    assert bench.rows("n_fall") == [(1,), (None,), (None,)]


def test_a_spared_snapshot_still_gets_a_day_that_it_lacks(bench):
    bench.sql("CREATE TABLE d.x AS SELECT 5 AS units")
    year = "DATE_TRUNC(CURRENT_DATE(), YEAR) AS a_year, CURRENT_TIMESTAMP() AS loaded_at, "
    bench.define(APPEND, TODAYS.replace("SELECT ", f"SELECT {year}")).run()
    bench.sql("UPDATE d.t SET day = day - 1 WHERE TRUE")
    for _ in range(2):
        bench.run(full_refresh=True)
        assert bench.rows("COUNT(*), COUNT(DISTINCT day)") == [(2, 2)]


def test_dates_that_an_operation_has_changed_are_no_history(bench):
    bench.project.write({"definitions/later.sqlx": "UPDATE d.t SET day = day + 7 WHERE units = 1"})
    gathered(bench, 1, 2).define('type: "table"', TODAYS).run()
    assert bench.rows("units") == [(5,)]


@pytest.mark.parametrize("more", ["CURRENT_TIMESTAMP() AS taken_at", "'{}' AS region"])
def test_a_spared_snapshot_may_have_several_for_one_day(bench, more):
    bench.sql("CREATE TABLE d.x AS SELECT 5 AS units")
    for region in ("eu", "us"):
        query = TODAYS.replace(" FROM", f", {more.format(region)} FROM")
        bench.define(APPEND, query).run(full_refresh=True)
    assert bench.rows("units") == [(5,), (5,)]


def test_the_rows_of_a_table_that_we_built_are_not_asked(bench):
    bench.sql("CREATE TABLE d.x AS SELECT 5 AS units")
    bench.define('type: "table"', TODAYS).run()
    bench.sql("INSERT d.t VALUES ('2026-03-01', 1)")
    assert "ERROR" not in bench.run().text
    assert bench.rows("units") == [(5,)]


def test_a_refusal_sets_no_label_that_would_pass_the_retry(bench):
    script, outcome = gathered(bench, 1, 2).define(OUTPUT, REPLACE + TODAYS).attempt()
    # BigQuery may be unable to say what a failed script has committed.
    error = f"{next(iter(script.guards))}2"
    finalize(bench.action, script, JobOutcome(error=error, committed_lines=None), bench.warehouse)
    assert bench.failure() == outcome.error
