"""A condition that only loads have is a window, even if no date in it moves."""

import pytest

from tests.script.test_overwrite_windows import OVERWRITE

ROW = "INSERT d.x VALUES ({}, '2026-03-0{}', TRUE);".format
SOURCE = (
    "CREATE TABLE d.x (id INT64, day DATE, is_new BOOL);"
    "CREATE VIEW d.pending AS SELECT id FROM d.x WHERE is_new;"
    "CREATE VIEW d.changed AS SELECT DISTINCT day FROM d.x WHERE is_new;"
    "CREATE TABLE d.done AS SELECT 1 AS id;"
    "CREATE TABLE d.closed AS SELECT DATE '2026-02-28' AS day;"
)
OF_ROWS = [
    "WHERE is_new",
    "WHERE id IN (SELECT id FROM d.pending)",
    "WHERE id NOT IN (SELECT id FROM d.done)",
    "WHERE EXISTS(SELECT 1 FROM d.pending AS p WHERE p.id = x.id)",
    "JOIN d.pending USING (id)",
    "JOIN (SELECT DISTINCT id FROM d.x WHERE is_new) AS p ON p.id = x.id",
    "LEFT JOIN d.done AS p ON p.id = x.id WHERE p.id IS NULL",
]
OF_DAYS = [
    "WHERE day IN (SELECT day FROM d.x WHERE is_new)",
    "WHERE EXISTS(SELECT 1 FROM d.changed AS c WHERE c.day = x.day)",
    "JOIN d.changed USING (day)",
    "JOIN (SELECT DISTINCT day FROM d.x WHERE is_new) AS c ON c.day = x.day",
    "LEFT JOIN d.pending USING (id)",
    "LEFT JOIN d.closed AS c ON c.day = x.day WHERE c.day IS NULL",
]


def loaded(bench, later, first=""):
    bench.sql(SOURCE + ROW(1, 1))
    rows = f"d.x ${{when(incremental(), `{later}`, `{first}`)}}"
    bench.define(OVERWRITE, f"SELECT x.day, COUNT(*) AS n FROM {rows} GROUP BY 1").run()
    bench.sql("UPDATE d.x SET is_new = FALSE WHERE TRUE")
    return bench


@pytest.mark.parametrize("later", OF_ROWS)
def test_new_rows_alone_may_make_a_new_day_and_not_replace_a_stored_one(bench, later):
    loaded(bench, later).sql(ROW(2, 2))
    bench.run()
    bench.sql(ROW(3, 1) + ROW(4, 1))
    assert "only part of the partition" in bench.failure()
    assert bench.rows("n") == [(1,), (1,)]


@pytest.mark.parametrize("later", OF_DAYS)
def test_the_days_that_have_new_rows_may_be_replaced(bench, later):
    loaded(bench, later).sql(ROW(2, 1))
    assert "ERROR" not in bench.run().text
    assert bench.rows("n") == [(2,)]


@pytest.mark.parametrize("first", ["WHERE id != 2", "where  ID != 2", "WHERE FALSE"])
def test_a_filter_is_no_window_for_being_spelt_otherwise_in_a_first_build(bench, first):
    loaded(bench, "WHERE x.id != 2", first).run()
    bench.sql(ROW(2, 1) + ROW(3, 1))
    bench.run()
    assert bench.rows("n") == [(2,)]
