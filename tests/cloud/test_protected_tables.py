"""Policies, grants and views, through Google's client, the proxy of policies and the server."""

import threading
import uuid

import pytest

from sqlxflow.causes.protection import AuthorizedView, InputHidden, NeedsEveryRow
from sqlxflow.compiler.manifest import ColumnDoc, Target
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from sqlxflow.metadata import MetadataPatch
from sqlxflow.ports import PermanentError
from sqlxflow.script import prepare
from tests.script.conftest import Bench
from tests.script.test_protection import TAG, cause, statements, tables, tagged, tags
from tests.servers.policies import ME, Policies

pytestmark = pytest.mark.xdist_group("contract")

TABLE, DAILY = 'type: "table"', 'type: "table", partitionBy: "day"'
TEAM = "group:a@example.com"
T, SOURCE = "`demo-project.d.t`", "`demo-project.d.source`"


@pytest.fixture
def policies(bigquery_proxy):
    return Policies(bigquery_proxy)


@pytest.fixture
def bench(project, policies):
    warehouse = BigQueryWarehouse("demo-project", "US")
    warehouse.query("DROP SCHEMA IF EXISTS d CASCADE; CREATE SCHEMA d")
    made = Bench(project, warehouse)
    made.jobs = (uuid.uuid4().hex for _ in iter(int, 1))
    return made


def policy(name, member=TEAM, condition="TRUE", table=T, head="CREATE ROW ACCESS POLICY"):
    return f"{head} {name} ON {table} GRANT TO ('{member}') FILTER USING ({condition})"


def query(n, *later):
    after = f"post_operations {{\n{';'.join(f'{each}' + chr(10) for each in later)}}}" * bool(later)
    return f"SELECT DATE '2026-03-01' AS day, {n} AS n\n{after}"


def filters(bench):
    listed = bench.warehouse.access(bench.target, with_grants=False).row_policies
    return {each.name: each.filter for each in listed}


def all_rows(bench, table=T):
    bench.sql(policy("looking", ME, table=table))
    rows = bench.sql(f"SELECT n FROM {table}")
    bench.sql(f"DROP ROW ACCESS POLICY looking ON {table}")
    return rows


def test_the_codes_policies_follow_the_code_and_the_last_stays(bench, policies):
    eu, us = policy("eu", condition="n > 0"), policy("us", condition="n < 0")
    bench.define(TABLE, query(1, eu, us)).run()
    assert (filters(bench), bench.rows()) == ({"eu": "n > 0", "us": "n < 0"}, [])
    bench.sql(policy("by_hand", condition="n = 0"))
    narrower = policy("eu", condition="n > 1", head="CREATE ROW ACCESS POLICY IF NOT EXISTS")
    clearing = f"DROP ROW ACCESS POLICY IF EXISTS eu ON {T}"
    bench.define(TABLE, query(2, clearing, f"UPDATE {T} SET n = 3 WHERE TRUE", narrower)).run()
    assert (filters(bench), all_rows(bench)) == ({"eu": "n > 1", "by_hand": "n = 0"}, [(3,)])
    bench.sql(f"DROP ROW ACCESS POLICY by_hand ON {T}")
    (notice,) = bench.define(TABLE, query(4)).run().notices
    assert (list(filters(bench)), all_rows(bench)) == (["eu"], [(4,)])
    assert not any(f"CREATE OR REPLACE TABLE {T}" in sql for sql in policies.jobs)
    bench.sql(notice.partition("To open the table: ")[2])
    assert (bench.run().effect, bench.rows("n")) == ("replace", [(4,)])


def test_drop_all_opens_the_table_only_where_no_policy_follows(bench, policies):
    clearing = f"DROP ALL ROW ACCESS POLICIES ON {T}"
    bench.define(TABLE, query(1, policy("old"))).run()
    bench.sql(policy("by_hand"))
    assert "DROP ALL" not in bench.define(TABLE, query(2, clearing, policy("new"))).run().text
    assert list(filters(bench)) == ["new"]
    bench.define(TABLE, query(3, clearing)).run()
    assert (filters(bench), bench.rows("n")) == ({}, [(3,)])


def test_a_policy_that_a_branch_leaves_out_shuts_nobody_out(bench):
    bench.define(TABLE, query(1, f"IF FALSE THEN\n{policy('a')};\nEND IF")).run()
    assert (filters(bench), bench.rows("n")) == ({}, [(1,)])
    dynamic = f'EXECUTE IMMEDIATE\n"{policy("some")}"'
    for _ in range(2):
        bench.define(TABLE, query(2, dynamic)).run()
    assert (list(filters(bench)), all_rows(bench)) == (["some"], [(2,)])


