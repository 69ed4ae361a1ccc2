import pytest

from tests.conftest import SETTINGS

BACKFILL = ["backfill", "--from", "2026-02-26", "--to", "2026-03-04", "--days", "3"]
WINDOWS = [["2026-02-26", "2026-02-28"], ["2026-03-01", "2026-03-03"], ["2026-03-04", "2026-03-04"]]


def log_of_windows(fails_on="never"):
    return f"""config {{ type: "incremental" }}
js {{ const {{ start_date, end_date }} = dataform.projectConfig.vars; }}
SELECT IF('${{start_date}}' = '{fails_on}', ERROR('bad day'), '${{start_date}}') AS first_day,
  '${{end_date}}' AS last_day"""


@pytest.fixture
def dated(project):
    settings = SETTINGS + 'vars: { start_date: "", end_date: "" }'
    project.write({"workflow_settings.yaml": settings, "definitions/log.sqlx": log_of_windows()})
    return project


def logged(project):
    return project.rows("SELECT first_day, last_day FROM d.log ORDER BY first_day")


def test_it_stops_at_a_failure_and_resumes_without_repeating_a_window(dated):
    dated.write({"definitions/log.sqlx": log_of_windows(fails_on="2026-03-01")})
    assert "Stopped at window 2" in dated.cli(*BACKFILL, fails=True).stdout
    assert logged(dated) == WINDOWS[:1]
    dated.write({"definitions/log.sqlx": log_of_windows()})
    assert (
        "Window 1 of 3, 2026-02-26 to 2026-02-28: finished earlier" in dated.cli(*BACKFILL).stdout
    )
    assert "--again" in dated.cli(*BACKFILL).stdout
    assert logged(dated) == WINDOWS


def test_again_repeats_every_window(dated):
    dated.cli(*BACKFILL)
    dated.cli(*BACKFILL, "--again")
    assert logged(dated) == sorted(WINDOWS * 2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--to 2026-01-01", "is before"),
        ("--to 2026-02-30", "2026-02-30"),
        ("--to 9999-01-01", "at most"),
        ("--days 0", "--days"),
        ("--full-refresh", "last window"),
        ("--vars start_date=2026-01-01", "--from"),
    ],
)
def test_what_it_refuses(dated, flags, cause):
    assert cause in dated.cli(*BACKFILL, *flags.split(), fails=True).stderr
    assert dated.cli("status", "--json").json == []


def test_it_refuses_a_project_without_the_vars(dated):
    dated.write({"workflow_settings.yaml": SETTINGS})
    assert "start_date or end_date" in dated.cli(*BACKFILL, fails=True).stderr
