"""The script that a run would send to an incremental table, aimed at a temporary one."""

from typing import cast

from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Action, Manifest, Sql, Statements, Target, UnitTest
from sqlxflow.facts.edits import Edit, edited
from sqlxflow.facts.repeats import TRANSACTIONS, History, temporary
from sqlxflow.facts.statements import DML, Statement, Unrunnable
from sqlxflow.facts.tokens import tokenize
from sqlxflow.metadata import Table
from sqlxflow.ports import Warehouse
from sqlxflow.script import prepare
from sqlxflow.script.layout import at_line, joined
from sqlxflow.script.partitions import read_partitioning
from sqlxflow.script.script import Script
from sqlxflow.unit_tests.inputs import real_tables, setup_of, split_with, substituted
from sqlxflow.unit_tests.stand_ins import StandIns

_STORED = Target("", "", "sqlxflow_stored")


def load_script(test: UnitTest, manifest: Manifest, warehouse: Warehouse) -> tuple[Sql, Script]:
    """Return SQL that stores the test's rows, loads the query's and selects all, and the load."""
    action, stored = manifest.actions[test.action], test.inputs[test.action]
    given = at_line(f"SELECT * FROM {stored}", test.line)
    with prepare.located(given, test.file):
        columns = warehouse.describe_query(given.text)
    table = Table(
        kind="table", columns=columns, partitioning=read_partitioning(action.partition_by)
    )
    aimed = _aimed(action, test.inputs)
    # Facts take rows that are written out for constants, so for them each input is a table.
    names = {name: f"sqlxflow_input_{n}" for n, name in enumerate(test.inputs)}
    rows = {names[name]: sql for name, sql in test.inputs.items()}
    manifest = Manifest(
        project=manifest.project,
        location=manifest.location,
        sources=manifest.sources,
        actions={aimed.name: _aimed(action, names)},
        action_settings={aimed.name: manifest.settings_for(action)},
    )
    stand_ins = StandIns(warehouse, {_STORED: table}, lambda sql: sql.replace(_STORED.sql, stored))
    script = prepare.prepare(
        aimed, manifest, cast(Warehouse, stand_ins), full_refresh=False, label="test"
    )
    if script.patch_before and script.patch_before.new_fields:
        text = (
            "The load would add a field to a struct, which a test cannot. Give the stored rows it."
        )
        raise Unrunnable(Diagnostic(text, test.file, test.line))
    create = [f"CREATE TEMP TABLE {_STORED.sql} AS", f"{given.text};"]
    # A guard may quote a part of the query.
    quoted = (each for each in tokenize(script.text) if each.text in rows)
    edits = (Edit(each.start, each.end, rows[each.text]) for each in quoted)
    load = ("BEGIN", edited(Sql(script.text, script.lines), edits), "END;")
    return joined([*create, *load, f"SELECT * FROM {_STORED.sql}"], action.line), script


def _aimed(action: Action, inputs: dict[str, str]) -> Action:
    """Keep what decides the rows, and nothing that describes or guards the real table."""
    branch, tables = action.incremental or action.statements, inputs | {action.name: _STORED.sql}
    before = split_with(tables, branch.pre_operations, action.file)
    after = split_with(tables, branch.post_operations, action.file)
    kept = _operations([*before, *after], action)
    statements = Statements(
        query=branch.query and substituted(branch.query, tables),
        pre_operations=tuple(each.sql for each in before if each in kept),
        post_operations=tuple(each.sql for each in after if each in kept),
    )

    def condition(sql: str) -> str:
        return substituted(at_line(sql, action.line), tables).text

    return Action(
        target=_STORED,
        kind="incremental",
        file=action.file,
        line=action.line,
        statements=statements,
        incremental=statements,
        unique_key=action.unique_key,
        on_schema_change=action.on_schema_change,
        incremental_strategy=action.incremental_strategy,
        partition_by=action.partition_by,
        update_partition_filter=condition(action.update_partition_filter),
        incremental_predicates=tuple(map(condition, action.incremental_predicates)),
    )


def _operations(statements: list[Statement], action: Action) -> list[Statement]:
    """Keep the set-up and what changes the table's own rows. Nothing else may run."""
    kept, history = setup_of(statements).statements, History()
    setup = temporary(statements)
    for statement in statements:
        steps = [step for step in statement.steps if not history.changes_nothing(step)]
        own = [step for step in steps if step.verb in DML and step.target == _STORED.name]
        others = [step for step in steps if step not in own and step.verb not in TRANSACTIONS]
        if own and (others or not statement.closed):
            text = "This block changes the table and something else, so a test cannot run it."
            raise Unrunnable(Diagnostic(text, action.file, statement.line))
        if own and (lacking := real_tables(statement)):
            text = f"This changes the table by reading {lacking[0]}, for which there is no input."
            raise Unrunnable(Diagnostic(text, action.file, statement.line))
        if steps and not others and statement.closed and statement not in setup:
            kept.append(statement)
    return kept
