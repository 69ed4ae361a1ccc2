"""With includeTestsInCompiledGraph, no table is built or published past a failing unit test."""

SETTINGS = "defaultProject: p\ndefaultDataset: d\nincludeTestsInCompiledGraph: true\n"
TABLE = 'config { type: "table" } SELECT 1 AS n'


def test_a_failing_unit_test_keeps_its_table_as_it_was(project):
    project.write(
        {
            "workflow_settings.yaml": SETTINGS,
            "definitions/t.sqlx": TABLE,
            "definitions/other.sqlx": TABLE,
            "definitions/t_test.sqlx": 'config { type: "test", dataset: "t" } SELECT 1 AS n',
        }
    )
    project.cli("run")
    project.write({"definitions/t.sqlx": TABLE.replace("1", "2")})
    for command in ("run", "publish"):
        assert "t_test failed, so nothing was" in project.cli(command, fails=True).stderr
    project.cli("run", "--actions", "other")
    assert project.rows("SELECT n FROM d.t") == [[1]]
