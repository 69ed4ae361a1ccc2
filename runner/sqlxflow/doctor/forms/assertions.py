"""Forms that judge rows, after the write or before it."""

from sqlxflow.doctor.forms import observations as see
from sqlxflow.doctor.forms.steps import (
    APPEND,
    DEMANDING,
    MERGE,
    MERGED,
    NEW,
    OLD,
    TABLE,
    Config,
    Form,
    Rows,
    Step,
    load,
    select,
)

ASSERTED = {"assertions": {"uniqueKey": ["id"], "rowConditions": ["n >= 0"]}}
FIRST = {"assert_before_write": True}
BAD: Rows = [(40, -5)]


def assertions() -> list[Form]:
    manual, built_in = {"type": "assertion"}, TABLE | ASSERTED | {"bigquery": DEMANDING}
    found = f"SELECT * FROM ({select(OLD)}) WHERE id > {{}}".format
    transaction = (
        "pre_operations {{ BEGIN TRANSACTION }}\n{}\npost_operations {{ COMMIT TRANSACTION }}"
    ).format
    early = {"settings": FIRST, "error": "failed before the write"}
    copied, gate = "SELECT * FROM <base>", "SELECT * FROM <base> WHERE n < 0"
    unselected: Config = {"gate": gate, "excludes_gate": True}

    def added(rows: Rows) -> tuple[str]:
        return (f"INSERT <base> {select(rows)}",)

    def guarded(config: Config, leaves: Rows) -> list[Step]:
        return [
            *load(config | ASSERTED, BAD, OLD, **early, then=see.kept_rejected_rows),
            Step(config | ASSERTED, [(41, 5)], leaves, settings=FIRST),
        ]

    return [
        Form(
            "assertion",
            'type: "assertion"',
            [
                Step(manual, found(40), [], effect="check"),
                Step(manual, found(1), [(40, 0)], error="Assertion failed: 1 row"),
                Step(manual, found(0), OLD, settings={"severity": "warn"}, notice="2 row"),
            ],
        ),
        Form(
            "built-in-assertions",
            "assertions",
            [
                *load(built_in, BAD, BAD, error="break a row condition"),
                Step(built_in, OLD + NEW, OLD + NEW, error="repeated value"),
            ],
        ),
        Form(
            "gate-after-edit",
            "a gate whose table is written outside a run",
            [
                Step(
                    TABLE, copied, OLD, before=(f"CREATE TABLE <base> AS {select(OLD)}",), gate=gate
                ),
                Step(TABLE, copied, OLD + NEW, before=added(NEW), **unselected),
                Step(
                    TABLE, copied, OLD + NEW, before=added(BAD), error="now finds 1", **unselected
                ),
            ],
        ),
        Form("assert-before-table", "assert_before_write", guarded(TABLE, [(41, 5)])),
        Form("assert-before-append", "assert_before_write", guarded(APPEND, [*OLD, (41, 5)])),
        Form("assert-before-merge", "assert_before_write", guarded(MERGE, [*OLD, (41, 5)])),
        Form(
            "assert-before-commit",
            "assert_before_write in a transaction of your own",
            [
                *load(MERGE | ASSERTED, transaction(select(BAD)), OLD, **early),
                Step(MERGE | ASSERTED, transaction(select(NEW)), MERGED, settings=FIRST),
            ],
        ),
    ]
