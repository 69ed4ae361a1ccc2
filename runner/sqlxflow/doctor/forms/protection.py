"""Forms on tables that have policy tags, row access policies or grants."""

from collections.abc import Callable

from google.cloud.bigquery import AccessEntry, Client, Dataset, DatasetReference

from sqlxflow.doctor.forms.observations import table_has
from sqlxflow.doctor.forms.steps import (
    BY_DAY,
    DEMANDING,
    MERGE,
    MERGED,
    NEW,
    OLD,
    TABLE,
    VIEW,
    Form,
    NotTried,
    Ran,
    Step,
    select,
)
from sqlxflow.gcp.access import RETRY, calling
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from sqlxflow.metadata import Reading
from sqlxflow.ports import PermanentError

_VIEWER = "roles/bigquery.dataViewer"
_TAGGED = {"columns": {"secret": {"bigqueryPolicyTags": ["<tag>"]}}}
_HAS_TAG = table_has("its policy tag", lambda table: table.columns[-1].policy_tags)
_PARTITIONED = TABLE | {"bigquery": BY_DAY}


def _policy(name: str, condition: str = "TRUE", table: str = "<table>") -> str:
    return (
        f'CREATE ROW ACCESS POLICY {name} ON {table} GRANT TO ("<me>") FILTER USING ({condition})'
    )


def tags() -> list[Form]:
    old, new = select(OLD, "'' AS secret"), select(NEW, "'' AS secret")
    first = Step(TABLE | _TAGGED, old, OLD, then=_HAS_TAG)
    demanding = TABLE | {"bigquery": DEMANDING}
    extending = MERGE | _TAGGED | {"onSchemaChange": "EXTEND"}
    keyed = "\npost_operations { ALTER TABLE <table> ADD PRIMARY KEY (id) NOT ENFORCED }"
    forms = {
        "": (
            "tables that have policy tags",
            [
                first,
                Step(TABLE, new, NEW, effect="refill", then=_HAS_TAG),
                Step(VIEW, old, NEW, error="A view in its place"),
            ],
        ),
        "-new-layout": (
            "a new partitionBy for a table that has policy tags",
            [
                first,
                Step(demanding, new, NEW, effect="replace", then=_HAS_TAG),
                Step(demanding, old, OLD, effect="refill", then=_HAS_TAG),
            ],
        ),
        "-new-column": (
            "a new column that has a policy tag",
            [Step(MERGE, OLD, OLD), Step(extending, new, MERGED, then=_HAS_TAG)],
        ),
        "-primary-key": (
            "a primary key on a table that has policy tags",
            [
                Step(TABLE | _TAGGED, old + keyed, OLD),
                Step(TABLE, new + keyed, NEW, effect="refill"),
                Step(_PARTITIONED, old + keyed, OLD, then=_HAS_TAG),
            ],
        ),
    }
    return [Form(f"policy-tags{end}", *rest, needs="policy tag") for end, rest in forms.items()]


def row_policies() -> list[Form]:
    def creating(*policies: str) -> str:
        return f"{select(NEW)}\npost_operations {{ {'; '.join(policies)} }}"

    few, everything = _policy("few", "id = 40"), _policy("everything")
    return [
        Form(
            "row-policies",
            "rebuilding a table that has row access policies",
            [
                Step(TABLE, OLD, OLD),
                Step(TABLE, NEW, NEW, before=(everything,), effect="refill", then=_is_seen),
                Step(_PARTITIONED, OLD, OLD, effect="replace", then=_has("everything")),
            ],
            needs="BigQuery",
        ),
        Form(
            "row-policies-in-code",
            "row access policies in post_operations",
            [
                Step(TABLE, creating(few), [(40, 5)], then=_has("few")),
                Step(TABLE, creating(few, everything), NEW, then=_has("everything", "few")),
                Step(TABLE, creating(everything), NEW, effect="refill", then=_has("everything")),
            ],
            needs="BigQuery",
        ),
    ]


def inputs() -> list[Form]:
    view = "CREATE VIEW <view> AS SELECT * FROM <base>"
    base = (f"CREATE TABLE <base> AS {select(NEW)}", view, _policy("few", "id = 40", "<base>"))
    query, meant = "SELECT * FROM <view>", {"restricted_input": True}
    opened = (_policy("everything", table="<base>"),)
    return [
        Form(
            "filtered-input",
            "sources that have row access policies",
            [
                Step(TABLE, query, None, before=base, error="hides rows of"),
                Step(TABLE, query, [(40, 5)], settings=meant),
                Step(TABLE, query, NEW, before=opened, then=_bytes_are_withheld),
            ],
            needs="BigQuery",
        ),
        Form(
            "masked-input",
            "sources that have masked columns",
            [Step(TABLE | _TAGGED, select(OLD, "'as it is' AS secret"), OLD, then=_mask_is_seen)],
            needs="policy tag",
        ),
    ]