@pytest.mark.parametrize("config", [TABLE, DAILY])
def test_an_account_that_cannot_create_policies_drops_none(bench, policies, config):
    bench.define(TABLE, query(1, policy("team"))).run()
    policies.lacking = {"rowAccessPolicies.create"}
    assert "create denied" in bench.define(config, query(2, policy("team"))).attempt()[1].error
    policies.lacking = set()
    assert (list(tables(bench)), list(filters(bench))) == (["t"], ["team"])
    assert all_rows(bench) == [(1,)]


def test_a_data_editor_refills_under_the_true_filter_and_stops_without_it(bench, policies):
    bench.define(TABLE, query(1)).run()
    bench.sql(policy("team"))
    policies.lacking = {"rowAccessPolicies.list"}
    assert isinstance(cause(bench.define(TABLE, query(2))), NeedsEveryRow)
    bench.sql(policy("runner", ME))
    policies.lacking.add("rowAccessPolicies.create")
    assert (bench.run().effect, bench.rows("n")) == ("refill", [(2,)])
    assert "row access policies" in str(cause(bench.define(DAILY, query(3))))


def test_no_row_is_open_wherever_a_change_of_layout_dies(bench):
    bench.define(f"{TABLE}, {tagged()}", query(1, policy("team"))).run()
    bench.sql(policy("by_hand"))
    bench.define(DAILY, query(2, policy("team")))
    script = bench.script()
    prepare.before_job(bench.action, script, bench.warehouse)
    # Its temporary tables would not outlive a job.
    assert "TEMP" not in script.text
    for statement in statements(script):
        bench.sql(statement)
        for name, table in tables(bench).items():
            target = Target("demo-project", "d", name)
            assert bench.warehouse.policies.has_row_policies(target) and tags(table) == {"n"}
    assert (sorted(filters(bench)), all_rows(bench)) == (["by_hand", "team"], [(2,)])
    assert list(tables(bench)) == ["t"] and bench.table.partitioning


def test_an_account_that_cannot_attach_tags_writes_no_row(bench, policies):
    policies.lacking = {"tables.setCategory"}
    with pytest.raises(PermanentError, match="on the taxonomy"):
        bench.define(f"{TABLE}, {tagged()}", query(1)).attempt()
    assert not any("INSERT" in sql for sql in policies.jobs) and bench.table is None


def test_an_authorized_view_is_left_alone_or_names_the_permission(bench, policies):
    config = 'type: "view", description: "Shared.", columns: { n: "A count." }'
    bench.define(config, "SELECT 1 AS n").run()
    policies.authorized_views = {"t"}
    assert bench.run().effect == "keep"
    assert isinstance(bench.define(config, query(2)).attempt()[1].cause, AuthorizedView)
    assert bench.rows("n") == [(1,)]


def test_a_materialized_view_with_column_descriptions_runs(bench):
    bench.sql(f"CREATE TABLE {SOURCE} AS {query(1)}")
    config = 'type: "view", materialized: true, columns: { n: "A count." }'
    bench.define(config, f"SELECT SUM(n) AS n FROM {SOURCE}").run()
    bench.run()
    assert bench.rows() == [(1,)]


@pytest.fixture
def source(bench):
    bench.sql(
        f"CREATE TABLE {SOURCE} AS {query(1)} UNION ALL {query(2)};"
        f"CREATE VIEW `demo-project.d.shown` AS SELECT * FROM {SOURCE}"
    )
    return Target("demo-project", "d", "source")


READERS = {
    "table": (TABLE, f"SELECT * FROM {SOURCE}"),
    "through a view": (TABLE, "SELECT * FROM d.shown"),
    "variable": (TABLE, "pre_operations { DECLARE v DEFAULT 0 } SELECT n + v AS n FROM d.shown"),
    "temporary table": (
        'type: "incremental"',
        "pre_operations { CREATE TEMP TABLE x AS SELECT * FROM d.shown } SELECT * FROM x",
    ),
    "assertion": ('type: "assertion"', "SELECT * FROM d.source WHERE n < 0"),
    "operation": ('type: "operations"', "CREATE OR REPLACE TABLE d.t AS SELECT n FROM d.shown"),
}


