"""Merges, appends and overwrites, beyond what the random batches reach."""

import math
import re
from datetime import date
from unittest import mock

import pytest

KEYED = 'type: "incremental", uniqueKey: ["id"]'


def first_then(first, later):
    return f"${{when(incremental(), `{later}`, `{first}`)}}"


def filtered(condition):
    return f'{KEYED}, bigquery: {{ partitionBy: "day", updatePartitionFilter: `{condition}` }}'


def test_a_plain_merge_is_one_statement(bench):
    bench.define(
        KEYED, "SELECT 1 AS id, 'x' AS label", check_merges=False, null_keys="distinct"
    ).run()
    assert bench.script().text == (
        "-- Update the rows whose key matches, and insert the others.\n"
        "MERGE `demo-project.d.t` AS T\n"
        "USING (\n"
        "  SELECT S.*\n"
        "  FROM (\n"
        "    -- Your query:\n"
        "    SELECT 1 AS id, 'x' AS label\n"
        "  ) AS S\n"
        ") AS S\n"
        "ON T.id = S.id\n"
        "WHEN MATCHED THEN\n"
        "  UPDATE SET id = S.id, label = S.label\n"
        "WHEN NOT MATCHED THEN\n"
        "  INSERT (id, label)\n"
        "  VALUES (S.id, S.label);"
    )


@pytest.mark.parametrize("repeated", ["1", "2", "NULL"], ids=["old", "new", "null"])
def test_two_rows_for_a_key_fail_and_name_its_columns(bench, repeated):
    later = f"SELECT id, 'a' AS shop FROM UNNEST([7, {repeated}, {repeated}]) AS id"
    config = 'type: "incremental", uniqueKey: ["id", "shop"]'
    bench.define(config, first_then("SELECT 1 AS id, 'a' AS shop", later)).run()
    error = bench.failure()
    assert f'uniqueKey (id, shop) = ({repeated.lower()}, "a")' in error
    assert "check_merges: false" in error


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("k", "STRUCT(1 AS a, CAST(NULL AS STRING) AS b)"),
        ("k.b", "STRUCT(1 AS a, 'x' AS b)"),
        ("K", "1.5"),
        ("`k`", "b'x'"),
    ],
)
def test_keys_of_any_comparable_type_match(bench, key, value):
    body = f"SELECT {value} AS k, {first_then(1, 2)} AS n"
    bench.define(f'type: "incremental", uniqueKey: ["{key}"]', body).run()
    bench.run()
    assert bench.rows("n") == [(2,)]


def test_a_key_that_is_not_a_number_matches(bench):
    bench.define(KEYED, "SELECT CAST('NaN' AS FLOAT64) AS id").run()
    bench.run()
    ((key,),) = bench.rows()
    assert math.isnan(key)


def test_a_misspelt_key_is_named_at_its_line(bench):
    bench.define('type: "incremental",\nuniqueKey: ["order_di"]', "SELECT 1 AS order_id")
    error = bench.rejection()
    assert 'Did you mean "order_id"?' in error.message
    assert error.line == 2


@pytest.mark.parametrize(
    "strategy", ["", 'uniqueKey: ["t"]', 'incrementalStrategy: "INSERT_OVERWRITE"']
)
def test_columns_may_be_named_like_aliases_and_keywords(bench, strategy):
    names = ["t", "s", "order", "update", "unique", "current_date", "date", "売上", "net total"]
    columns = ", ".join(f"{n} AS `{name}`" for n, name in enumerate(names))
    config = f'type: "incremental", bigquery: {{ partitionBy: "`end`" }}, {strategy}'
    bench.define(config, f"SELECT {columns}, DATE '2026-03-01' AS `end`").run()
    bench.run()
    assert bench.rows() == [(*range(len(names)), date(2026, 3, 1))] * (1 if strategy else 2)


def test_a_variable_does_not_stand_in_for_a_column_that_the_query_lost(bench):
    body = first_then("SELECT 1 AS a, 2 AS b", "SELECT f() AS a")
    declared = "pre_operations { DECLARE b DEFAULT 9; CREATE TEMP FUNCTION f() AS (1) }"
    bench.define('type: "incremental"', f"{declared}\n{body}").run()
    assert "no longer has b" in bench.failure()


ROWS = "SELECT id, DATE '2026-03-01' + id AS day, {n} AS n FROM UNNEST({ids}) AS id"


@pytest.mark.parametrize(
    "condition",
    [
        "day = '2026-03-02' OR day = '2026-03-03'",
        "DATE_TRUNC(day, DAY) <= DATE_ADD(DATE '2026-03-01', INTERVAL 2 DAY)",
        "EXTRACT(DAY FROM T.day) < 4 -- the first days",
        "day <= last_day",
        "day <= (SELECT MAX(day) FROM d.loaded)",
        "day IN (SELECT day FROM d.loaded) AND EXISTS(SELECT 1 FROM d.loaded AS t WHERE t.day > '2000-01-01')",  # noqa: E501
    ],
)
def test_a_filter_admits_its_rows_and_rejects_others(bench, condition):
    bench.sql("CREATE TABLE d.loaded AS SELECT DATE '2026-03-01' + n AS day FROM UNNEST([1, 2]) n")
    declared = "pre_operations { DECLARE last_day DEFAULT DATE '2026-03-03' }\n"
    bench.define(filtered(condition), declared + ROWS.format(n=0, ids=[1, 2, 5])).run()
    bench.define(filtered(condition), declared + ROWS.format(n=1, ids=[1, 2])).run()
    assert bench.rows("id, n") == [(1, 1), (2, 1), (5, 0)]
    bench.define(filtered(condition), declared + ROWS.format(n=2, ids=[1, 5]))
    assert "outside updatePartitionFilter" in bench.failure()


