"""Forms that replace partitions, and the guards that keep them from losing rows."""

from typing import Any

from sqlxflow.doctor.forms.steps import (
    APPEND,
    MERGED,
    MOVED,
    NEW,
    OLD,
    RECENT,
    Config,
    Form,
    Rows,
    Step,
    load,
    select,
)

MONTHS, RANGES = "DATE_TRUNC(day, MONTH)", "RANGE_BUCKET(id, GENERATE_ARRAY(10, 490, 30))"


def overwrite(partition_by: str, **more: Any) -> Config:
    layout = {"partitionBy": partition_by} | more
    return APPEND | {"incrementalStrategy": "INSERT_OVERWRITE", "bigquery": layout}


def overwrites() -> list[Form]:
    strategy = "INSERT_OVERWRITE"
    days, hours = overwrite("day"), overwrite("TIMESTAMP_TRUNC(seen, HOUR)")
    seen = "TIMESTAMP '2026-02-10 {}+00' AS seen".format
    demanding = overwrite("day", requirePartitionFilter=True)
    filtered = overwrite("day", updatePartitionFilter=RECENT)
    keyed, mark = demanding | {"uniqueKey": ["id"]}, "(SELECT MAX(day) FROM <table>)"
    fresh = f"SELECT * FROM ({select(NEW)})"
    totals = (
        "SELECT MIN(id) AS id, SUM(n) AS n, DATE_TRUNC(day, MONTH) AS day "
        f"FROM ({select(NEW)}) {{}} GROUP BY 3"
    )
    return [
        Form(
            "overwrite-days",
            strategy,
            [
                *load(days, [(None, 1), *NEW], [(None, 1), *MERGED], effect="overwrite"),
                Step(days, [(None, 2)], [(None, 2), *MERGED]),
            ],
        ),
        Form(
            "overwrite-hours",
            f"{strategy} by hours",
            [
                Step(hours, select(OLD, seen("03:59:59")), OLD),
                Step(hours, select([(2, 0)], seen("04:00:00")), [*OLD, (2, 0)]),
                Step(hours, select(NEW, seen("03:00:00")), [(2, 0), *NEW]),
            ],
        ),
        Form(
            "overwrite-months",
            f"{strategy} by months",
            load(overwrite(MONTHS), [(41, 5)], [(1, 0), (41, 5)]),
        ),
        Form(
            "overwrite-ranges",
            f"{strategy} by ranges",
            load(overwrite(RANGES), [(41, 5)], [(1, 0), (41, 5)]),
        ),
        Form(
            "overwrite-filter",
            f"{strategy} with updatePartitionFilter",
            [*load(filtered, NEW, MERGED), Step(filtered, OLD, MERGED, error="a row outside")],
        ),
        Form(
            "overwrite-key",
            f"{strategy} with uniqueKey",
            [*load(keyed, NEW, MERGED), Step(keyed, MOVED, MERGED, error="would double it")],
        ),
        Form(
            "overwrite-window",
            f"{strategy} from a watermark inside a partition",
            load(overwrite(MONTHS), f"{fresh} WHERE day > {mark}", [*OLD, (41, 5)]),
        ),
        Form(
            "overwrite-earlier-end",
            f"{strategy} of totals, up to an earlier day than the last time",
            [
                Step(days, totals.format(""), [(40, 10)]),
                Step(
                    days, totals.format(f"WHERE day <= {mark} + 9"), [(40, 10)], error="only part"
                ),
            ],
        ),
        Form(
            "overwrite-cut",
            f"{strategy} of totals, from a bound inside a partition",
            [
                Step(days, totals.format(""), [(40, 10)]),
                Step(days, totals.format(f"WHERE day > {mark} + 9"), [(40, 10)], error="only part"),
            ],
        ),
        Form(
            "overwrite-required-filter",
            f"{strategy} with requirePartitionFilter",
            load(demanding, NEW, MERGED),
        ),
    ]


