"""`check`, and what `publish` and `run --dry-run` make of it."""

import pytest


def table(query, config='type: "table"'):
    return f"config {{ {config} }}\n{query}"


@pytest.fixture
def faulty(project):
    project.write(
        {
            "definitions/a.sqlx": table("SELECT a FROM raw.t"),
            "definitions/b,c.sqlx": table('SELECT aa FROM ${ref("a")}', 'type: "view", name: "b"'),
            "definitions/open.sqlx": table("SELECT other.f(x) AS y FROM raw.people"),
        }
    )
    return project


def test_the_example_is_clean(shop):
    assert "0 errors, 0 warnings" in shop.cli("check").stdout
    assert not (shop.root / ".sqlxflow").exists()


def test_the_summary_says_what_was_left_unchecked(faulty):
    output = faulty.cli("check", fails=True).stdout
    assert "Checked 3 actions: 2 in full, 1 in part. 1 error, 0 warnings." in output
    assert "demo-project.raw.people" in output
    assert "other.f" in output


def test_a_selection_is_checked_against_its_unselected_parents(faulty):
    assert "Checked 1 action" in faulty.cli("check", "--actions", "a").stdout
    assert "Did you mean a?" in faulty.cli("check", "--actions", "b", fails=True).stdout


def test_json_and_annotations(faulty):
    done = faulty.cli("check", "--json", fails=True)
    assert [(d["file"], d["line"], d["severity"]) for d in done.json["diagnostics"]] == [
        ("definitions/b,c.sqlx", 2, "error")
    ]
    assert done.actions["a"]["columns"] == [{"name": "a", "type": "INT64"}]
    assert done.json["sources_without_schema"] == ["demo-project.raw.people"]
    (faulty.root.parent / ".git").mkdir()
    output = faulty.cli("check", "--format", "github", fails=True).stdout
    assert output.startswith("::error file=project/definitions/b%2Cc.sqlx,line=2::Unrecognized")
    faulty.write({"workflow_settings.yaml": "["})
    assert faulty.cli("check", "--json", fails=True).json["status"] == "failed"


def test_a_broken_schema_file_is_one_error(faulty):
    faulty.write({"data/raw/t.schema.json": "[{"})
    assert "t.schema.json" in faulty.cli("check", "--actions", "a", fails=True).stdout


def test_watch_checks_again_after_an_edit(faulty):
    with faulty.spawn("check", "--watch") as process:

        def next_round():
            lines = []
            while not lines or not lines[-1].startswith("Watching"):
                lines.append(process.stdout.readline())
                assert lines[-1], lines
            return "".join(lines)

        try:
            assert "1 error" in next_round()
            edited = faulty.root / "definitions/a.tmp"
            edited.write_text(table("SELECT a AS aa FROM raw.t"))
            edited.replace(edited.with_suffix(".sqlx"))
            output = next_round()
            assert "0 errors" in output and "affected 2 actions" in output
        finally:
            process.terminate()


def test_publish_shows_the_errors_and_refuses_unless_they_are_allowed(faulty):
    refused = faulty.cli("publish", fails=True)
    assert "Nothing was published" in refused.stderr and "b,c.sqlx:2" in refused.stderr
    done = faulty.cli("publish", "--allow-errors", "--json")
    assert done.json["previous"] in ("", None) and "b,c.sqlx:2" in done.stderr


@pytest.mark.parametrize(
    ("workflow", "is_refused"),
    [
        ('schedule: "0 3 * * *"', True),
        ('schedule: "0 3 * * *", actions: [other]', False),
        ('schedule: "0 3 * * *", actions: [gone]', False),
        # Whoever starts it may give the var.
        ("actions: [t]", False),
    ],
)
def test_publish_checks_what_a_workflow_will_run_with_its_vars(project, workflow, is_refused):
    query = "SELECT ${dataform.projectConfig.vars.by ?? 'a'} FROM (SELECT 1 AS a)"
    project.write(
        {"definitions/t.sqlx": table(query), "definitions/other.sqlx": table("SELECT 1 a")}
    )
    project.write({"sqlxflow.yaml": f"workflows: {{ night: {{ {workflow}, vars: {{ by: b }} }} }}"})
    done = project.cli("publish", fails=is_refused)
    assert ('1 error with the vars of the workflow "night"' in done.stderr) == is_refused
    assert ("t.sqlx:2" in done.stderr) == is_refused
    project.cli("publish", "--allow-errors")


def test_publish_refuses_vars_with_which_nothing_compiles(project):
    made = 'if (!dataform.projectConfig.vars.off) publish("t").query("SELECT 1 AS n")'
    night = 'night: { schedule: "0 3 * * *", actions: [t], vars: { off: x } }'
    project.write({"definitions/t.js": made})
    project.write(
        {"sqlxflow.yaml": f"workflows: {{ {night} }}\nactions: {{ t: {{ retries: 0 }} }}"}
    )
    assert 'with the vars of the workflow "night"' in project.cli("publish", fails=True).stderr
    project.cli("publish", "--allow-errors")


@pytest.fixture
def built(project):
    project.write(
        {
            "definitions/a.sqlx": table("SELECT 1 AS n"),
            "definitions/v.sqlx": table('SELECT * FROM ${ref("a")}', 'type: "view"'),
            "definitions/b.sqlx": table('SELECT n FROM ${ref("v")}'),
        }
    )
    project.cli("run")
    return project


def test_a_dry_run_does_not_fail_an_action_for_a_column_that_is_yet_to_come(built):
    built.write(
        {
            "definitions/a.sqlx": table("SELECT 1 AS n, 2 AS m"),
            "definitions/b.sqlx": table('SELECT m FROM ${ref("v")}'),
        }
    )
    done = built.cli("run", "--dry-run", "--json")
    assert done.statuses == {"a": "succeeded", "v": "skipped", "b": "skipped"}
    assert "0 failures, 2 actions unchecked" in done.stderr
    # The view is not rebuilt, but its star follows its parent.
    assert built.cli("run", "--dry-run", "--json", "--actions", "a,b").statuses["b"] == "skipped"
    # With no parent selected, the tables as they stand are the right ones to judge by.
    built.cli("run", "--dry-run", "--actions", "b", fails=True)


def test_a_dry_run_knows_that_an_incremental_table_keeps_its_columns(built):
    built.write({"definitions/a.sqlx": table("SELECT 1 AS n, 2 AS m", 'type: "incremental"')})
    assert set(built.cli("run", "--dry-run", "--json").statuses.values()) == {"succeeded"}
    built.write({"definitions/b.sqlx": table('SELECT m FROM ${ref("v")}')})
    assert built.cli("run", "--dry-run", "--json", fails=True).statuses["b"] == "failed"
    assert built.cli("run", "--dry-run", "--json", "--full-refresh").statuses["b"] == "skipped"


def test_a_dry_run_waits_for_what_an_operation_would_define(built):
    after = 'type: "table", dependencies: ["setup"]'
    built.write(
        {
            "definitions/setup.sqlx": table(
                "ALTER TABLE d.a ADD COLUMN m INT64; CREATE FUNCTION d.one() AS (1)",
                'type: "operations", dependencies: ["a"]',
            ),
            "definitions/wider.sqlx": table('SELECT m FROM ${ref("a")}', after),
            "definitions/calls.sqlx": table("SELECT d.one() AS n", after),
            "definitions/wrong.sqlx": table("SELECT d.one(2) AS n", after),
        }
    )
    statuses = built.cli("run", "--dry-run", "--json", fails=True).statuses
    assert [statuses[n] for n in ("wider", "calls", "wrong")] == ["skipped", "skipped", "failed"]