def test_predicates_narrow_the_match_as_written(bench):
    config = f'{KEYED}, incrementalPredicates: ["DATAFORM_DEST.n = DATAFORM_SOURCE.n", " "]'
    bench.define(config, ROWS.format(n=0, ids=[1, 2])).run()
    bench.define(config, ROWS.format(n="id - 1", ids=[1, 2]))
    assert "(id) = (2) outside incrementalPredicates" in bench.failure()
    bench.define(config, ROWS.format(n="id - 1", ids=[1, 2]), check_merges=False).run()
    assert bench.rows("id, n") == [(1, 0), (2, 0), (2, 1)]


@pytest.mark.parametrize(
    ("condition", "widened", "noticed"),
    [("", True, True), ("n = 0", True, True), ("day > '2026-01-01'", False, False)],
)
def test_a_required_filter_is_added_only_where_none_is_given(bench, condition, widened, noticed):
    config = filtered(condition).replace("partitionBy", "requirePartitionFilter: true, partitionBy")
    bench.define(config, ROWS.format(n=0, ids=[1])).run()
    script = bench.run()
    assert ("\n  AND (T.day IS NULL OR T.day IS NOT NULL)" in script.text) == widened
    assert any("scans them all" in notice for notice in script.notices) == noticed
    assert bench.rows("id") == [(1,)]


def test_a_failed_overwrite_deletes_nothing(bench):
    config = 'type: "incremental", incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "day"'
    bench.define(config, ROWS.format(n=0, ids=[1, 2])).run()
    bench.define(config, ROWS.format(n="DIV(1, id - 2)", ids=[1, 2]))
    assert "zero" in bench.failure()


def test_a_merge_can_lie_in_the_users_transaction(bench):
    body = (
        f"pre_operations {{ {first_then('', 'BEGIN TRANSACTION')} }}\n"
        f"SELECT 1 AS id, {first_then(1, 2)} AS n\n"
        f"post_operations {{ {first_then('', 'SELECT 1 / 0; COMMIT TRANSACTION')} }}"
    )
    bench.define(KEYED, body).run()
    assert "zero" in bench.failure()


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("kind", ["INT64", "FLOAT64"])
def test_a_null_key_overwrites_one_stored_row_and_never_two(bench, kind, checked):
    rows = f"SELECT CAST(NULL AS {kind}) AS id, n FROM UNNEST({{}}) AS n".format
    bench.define(KEYED, first_then(rows([1]), rows([2])), check_merges=checked).run()
    bench.run()
    assert bench.rows() == [(None, 2)]
    bench.sql("INSERT d.t VALUES (NULL, 3)")
    assert "null_keys: distinct" in bench.failure()


def test_a_null_in_a_key_is_counted_in_the_tables_own_types(bench):
    first = "SELECT DATETIME '2026-03-01' AS seen, CAST(NULL AS INT64) AS id FROM UNNEST([1, 2])"
    later = "SELECT DATE '2026-03-01' AS seen, CAST(NULL AS INT64) AS id"
    bench.define('type: "incremental", uniqueKey: ["seen", "id"]', first_then(first, later)).run()
    assert "several stored rows" in bench.failure()


def test_a_table_clustered_on_its_key_is_merged_by_plain_equality(bench):
    bench.define(f'{KEYED}, clusterBy: ["id"]', "SELECT 1 AS id").run()
    with_nulls, plain = bench.run().text.split("\nELSE\n")
    assert "\nIF EXISTS(SELECT 1 FROM `demo-project.d.t` AS T WHERE T.id IS NULL)" in with_nulls
    assert "\n  ON T.id = S.id\n  WHEN" in plain


def test_a_required_key_needs_no_care_for_nulls(bench):
    bench.sql("CREATE TABLE d.t (id INT64 NOT NULL) CLUSTER BY id")
    assert "NULL" not in bench.define(f'{KEYED}, clusterBy: ["id"]', "SELECT 1 AS id").run().text


def test_a_float_key_leaves_the_partition_filter_in_sight(bench):
    config = f'{KEYED}, partitionBy: "day", requirePartitionFilter: true'
    body = f"SELECT {first_then('0.0', '-0.0')} AS id, DATE '2026-03-01' AS day"
    bench.define(config, body).run()
    assert "DISTINCT FROM" not in bench.run().text
    assert len(bench.rows()) == 1


