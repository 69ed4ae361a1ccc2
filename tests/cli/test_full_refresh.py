"""A full refresh erases a snapshot only if a person, and not a command, has named it."""

import pytest

SNAPSHOT = """config {{ type: "incremental" }}
SELECT CURRENT_DATE() AS day, stock * {} AS stock FROM ${{ref("stock")}}"""
STOCK = 'config { type: "table" } SELECT 5 AS stock'


@pytest.fixture
def gathered(project):
    project.write({"definitions/stock.sqlx": STOCK, "definitions/days.sqlx": SNAPSHOT.format(1)})
    project.cli("run", "--as-of", "2026-03-01")
    return project


def has_first_day(project):
    return project.rows("SELECT COUNT(*) FROM d.days WHERE day = '2026-03-01'") == [[1]]


@pytest.mark.parametrize(("flags", "kept"), [([], True), (["--actions", "days"], False)])
def test_a_change_does_not_name_it(gathered, flags, kept):
    gathered.write({"definitions/days.sqlx": SNAPSHOT.format(2)})
    words = ["--changed", "--full-refresh", *flags]
    assert ("only updates it" in gathered.cli("plan", *words).stdout) == kept
    gathered.cli("run", *words)
    assert has_first_day(gathered) == kept


def test_a_run_that_takes_over_does_not_name_it(gathered):
    gathered.write({"definitions/stock.sqlx": 'config { type: "table" } SELECT ERROR("no") AS n'})
    gathered.cli("run", "--full-refresh", fails=True)
    gathered.write({"definitions/stock.sqlx": STOCK, "definitions/new.sqlx": STOCK})
    assert "a new run takes over" in gathered.cli("retry", "last", "--replan").stdout
    assert has_first_day(gathered)


def test_no_command_is_offered_to_recompute_it(gathered):
    gathered.write({"definitions/days.sqlx": SNAPSHOT.format(2)})
    assert gathered.cli("plan", "--json").json["older_code"] == []