def test_filtered_rows_stop_every_kind_of_reader_but_not_the_true_filter(bench, policies, source):
    bench.sql(f"{policy('team', table=SOURCE)}; {policy('few', ME, 'n = 1', SOURCE)}")
    assert cause(bench.define(*READERS["table"])) == InputHidden(str(source), "rows")
    policies.lacking = {"rowAccessPolicies.list"}
    for config, body in READERS.values():
        assert cause(bench.define(config, body)) == InputHidden(str(source), "rows"), body
    assert bench.define('type: "view"', "SELECT * FROM d.source").script()
    bench.define(*READERS["table"], restricted_input=True).run()
    assert bench.rows("n") == [(1,)]
    bench.sql(policy("runner", ME, table=SOURCE))
    assert bench.define(*READERS["temporary table"]).script()
    _, outcome = bench.define(*READERS["table"]).attempt()
    assert bench.rows("n") == [(1,), (2,)]
    assert outcome.bytes_withheld and bench.dry_run() is None


def test_filtered_rows_stop_a_call_of_the_projects_procedure(bench, policies, source):
    procedure = "CREATE PROCEDURE d.p() BEGIN INSERT d.copy SELECT * FROM d.shown; END"
    bench.project.write({"definitions/p.sqlx": f'config {{ type: "operations" }} {procedure}'})
    assert bench.define('type: "operations"', "CALL d.p()").script()
    bench.sql(policy("few", ME, "n = 1", SOURCE))
    assert cause(bench) == InputHidden(str(source), "rows")


def test_a_views_policy_tag_needs_a_tagged_table_under_it(bench, source):
    bench.define(f'type: "view", {tagged()}', "SELECT n FROM d.shown")
    assert "would be open" in bench.rejection().message
    bench.warehouse = BigQueryWarehouse("demo-project", "US")
    bench.warehouse.patch(source, MetadataPatch(columns=(ColumnDoc(("n",), "", (TAG,)),)))
    bench.run()
    assert bench.rows() == [(1,), (2,)]


def test_a_policy_behind_an_authorized_view_stops_the_run_in_doubt(bench, policies, source):
    policies.unseen = {"source"}
    bench.define(*READERS["through a view"]).run()
    bench.sql(policy("team", table=SOURCE))
    assert cause(bench) == InputHidden(str(source), "rows", sure=False)


def test_masked_columns_stop_only_those_who_read_them(bench, policies, source):
    bench.warehouse.patch(source, MetadataPatch(columns=(ColumnDoc(("n",), "", (TAG,)),)))
    assert bench.define(*READERS["table"]).script()
    policies.tagged = "masked"
    for config, body in (READERS["through a view"], READERS["temporary table"]):
        assert cause(bench.define(config, body)) == InputHidden(str(source), "values", ("n",)), body
    for policies.tagged in ("masked", "denied"):
        for body in ("SELECT day FROM d.source", "SELECT * EXCEPT (n) FROM d.source"):
            assert bench.define(TABLE, body).script()


def test_a_tag_that_only_the_warehouse_knows_hides_a_key_downstream(bench, source):
    merge = (
        'type: "incremental", uniqueKey: ["n"]',
        "SELECT MAX(n) OVER () + 775 AS n FROM d.shown",
    )
    bench.sql(f"CREATE TABLE {T} (n INT64)")
    assert "777" in bench.define(*merge).attempt()[1].error
    bench.warehouse = BigQueryWarehouse("demo-project", "US")
    bench.warehouse.patch(source, MetadataPatch(columns=(ColumnDoc(("n",), "", (TAG,)),)))
    error = bench.attempt()[1].error
    assert error and "777" not in error


def test_with_no_policy_every_look_at_the_input_is_under_way_at_once(bench, bigquery_proxy, source):
    answer, together = bigquery_proxy.answer, threading.Barrier(3, timeout=20)

    def waiting(call):
        together.wait()
        return answer(call)

    bench.define('type: "view"', "pre_operations { SELECT * FROM d.shown } SELECT 1 AS n").run()
    bench.define('type: "view"', "pre_operations { SELECT * FROM d.shown } SELECT 2 AS n")
    bigquery_proxy.answer, before = waiting, len(bigquery_proxy.calls)
    bench.script()
    assert len(bigquery_proxy.calls) == before + 3


def test_doctors_forms_of_protection_run_to_their_end(project, policies):
    project.write({"definitions/t.sqlx": f"config {{ {TABLE}, {tagged()} }} SELECT 1 AS n"})
    only = "grants,row-policies*,filtered-input,policy-tags-primary-key,authorized-view,model"
    done = project.cli("doctor", "--on", "bigquery", "--only", only, "--json", "--jobs", 1)
    assert {check["status"] for check in done.json["checks"]} == {"passed"}