def test_only_a_run_with_late_rows_says_that_it_read_more(bench):
    config = filtered("day > '2026-03-05'")
    bench.define(config, ROWS.format(n=0, ids=[1, 7]), late_rows="merge").run()
    for ids, notices in (([7], 0), ([1, 2, 7], 1)):
        bench.define(config, ROWS.format(n=1, ids=ids), late_rows="merge")
        assert len(bench.attempt()[1].notices) == notices
    assert bench.rows("id, n") == [(1, 1), (2, 1), (7, 1)]


def test_a_late_row_never_overwrites_a_keys_history(bench):
    history = filtered("day IS NULL").replace("day", "valid_to")
    versions = (
        "SELECT 1 AS id, valid_to FROM UNNEST([DATE '2026-01-01', '2026-02-01', NULL]) AS valid_to"
    )
    closing = "SELECT 1 AS id, DATE '2026-03-01' AS valid_to"
    bench.define(history, first_then(versions, closing), late_rows="merge").run()
    bench.run()
    assert bench.rows("EXTRACT(MONTH FROM valid_to)") == [(1,), (2,), (3,)]
    assert "several stored rows" in bench.failure()
    bench.define(history, "SELECT 1 AS id, CAST(NULL AS DATE) AS valid_to", late_rows="merge")
    bench.run()
    assert len(bench.rows()) == 4


def test_a_merge_that_keeps_every_column_only_inserts(bench):
    body = ROWS.format(n=first_then(0, 1), ids=first_then([1], [1, 2]))
    bench.define(KEYED, body, keep_on_update=["id", "Day", "`n`"]).run()
    bench.run()
    assert bench.rows("id, n") == [(1, 0), (2, 1)]
    misspelt = bench.define(KEYED, body, keep_on_update=["dya"])
    assert 'Did you mean "day"?' in misspelt.rejection().message


@pytest.mark.parametrize(
    "strategy",
    ["", 'uniqueKey: ["id"]', 'incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "day"'],
)
@pytest.mark.parametrize("form", ["{}", "-- Why.\n({})", "{}\nincremental_where {{ id > 0 }}"])
def test_with_recursive_stays_at_the_top_of_its_statement(bench, strategy, form):
    query = """WITH RECURSIVE up AS (SELECT 1 AS id UNION ALL SELECT id + 1 FROM up WHERE id < 2),
      `day s` AS (SELECT CASE WHEN TRUE THEN DATE '2026-03-01' END AS day)
      SELECT id, day FROM up, `day s` ORDER BY id"""
    bench.define(f'type: "incremental", {strategy}', form.format(query)).run()
    with mock.patch.object(
        bench.warehouse, "describe_query", wraps=bench.warehouse.describe_query
    ) as probe:
        script = bench.run()
    assert probe.call_args.args[0].startswith("WITH RECURSIVE")
    assert re.match(r"--.*\n(CREATE TEMP TABLE \w+ AS|INSERT .*)\nWITH RECURSIVE", script.text)
    assert len(script.lines) == script.text.count("\n") + 1
    assert len(bench.rows()) == (2 if strategy else 4)


@pytest.mark.parametrize(
    ("partition", "kind", "outside", "inside", "new"),
    [
        ("DATE_TRUNC(v, YEAR)", "DATE", "9998-12-31", ["9999-01-01", "9999-12-31"], "9999-06-01"),
        (
            "TIMESTAMP_TRUNC(v, MONTH)",
            "TIMESTAMP",
            "2028-03-01",
            ["2028-02-01", "2028-02-29 23:59:59.999999"],
            "2028-02-10",
        ),
        ("DATE(v)", "DATETIME", "2026-03-02", ["2026-03-01 23:59:59.999999"], "2026-03-01"),
        (
            "TIMESTAMP_TRUNC(v, HOUR)",
            "TIMESTAMP",
            "2026-03-01 05:00:00",
            ["2026-03-01 04:00:00", "2026-03-01 04:59:59.999999"],
            "2026-03-01 04:30:00",
        ),
        ("RANGE_BUCKET(v, GENERATE_ARRAY(0, 9, 3))", "INT64", "6", ["3", "5"], "4"),
        ("RANGE_BUCKET(v, GENERATE_ARRAY(0, 9, 3))", "INT64", "0", [str(-(2**63)), "-1"], "-5"),
        ("RANGE_BUCKET(v, GENERATE_ARRAY(0, 9, 3))", "INT64", "8", ["9", str(2**63 - 1)], "50"),
    ],
)
def test_an_overwrites_bounds_reach_both_ends_of_a_partition(
    bench, partition, kind, outside, inside, new
):
    rows = f"SELECT CAST(text AS {kind}) AS v, text FROM UNNEST({{}}) AS text".format
    config = (
        f'type: "incremental", incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "{partition}"'
    )
    bench.define(config, first_then(rows([outside, *inside]), rows([new]))).run()
    assert "T.v BETWEEN sqlxflow_first AND sqlxflow_last" in bench.run().text
    assert set(bench.rows("text")) == {(outside,), (new,)}


def test_a_transaction_that_is_never_committed_is_not_run(project):
    project.write({"definitions/t.sqlx": "BEGIN TRANSACTION; SELECT 1"})
    assert "Add COMMIT" in project.cli("run", fails=True).output
