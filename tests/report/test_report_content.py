import itertools
import random

import pytest

from sqlxflow.report import render_report
from sqlxflow.report.layout import lay_out
from sqlxflow.report.timing import critical_path
from tests.report.graphs import manifest_of, run_of, tangle

DIAMOND = {"a": [], "slow": ["a"], "quick": ["a"], "z": ["slow", "quick"], "long": []}


def assert_apart(places):
    for (column, row), (next_column, next_row) in itertools.pairwise(sorted(places)):
        assert column != next_column or next_row - row > 0.9


@pytest.mark.parametrize("count", [0, 1, 2, 30, 150, 2000])
@pytest.mark.parametrize("seed", range(3))
def test_edges_lead_right_and_boxes_do_not_overlap(count, seed):
    pick = random.Random(seed)
    edges = sorted(
        {(pick.randrange(n), n) for n in range(1, count) for _ in range(pick.randrange(4))}
    )
    places, bends = lay_out(count, edges)
    assert len(places) == count
    assert all(places[start][0] < places[end][0] for start, end in edges)
    assert_apart(places)
    for (start, end), passed in bends.items():
        assert [column for column, _ in passed] == list(range(places[start][0] + 1, places[end][0]))


def test_a_cycle_is_laid_out():
    assert_apart(lay_out(5, [(0, 1), (1, 2), (2, 3), (3, 0), (4, 4)])[0])


def test_the_critical_path_follows_the_dependency_that_ended_last():
    spans = {"a": (0, 1), "slow": (1, 5), "quick": (1, 2), "z": (5, 7), "long": (0, 6.5)}
    assert critical_path(run_of(manifest_of(DIAMOND), spans)) == ["p.d.a", "p.d.slow", "p.d.z"]


def test_the_critical_path_of_a_live_run_ends_at_what_is_running():
    run = run_of(manifest_of(DIAMOND), {"a": (0, 1), "quick": (1, 2), "slow": (1, None)}, "running")
    assert critical_path(run) == ["p.d.a", "p.d.slow"]
    assert critical_path(run_of(manifest_of(DIAMOND), {}, "running")) == []


def test_the_same_project_gives_the_same_page():
    manifest = manifest_of(tangle(60))
    assert render_report(manifest, None) == render_report(manifest, None)


def test_only_the_files_of_actions_are_in_the_page(project):
    project.write(
        {
            "definitions/a.sqlx": 'config { type: "table" }\nSELECT ${keys.one} AS shown_column',
            "includes/keys.js": "module.exports = { one: 1, unused: 'kept out' };",
        }
    )
    project.cli("report")
    page = (project.root / "report.html").read_text(encoding="utf-8")
    assert "shown_column" in page
    assert "kept out" not in page
