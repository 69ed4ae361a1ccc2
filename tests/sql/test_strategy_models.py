"""Random batches, loaded by each strategy, against a plain Python model of that strategy."""

import random
from collections import Counter
from datetime import date, datetime, timedelta
from typing import NamedTuple

import pytest

CUTOFF = date(2026, 1, 30)
DAYS = [None, *(date(2026, 1, 28) + timedelta(days) for days in range(0, 7, 2))]
BATCHES = 30


class Row(NamedTuple):
    id: int | None
    code: str | None
    day: date | None
    seen: datetime | None
    amount: int


class Rejected(Exception):
    pass


def key(row):
    return row.id, row.code


def recent(row):
    return row.day is not None and row.day >= CUTOFF


def anywhere(row):
    return True


def append(table, batch):
    return table + batch


def merge(admits=anywhere, checked=True):
    def model(table, batch):
        counts = Counter(map(key, batch))
        if checked and (any(n > 1 for n in counts.values()) or not all(map(admits, batch))):
            raise Rejected
        matched = {key(row) for row in table if admits(row)} & set(counts)
        if any(counts[each] > 1 for each in matched):
            raise Rejected
        newer = {key(row): row for row in batch}
        updated = [newer.get(key(row), row) if admits(row) else row for row in table]
        return updated + [row for row in batch if key(row) not in matched]

    return model


def overwrite(partition, admits=anywhere):
    def model(table, batch):
        if not all(map(admits, batch)):
            raise Rejected
        replaced = set(map(partition, batch))
        return [row for row in table if not (admits(row) and partition(row) in replaced)] + batch

    return model


KEYED = 'uniqueKey: ["id", "code"]'
FILTER = f"updatePartitionFilter: \"day >= '{CUTOFF}'\""
OVERWRITE = 'incrementalStrategy: "INSERT_OVERWRITE", bigquery: {{ partitionBy: "{}", {} }}'.format
STRATEGIES = {
    "append": ("", append, True),
    "merge": (KEYED, merge(), True),
    "merge, unchecked": (KEYED, merge(checked=False), False),
    "merge, filter required": (
        f'{KEYED}, bigquery: {{ partitionBy: "day", requirePartitionFilter: true }}',
        merge(),
        True,
    ),
    "merge, filtered": (
        f'{KEYED}, bigquery: {{ partitionBy: "day", {FILTER} }}',
        merge(recent),
        True,
    ),
    "merge, filtered and unchecked": (
        f'{KEYED}, bigquery: {{ partitionBy: "day", {FILTER} }}',
        merge(recent, checked=False),
        False,
    ),
    "overwrite days": (OVERWRITE("day", ""), overwrite(lambda row: row.day), True),
    "overwrite days of a time": (
        OVERWRITE("DATE(seen)", "requirePartitionFilter: true"),
        overwrite(lambda row: row.seen and row.seen.date()),
        True,
    ),
    "overwrite months": (
        OVERWRITE("DATE_TRUNC(day, MONTH)", ""),
        overwrite(lambda row: row.day and row.day.month),
        True,
    ),
    "overwrite ranges": (
        OVERWRITE("RANGE_BUCKET(id, GENERATE_ARRAY(0, 9, 3))", ""),
        overwrite(lambda row: None if row.id is None else row.id // 3),
        True,
    ),
    "overwrite, filtered": (
        OVERWRITE("DATE_TRUNC(day, MONTH)", FILTER),
        overwrite(lambda row: row.day and row.day.month, recent),
        True,
    ),
}


def random_row(chance):
    day = chance.choices(DAYS, weights=[1, 1, 4, 4, 4])[0]
    seen = day and datetime(day.year, day.month, day.day, chance.choice([0, 12, 23]))
    id_, code = chance.choice([None, *range(6)]), chance.choice([None, "", "a"])
    return Row(id_, code, day, seen, chance.randrange(1000))


def value(item):
    return "NULL" if item is None else str(item) if isinstance(item, int) else f"'{item}'"


def stage(bench, batch):
    values = ", ".join(f"({', '.join(map(value, row))})" for row in batch)
    bench.sql("TRUNCATE TABLE d.batch;" + (f"INSERT INTO d.batch VALUES {values}" if batch else ""))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_table_equals_the_model_after_every_batch(bench, strategy):
    config, model, checked = STRATEGIES[strategy]
    chance = random.Random(strategy)
    later = ", ".join(chance.sample(Row._fields, len(Row._fields)))
    bench.sql("CREATE TABLE d.batch (id INT64, code STRING, day DATE, seen DATETIME, amount INT64)")
    query = f'SELECT ${{when(incremental(), "{later}", "*")}} FROM d.batch'
    bench.define(f'type: "incremental", {config}', query, check_merges=checked)
    table = [random_row(chance) for _ in range(4)]
    stage(bench, table)
    bench.run()
    loaded = 0
    for _ in range(BATCHES):
        batch = [random_row(chance) for _ in range(chance.randrange(6))]
        stage(bench, batch)
        script, outcome = bench.attempt()
        try:
            table = model(table, batch)
        except Rejected:
            assert outcome.error, batch
        else:
            assert not outcome.error, batch
            loaded += bool(batch)
            if not script.unrepeatable and chance.random() < 0.3:
                bench.attempt()
        assert Counter(bench.rows()) == Counter(table), batch
    assert loaded >= 5
