"""Forms that load an incremental table."""

from sqlxflow.doctor.forms import observations as see
from sqlxflow.doctor.forms.observations import table_has
from sqlxflow.doctor.forms.overwrites import MONTHS, RANGES, overwrite
from sqlxflow.doctor.forms.steps import (
    APPEND,
    BY_DAY,
    DEMANDING,
    MERGE,
    MERGED,
    MOVED,
    NEW,
    OLD,
    RECENT,
    TABLE,
    Config,
    Form,
    Rows,
    Step,
    from_temporary,
    load,
    select,
)

FILTERED = MERGE | {"bigquery": BY_DAY | {"updatePartitionFilter": RECENT}}
CLUSTERED = MERGE | {"bigquery": {"clusterBy": ["id"]}}


def appends() -> list[Form]:
    failing = f"{select(NEW)}\npost_operations {{ SELECT ERROR('on purpose') }}"
    recursive = (
        "WITH RECURSIVE up AS (SELECT 40 AS id UNION ALL SELECT id + 1 FROM up WHERE id < 41)\n"
        "SELECT id, 5 AS n, DATE '2026-02-10' AS day FROM up"
    )
    return [
        Form("append", 'type: "incremental"', load(APPEND, NEW, OLD + NEW, effect="append")),
        Form(
            "append-then-failure",
            "retry, which must know that a failed script has appended",
            load(APPEND, failing, OLD + NEW, error="on purpose", unsafe_to_retry=True),
        ),
        Form("append-recursive", "WITH RECURSIVE", load(APPEND, recursive, OLD + NEW)),
        Form("merge-recursive", "WITH RECURSIVE", load(MERGE, recursive, MERGED)),
        Form(
            "full-refresh",
            "--full-refresh",
            load(APPEND, NEW, NEW, full_refresh=True, effect="rebuild"),
        ),
    ]


def merges() -> list[Form]:
    def with_null(config: Config) -> list[Step]:
        return [
            *load(config, [(None, 1), *NEW], [(None, 1), *MERGED]),
            Step(config, [(None, 2)], [(None, 2), *MERGED]),
        ]

    nulls: Rows = [(None, 1), (None, 2)]
    by_subquery = "day >= (SELECT MAX(day) FROM <table>)"
    history = MERGE | {"bigquery": {"updatePartitionFilter": "valid_to IS NULL"}}
    versions = "SELECT *, n AS valid_to FROM ({})".format
    demanding = MERGE | {"bigquery": DEMANDING}
    predicated = MERGE | {"incrementalPredicates": [f"DATAFORM_DEST.{RECENT}"]}
    dated = predicated | {"uniqueKey": ["id", "day"], "bigquery": DEMANDING}
    late: Rows = [(1, 5), (2, 5)]
    twice: Rows = [(1, 1), (1, 2)]
    merging_late = {"late_rows": "merge"}
    return [
        Form("merge", "uniqueKey", load(MERGE, NEW, MERGED, effect="merge")),
        Form(
            "merge-repeated-key",
            "uniqueKey",
            load(MERGE, [(2, 5), (2, 6)], OLD, error="two rows for uniqueKey (id) = (2)"),
        ),
        Form(
            "build-repeated-key",
            "uniqueKey in a first build or a full refresh",
            load(MERGE, [(2, 5), (2, 6)], OLD, full_refresh=True, error="(id) = (2)"),
        ),
        Form(
            "merge-added-key",
            "a uniqueKey that is added later",
            [Step(APPEND, twice, twice), Step(MERGE, NEW, twice, error="several rows")],
        ),
        Form("merge-null-key", "uniqueKey", with_null(MERGE)),
        Form("merge-compound-key", "uniqueKey", with_null(MERGE | {"uniqueKey": ["id", "day"]})),
        Form("merge-clustered-key", "uniqueKey with clusterBy", with_null(CLUSTERED)),
        Form(
            "merge-ambiguous-null",
            "uniqueKey",
            [Step(MERGE, nulls, nulls), Step(MERGE, [(None, 3)], nulls, error="several stored")],
        ),
        Form(
            "merge-distinct-nulls",
            "null_keys: distinct",
            load(MERGE, nulls + NEW, nulls + MERGED, settings={"null_keys": "distinct"}),
        ),
        Form(
            "merge-kept-column",
            "keep_on_update",
            load(MERGE, NEW, [*OLD, (41, 5)], settings={"keep_on_update": ["n"]}),
        ),
        Form(
            "merge-filter",
            "updatePartitionFilter",
            [*load(FILTERED, NEW, MERGED), Step(FILTERED, late, MERGED, error="a row outside")],
        ),
        Form(
            "merge-filter-subquery",
            "a subquery in updatePartitionFilter",
            load(
                MERGE | {"bigquery": BY_DAY | {"updatePartitionFilter": by_subquery}}, NEW, MERGED
            ),
        ),
        Form(
            "merge-history",
            "a merge that closes a row of a history table",
            [
                Step(history, versions(select([(1, 3), (1, None)])), [(1, 3), (1, None)]),
                Step(history, versions(select([(1, 7)])), [(1, 3), (1, 7)]),
            ],
        ),
        Form(
            "merge-late-rows",
            "late_rows: merge",
            load(
                FILTERED,
                late,
                [*late, (40, 0)],
                settings=merging_late,
                notice="read every partition",
            ),
        ),
        Form(
            "merge-moved-key",
            "a key that moves into updatePartitionFilter",
            [
                *load(FILTERED, MOVED, OLD, error="late_rows: merge"),
                Step(FILTERED, MOVED, [(1, 5), (40, 0)], settings=merging_late),
            ],
        ),
        Form(
            "merge-dated-predicates",
            "incrementalPredicates, with the partition column in the key",
            [*load(dated, NEW, MERGED), Step(dated, late, MERGED, error="incrementalPredicates")],
        ),
        Form("merge-predicates", "incrementalPredicates", load(predicated, NEW, MERGED)),
        Form("merge-required-filter", "requirePartitionFilter", with_null(demanding)),
    ]