def grants() -> list[Form]:
    one_row = "SELECT 1 AS id, 0 AS n"
    grant = f'GRANT `{_VIEWER}` ON TABLE <table> TO "<me>"'
    return [
        Form(
            "grants",
            "a new type or layout for a table that has its own IAM policy",
            [
                Step(TABLE, OLD, OLD),
                Step(_PARTITIONED, NEW, NEW, before=(grant,), then=_kept_grant),
                Step(VIEW, OLD, OLD, then=_kept_grant),
            ],
            needs="BigQuery",
        ),
        Form(
            "authorized-view",
            "authorized views",
            [
                Step(VIEW, one_row, [(1, 0)], then=_authorize),
                Step(VIEW, one_row, [(1, 0)], effect="keep"),
                Step(VIEW, NEW, NEW, effect="replace", then=_is_authorized),
            ],
            needs="BigQuery",
        ),
    ]


def _dataset(ran: Ran) -> tuple[Client, Dataset, AccessEntry]:
    """Return the scratch dataset, and the entry that authorizes the form's view there."""
    assert isinstance(ran.warehouse, BigQueryWarehouse)
    client, view = ran.warehouse.client, ran.action.target
    with calling("BigQuery", denied=""):
        dataset = client.get_dataset(DatasetReference(view.database, view.schema), retry=RETRY)
    return client, dataset, AccessEntry(None, "view", dataset.table(view.name).to_api_repr())


def _authorize(ran: Ran) -> str:
    client, dataset, entry = _dataset(ran)
    dataset.access_entries = [*dataset.access_entries, entry]
    with calling("BigQuery", denied=""):
        client.update_dataset(dataset, ["access_entries"], retry=RETRY)
    return ""


def _is_authorized(ran: Ran) -> str:
    _, dataset, entry = _dataset(ran)
    return "" if entry in dataset.access_entries else "The changed view is no longer authorized."


def _kept_grant(ran: Ran) -> str:
    grants = ran.warehouse.access(ran.action.target, with_grants=True).grants
    return "" if _VIEWER in (grant.role for grant in grants) else "The table's grant was lost."


def _has(*names: str) -> Callable[[Ran], str]:
    def look(ran: Ran) -> str:
        policies = ran.warehouse.access(ran.action.target, with_grants=False).row_policies
        found = tuple(sorted(policy.name for policy in policies))
        return "" if found == names else f"Its row access policies are {found}, and not {names}."

    return look


def _is_seen(ran: Ran) -> str:
    """The deployed account may be unable to list the policies, and then relies on a dry run."""
    warehouse = ran.warehouse
    if isinstance(warehouse, BigQueryWarehouse) and not warehouse.policies.applies(
        ran.action.target
    ):
        return "A dry run does not show the table's row access policy."
    return _has("everything")(ran)


def _bytes_are_withheld(ran: Ran) -> str:
    known = ran.attempt.bytes_withheld or ran.attempt.bytes_billed
    return "" if known else "The job's bytes show as 0, and should be unknown."


def _mask_is_seen(ran: Ran) -> str:
    target = ran.action.target
    query = f"SELECT secret FROM {target.sql}"
    try:
        is_masked = ran.warehouse.query(query)[0]["secret"] != "as it is"
    except PermanentError as error:
        raise NotTried("You may read the borrowed policy tag neither masked nor whole.") from error
    found = ran.warehouse.hidden_input(Reading(query=query, tables=(target,)))()
    if bool(found) != is_masked:
        return f"The column is {'' if is_masked else 'not '}masked, and was judged otherwise."
    if not is_masked:
        raise NotTried("The borrowed policy tag masks nothing from you, as was rightly found.")
    return ""


def computed_sql() -> list[Form]:
    config = {"type": "operations", "hasOutput": True}
    body = f"CREATE OR REPLACE TABLE <table> AS {select(OLD)}; "
    body += "EXECUTE IMMEDIATE (SELECT statement FROM <base>)"

    def deleting(table: str) -> tuple[str]:
        return (
            f"CREATE OR REPLACE TABLE <base> AS SELECT 'DELETE {table} WHERE id = 1' AS statement",
        )

    steps = [
        Step(config, body, OLD[1:], before=deleting("<table>")),
        Step(config, body, OLD, before=deleting("<plain>"), error="not this run's own"),
    ]
    return [
        Form("computed-sql", "SQL from data under a suffix or a prefix", steps, has_prefix=True)
    ]