def totals() -> list[Form]:
    months, rows = overwrite("day"), "FROM <base>"
    stored: Rows = [(40, 2), (41, 4), (42, 9)]
    base = (f"CREATE TABLE <base> AS {select(stored)}",)

    def average(day: int) -> str:
        # This end follows the clock, and is the same on any day.
        end = f"CURRENT_DATE() - DATE_DIFF(CURRENT_DATE(), DATE '2026-02-{day}', DAY)"
        columns = f"0 AS id, CAST(AVG(n) AS INT64) AS n, {MONTHS} AS day"
        return f"SELECT {columns} {rows} WHERE day <= {end} GROUP BY 3"

    each = f"SELECT id, SUM(n) AS n, {MONTHS} AS day {rows} {{}} GROUP BY 1, 3".format
    added = (
        "SELECT a.id, a.n + IFNULL(b.n, 0) AS n, a.day "
        f"FROM ({each('WHERE day > (SELECT MAX(day) + 9 FROM <table>)')}) AS a "
        "LEFT JOIN <table> AS b ON a.id = b.id AND a.day = b.day"
    )
    return [
        Form(
            "overwrite-average",
            "INSERT_OVERWRITE of averages, whose end lies inside a partition",
            [
                Step(months, average(10), [(0, 2)], before=base),
                Step(months, average(11), [(0, 3)]),
                Step(months, average(10), [(0, 3)], error="only part"),
            ],
        ),
        Form(
            "overwrite-added-totals",
            "INSERT_OVERWRITE that adds to its stored totals",
            [
                Step(months, each(""), stored, before=base),
                Step(months, added, stored, error="only part"),
            ],
        ),
    ]


def doubts() -> list[Form]:
    """Each adds a row, and then finds a stored one that its window leaves out."""
    months, base = overwrite(MONTHS), (f"CREATE TABLE <base> AS {select(OLD)}",)
    whole = "CURRENT_DATE() - DATE_DIFF(CURRENT_DATE(), DATE '2026-02-01', DAY)"

    def form(name: str, used_by: str, rows: str) -> Form:
        body = f"${{when(incremental(), {rows!r}, 'SELECT * FROM <base>')}}"
        more, grown = (f"INSERT <base> {select([(41, 5)])}",), [*OLD, (41, 5)]
        hidden = ("UPDATE <base> SET n = -40 WHERE id = 40", f"INSERT <base> {select([(42, 5)])}")
        steps = [
            Step(months, body, OLD, before=base),
            Step(months, body, grown, before=more),
            Step(months, body, grown, before=hidden, error="only part"),
        ]
        return Form(name, f"INSERT_OVERWRITE {used_by}", steps)

    placed = f"a.day >= {whole} AND DATE_ADD(b.day, INTERVAL b.n DAY) >= {whole}"
    both = "(SELECT * FROM <base> WHERE id < 41 UNION ALL SELECT * FROM <base> WHERE id >= 41)"
    return [
        form(
            "overwrite-joined-window",
            "with a window on a joined table",
            f"SELECT a.* FROM <base> AS a JOIN <base> AS b ON a.id = b.id WHERE {placed}",
        ),
        form(
            "overwrite-window-on-union",
            "with a window on another column of a UNION",
            f"SELECT a.* FROM {both} AS a JOIN <base> AS b ON a.id = b.id WHERE {placed}",
        ),
    ]


def moved_rule() -> Form:
    """The day of id 0 is a setting. Id 40 has a later one, until the setting has moved."""
    since = "(SELECT day FROM <base> WHERE id = 0)"
    listed = f"SELECT DISTINCT id FROM <base> WHERE day > {since}"
    body = f"SELECT a.* FROM <base> AS a JOIN ({listed}) AS b ON a.id = b.id"
    months, rows = overwrite(MONTHS), select([(0, 0), (40, 0), (43, 0)])
    move = "UPDATE <base> SET day = '2026-{}' WHERE id = 0".format
    changed = "UPDATE <base> SET n = 5 WHERE id = 43"
    kept: Rows = [(40, 0), (43, 5)]
    steps = [
        Step(months, body, [(40, 0), (43, 0)], before=(f"CREATE TABLE <base> AS {rows}",)),
        Step(months, body, kept, before=(move("01-20"), changed)),
        Step(months, body, kept, before=(move("02-11"),), error="has moved"),
    ]
    return Form("overwrite-moved-rule", "INSERT_OVERWRITE under a rule whose bound moves", steps)


def shards() -> Form:
    shard = "CREATE OR REPLACE TABLE `<dataset>.events_202602{}` AS SELECT '20260210' AS event_date"
    query = (
        "SELECT 0 AS id, COUNT(*) AS n, PARSE_DATE('%Y%m%d', event_date) AS day "
        "FROM `<dataset>.events_*` ${when(incremental(), \"WHERE _TABLE_SUFFIX >= '20260210'\")} "
        "GROUP BY 3"
    )
    days = overwrite("day")
    steps = [
        Step(days, query, [(0, 2)], before=(shard.format("09"), shard.format(10))),
        Step(days, query, [(0, 2)], error="only part"),
    ]
    return Form("overwrite-shards", "INSERT_OVERWRITE from Google Analytics' shards", steps)