def histories() -> list[Form]:
    newer = f"SELECT * FROM ({select(MERGED)}) WHERE id > (SELECT IFNULL(MAX(id), 0) FROM <table>)"
    todays = "SELECT 7 AS id, 7 AS n, CURRENT_DATE() AS day"
    gathered = (f"CREATE TABLE <table> AS {select(OLD)}",)
    return [
        Form(
            "full-refresh-of-watermark",
            "--full-refresh of a table whose first build has a watermark too",
            load(APPEND, newer, MERGED, full_refresh=True),
        ),
        Form(
            "change-of-snapshot",
            "a snapshot that becomes a table",
            [
                Step(TABLE, todays, OLD, before=gathered, error="only today's"),
                Step(APPEND, todays, [*OLD, (7, 7)]),
            ],
        ),
    ]


def pruning() -> list[Form]:
    def billed(config: Config) -> list[Step]:
        body = select([(40, 5)], "'' AS padding")
        return [
            Step(config, body, [(40, 5)]),
            Step(config, body, [(40, 5)], then=see.is_billed),
            Step(config, body, None, before=(see.BULK,), then=see.is_pruned),
        ]

    return [
        Form("bytes-of-clustered-merge", "uniqueKey with clusterBy", billed(CLUSTERED)),
        Form("bytes-of-months", "INSERT_OVERWRITE by months", billed(overwrite(MONTHS))),
        Form("bytes-of-ranges", "INSERT_OVERWRITE by ranges", billed(overwrite(RANGES))),
    ]


def schema_changes() -> list[Form]:
    def changing(rule: str, old: str, new: str, columns: str, kept: int | None) -> list[Step]:
        config = MERGE | {"onSchemaChange": rule}
        is_narrow = table_has(
            "just the query's columns",
            lambda t: len(t.columns) == 4 and (rule == "EXTEND" or len(t.columns[3].fields) < 2),
        )
        leaves: Rows = [(1, kept), (40, 7), (41, 7)]
        return [
            Step(config, select(OLD, old), OLD),
            Step(config, select(NEW, new), leaves, f"id, {columns}", then=is_narrow),
        ]

    extend, synchronize = "onSchemaChange: EXTEND", "onSchemaChange: SYNCHRONIZE"
    one, two = "STRUCT(7 AS a) AS s", "STRUCT(7 AS a, 7 AS b) AS s"
    probed = from_temporary(select(NEW, "7 AS x"))
    return [
        Form("new-column", extend, changing("EXTEND", "", "7 AS x", "x", None)),
        Form("new-field", extend, changing("EXTEND", one, two, "s.b", None)),
        Form(
            "dropped-column", synchronize, changing("SYNCHRONIZE", "'' AS x", "7 AS y", "y", None)
        ),
        Form(
            "renamed-column",
            "renamed",
            [
                Step(MERGE, select(OLD, "3 AS x"), OLD),
                Step(
                    MERGE,
                    select(NEW, "7 AS y"),
                    [(1, 3), (40, 7), (41, 7)],
                    "id, y",
                    {"renamed": {"x": "y"}},
                ),
            ],
        ),
        Form("dropped-field", synchronize, changing("SYNCHRONIZE", two, one, "s.a", 7)),
        Form(
            "columns-of-temporary-table",
            "onSchemaChange with a temporary table",
            load(
                MERGE | {"onSchemaChange": "EXTEND"},
                probed,
                [(1, None), (40, 7), (41, 7)],
                columns="id, x",
            ),
        ),
    ]
