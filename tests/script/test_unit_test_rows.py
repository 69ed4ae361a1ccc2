"""Unit tests: how rows are compared, and where an error is reported."""

import pytest

from sqlxflow.compiler.project import compile_project
from sqlxflow.unit_tests import run_unit_test


@pytest.fixture
def verdict(project, bench):
    def run(query, expected, given="SELECT 1 AS n", before=""):
        view = f'config {{ type: "table" }} {before}\n{query} FROM ${{ref("x")}}'
        test = f'config {{ type: "test", dataset: "t" }}\ninput "x" {{ {given} }}\n{expected}'
        files = {"x": 'config { type: "declaration" }', "t": view, "t_test": test}
        project.write({f"definitions/{name}.sqlx": text for name, text in files.items()})
        manifest = compile_project(project.root)
        return run_unit_test(manifest.tests[0], manifest, bench.warehouse)

    return run


def test_rows_compare_in_any_order_and_by_count(verdict):
    numbers = "SELECT n FROM UNNEST({}) AS n".format
    assert verdict("SELECT n", numbers([2, 1, 1]), numbers([1, 2, 1])).passed
    result = verdict("SELECT n", numbers([1, 1, 2]), numbers([1, 2, 2, 3]))
    assert not result.passed
    assert (result.missing, result.unexpected) == ([{"n": 1}], [{"n": 2}, {"n": 3}])
    assert verdict("SELECT n", "SELECT 1 AS n LIMIT 0").unexpected == [{"n": 1}]


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ("1 AS a, 2 AS B", "2 AS b, 1 AS A", True),
        ("1.0 AS a, NUMERIC '0.1' AS b", "1 AS a, 0.1 AS b", True),
        ("CAST('NaN' AS FLOAT64) AS a", "CAST('NaN' AS FLOAT64) AS a", True),
        ("[STRUCT(1 AS x, 'y' AS y)] AS a", "[STRUCT('y' AS Y, 1 AS x)] AS a", True),
        ("CAST(NULL AS DATE) AS a", "NULL AS a", True),
        ("TRUE AS a", "1 AS a", False),
        ("'1' AS a", "1 AS a", False),
        ("'' AS a", "NULL AS a", False),
        ("[1, 2] AS a", "[2, 1] AS a", False),
        ("9007199254740993 AS a", "9007199254740992 AS a", False),
    ],
)
def test_values_compare_as_a_person_would(verdict, actual, expected, same):
    result = verdict(f"SELECT {actual}", f"SELECT {expected}")
    assert (result.passed, result.error) == (same, None)


def test_other_columns_are_named(verdict):
    error = verdict("SELECT n, 2 AS extra", "SELECT 1 AS n").error
    assert error.message == "It expects the columns n; the query has extra, n."


def test_an_error_names_the_file_and_line_that_hold_it(verdict):
    error = verdict("SELECT nowhere", "SELECT 1").error
    assert (error.file, error.line) == ("definitions/t.sqlx", 2)
    assert error.source_line.startswith("SELECT nowhere")
    assert str(verdict("SELECT n", "SELECT\nnowhere").error).startswith(
        "definitions/t_test.sqlx:4:"
    )


def test_temporary_functions_reach_the_query_and_nothing_is_written(verdict, bench):
    bench.sql("CREATE TABLE d.log AS SELECT 1 AS n")
    before = """pre_operations { DECLARE step DEFAULT 2; DELETE FROM d.log WHERE TRUE;
    CREATE TEMP FUNCTION twice(x INT64) AS (x * 2) }"""
    assert verdict("SELECT twice(n) + step AS n", "SELECT 4 AS n", before=before).passed
    assert "one query" in verdict("SELECT n", "SELECT 1 AS n; DROP TABLE d.log").error.message
    assert bench.sql("SELECT n FROM d.log") == [(1,)]


def test_an_overwrite_from_a_watermark_keeps_the_stored_part_of_its_day(project, bench):
    row = "SELECT TIMESTAMP '2026-03-01 {}:00:00' AS seen".format
    both = f"{row(10)} UNION ALL {row(12)}"
    model = (
        'config { type: "incremental", incrementalStrategy: "INSERT_OVERWRITE", '
        'partitionBy: "DATE(seen)" } SELECT seen FROM ${ref("x")} '
        "${when(incremental(), `WHERE seen > (SELECT MAX(seen) FROM ${self()})`)}"
    )
    test = f'config {{ type: "test", dataset: "t" }}\ninput "x" {{ {both} }}\n'
    test += f'input "t" {{ {row(10)} }}\n{both}'
    files = {"x": 'config { type: "declaration" }', "t": model, "t_test": test}
    project.write({f"definitions/{name}.sqlx": text for name, text in files.items()})
    manifest = compile_project(project.root)
    result = run_unit_test(manifest.tests[0], manifest, bench.warehouse)
    assert result.passed, result
