"""What guards production's tables guards a review's too: gates, policy tags and row policies."""

import pytest

from sqlxflow.compiler.manifest import ColumnDoc, Target
from sqlxflow.control.backends import open_backend
from sqlxflow.control.listener import Listener
from sqlxflow.control.options import Place
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from sqlxflow.metadata import MetadataPatch
from tests.review.test_pull_request import PR, log
from tests.script.test_protection import TAG, tags
from tests.servers.policies import ME, Policies
from tests.servers.proxy import error_reply

pytestmark = pytest.mark.xdist_group("contract")

LOANS = 'config { type: "table", assertions: { rowConditions: ["n > 0"] } } SELECT * FROM raw.loans'
GATED = 'config { type: "table", dependOnDependencyAssertions: true } '
TOTAL = GATED + 'SELECT SUM(n) AS n FROM ${ref("loans")}'


@pytest.mark.parametrize("n", [4, -900])
def test_a_review_builds_nothing_from_rows_that_production_rejected(local, n):
    local.write({"data/raw/loans.csv": f"n\n{n}\n"})
    local.define(loans=LOANS, total=TOTAL)
    local.do("run", fails=n < 0)
    local.define(total=f"{TOTAL} WHERE TRUE")
    done = local.do(f"run --actions total --defer {PR} --json", fails=n < 0)
    assert ("d_loans_assertions_rowConditions" in done.statuses) == (n < 0)
    assert local.has("d_pr1.total") == (n > 0)


@pytest.mark.parametrize(
    ("first", "later", "flags"),
    [
        ('config { type: "table" } SELECT 1 AS n', 'config { type: "table" } SELECT 2 AS n', ""),
        (
            log(5, "protected: true"),
            log(5, "protected: true").replace("1)", "2)"),
            "--full-refresh",
        ),
    ],
)
def test_a_reviews_table_has_the_tags_that_were_set_by_hand(local, first, later, flags):
    def warehouse(act):
        with open_backend(Place(local.root, "", "local"), Listener()) as backend:
            return act(backend.warehouse)

    local.define(t=first)
    local.do("run")
    patch = MetadataPatch(columns=(ColumnDoc(("n",), "", (TAG,)),))
    warehouse(lambda each: each.patch(Target(local.name, "d", "t"), patch))
    local.define(t=later)
    assert "TRUNCATE" in local.do(f"plan --changed --defer {PR} {flags}").output
    for _ in range(2):
        local.do(f"run --actions t --defer {PR} {flags}")
        assert tags(warehouse(lambda each: each.describe(Target(local.name, "d_pr1", "t")))) == {
            "n"
        }
        assert local.rows("SELECT n FROM d_pr1.t") == [[2]]
    assert local.rows("SELECT n FROM d.t") == [[1]]


def test_a_table_under_row_policies_is_not_rebuilt_in_the_open(remote, bigquery_proxy):
    policies = Policies(bigquery_proxy)
    remote.define(t='config { type: "table" } SELECT 1 AS n')
    remote.do("run")
    policy = f"CREATE ROW ACCESS POLICY eu ON d.t GRANT TO ('{ME}') FILTER USING (n > 0)"
    BigQueryWarehouse(remote.name, "US").query(policy)
    denied = error_reply(403, "accessDenied", "Access Denied: a clone needs the TRUE filter.")
    bigquery_proxy.answer = lambda call: (
        denied if b" CLONE " in (call.body or b"") else policies(call)
    )
    assert "only a clone" in remote.do(f"run --actions t --defer {PR}", fails=True).stderr
    assert not remote.has("d_pr1.t")
