"""Serve BigQuery's REST API on loopback, for tests of the official client.

Usage: bigquery_server.py PORT DATA_DIR

This starts the `local-bigquery` package, an implementation that is independent of ours, in the
environment that install.py makes. The patches reach into its internals, hence the pinned
versions there. Each brings it closer to what BigQuery documents: our SQL never bends to suit it.
"""

import contextlib
import functools
import pathlib
import re
import sys
import threading
import time
import uuid
from types import SimpleNamespace

import duckdb
import uvicorn
from local_bigquery import app
from local_bigquery.catalog import ddl, iam, metadata, row_access, tabledata, tables
from local_bigquery.engine import database as db
from local_bigquery.engine import results, types
from local_bigquery.errors import BigQueryError, from_exception
from local_bigquery.jobs import merge, query, runner, store
from local_bigquery.models import (
    JobConfiguration,
    JobStatistics,
    JobStatistics2,
    Policy,
    RowAccessPolicy,
    Table,
)
from local_bigquery.settings import settings
from local_bigquery.sql import script
from local_bigquery.sql.rules import STATEMENT_RULES
from local_bigquery.sql.rules import tables as rules
from sqlglot import exp


# 1. plain DuckDB in memory instead of DuckLake; no spatial
def _attach(con, p):
    con.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {db.quote(p)}")
    db._attached.add(p)


@functools.cache
def _connect():
    con = duckdb.connect(config={"autoinstall_known_extensions": False})
    con.execute("SET GLOBAL TimeZone='UTC'; ATTACH ':memory:' AS emulator; ATTACH ':memory:' AS bq")
    con.execute(db.EMULATOR_SCHEMA)
    db.native.register(con)
    for f in db.FUNCTIONS:
        if f.stem != "geography":
            con.execute(db.MACRO.sub(r"CREATE MACRO bq.main.\1", f.read_text()))
    return con


db._attach, db._connect, db.projects = _attach, _connect, lambda: sorted(db._attached)

# 2. duplicate job ids: make check-then-insert atomic
_submit, _lock = runner.submit, threading.Lock()


def submit(*a, **k):
    with _lock:
        return _submit(*a, **k)


runner.submit = submit

# 3. MERGE inside BEGIN TRANSACTION; 4. partition filter in MERGE ... ON, and CREATE VIEW
_merge, _check, _state = merge.run, rules._check, threading.local()


class _InTransaction:
    def __init__(self, cur):
        self.cur = cur

    def execute(self, sql, *a):
        if sql == "BEGIN":
            raise duckdb.TransactionException()
        return self.cur.execute(sql, *a)


def run(cur, tree, context):
    ids = {cur.execute("SELECT txid_current()").fetchone() for _ in range(2)}
    _state.merge = tree
    try:
        return _merge(_InTransaction(cur) if len(ids) == 1 else cur, tree, context)
    finally:
        _state.merge = None


def check(tree, table, is_target):
    try:
        _check(tree, table, is_target)
    except BigQueryError as e:
        if "without a filter" not in e.message:
            raise
        if isinstance(tree, exp.Create) and tree.args.get("kind") == "VIEW":
            return
        m = getattr(_state, "merge", None)
        if not (
            m
            and m.this.name == table.name
            and any(f"column(s) '{c.name}'" in e.message for c in m.args["on"].find_all(exp.Column))
        ):
            raise


merge.run, rules._check = run, check


# 5. `SELECT 1 AS a` must make an INT64 column; STRUCT(id) must name its field
def typed(tree, context):
    for n in list(tree.find_all(exp.Literal)):
        if n.is_int and isinstance(n.parent, exp.Alias):
            n.replace(exp.cast(n.copy(), "BIGINT"))
    for s in list(tree.find_all(exp.Struct)):
        for f in list(s.expressions):
            if isinstance(f, exp.Column):
                f.replace(exp.PropertyEQ(this=exp.to_identifier(f.name), expression=f.copy()))
    return tree


STATEMENT_RULES.insert(0, typed)

# 6. each statement of a script is a child job that knows its line and transaction, even when
# the script fails; an error says where it is; a test can keep a job running
_parse, _interpret = script.Parser.statement, script.Interpreter.sql
_execute, _statement, _query, _done = query.execute, query._statement, runner._query, runner._done
TRANSACTIONS = {exp.Transaction: "BEGIN", exp.Commit: "COMMIT", exp.Rollback: "ROLLBACK"}


def parse(parser):
    line = parser.tokens[parser.i].line
    statement = _parse(parser)
    statement.line = line
    return statement


def interpret(interpreter, statement):
    # The statement of an EXECUTE IMMEDIATE has no line of its own.
    _state.line, _state.text = getattr(statement, "line", 1), statement.text
    while (running := getattr(_state, "running", None)) and held(statement.text):
        if running.cancelled:
            raise duckdb.InterruptException()
        time.sleep(0.02)
    try:
        _interpret(interpreter, statement)
    except BigQueryError as e:
        within = re.search(r" at \[(\d+):\d+\]$", e.message)
        name = re.match(r"Unrecognized name: (\w+)", e.message)
        before = statement.text.partition(name[1])[0] if name else ""
        line = _state.line + (int(within[1]) - 1 if within else before.count("\n"))
        e.message = f"{e.message[: within.start()] if within else e.message} at [{line}:1]"
        raise


def held(text):
    with contextlib.suppress(FileNotFoundError):
        return (settings.data_dir / "hold").read_text() in text


def statement(cur, tree, context, *rest):
    if not getattr(_state, "running", None):
        return _statement(cur, tree, context, *rest)
    verb = TRANSACTIONS.get(type(tree))
    if verb == "BEGIN":
        _state.transaction = {"transactionId": uuid.uuid4().hex}
    frames = {"evaluationKind": "STATEMENT", "stackFrames": [{"startLine": _state.line}]}
    statistics = {"scriptStatistics": frames, "transactionInfo": _state.transaction, "query": {}}
    step = SimpleNamespace(config={"query": _state.text}, statistics=statistics, error=None)
    _state.steps.append(step)
    try:
        result = _statement(cur, tree, context, *rest)
    except Exception as e:
        step.error = from_exception(e)
        raise
    statistics["query"] = {"statementType": f"{verb}_TRANSACTION"} if verb else result.dump()
    if verb in ("COMMIT", "ROLLBACK"):
        _state.transaction = None
    written = tree.find(exp.Table)
    if written and not written.db and not isinstance(tree, exp.Query):
        table = {"projectId": "p", "datasetId": "_script" + "0" * 40, "tableId": written.name}
        if result.ddlTargetTable:
            statistics["query"]["ddlTargetTable"] = table
        else:
            step.config["destinationTable"] = table
    return result


def execute(*a, **k):
    statistics, _, destination = _execute(*a, **k)
    return statistics, [], destination


def run_query(job, session, running):
    _state.running, _state.steps, _state.transaction = running, [], None
    parent, statements = job.jobReference, script.parse_script(job.configuration.query.query)
    try:
        return _query(job, session, running)
    finally:
        _state.running = None
        if script.is_script([s for s in statements if s.kind != "TEMP_FUNCTION"]):
            _children[parent.jobId] = len(_state.steps)
            for n, step in enumerate(_state.steps):
                config = JobConfiguration.model_validate({"query": step.config})
                child = runner._job(parent.projectId, f"script_job_{parent.jobId}_{n}", config)
                statistics = step.statistics | {"parentJobId": parent.jobId}
                store.save(_done(child, JobStatistics.model_validate(statistics), step.error))


def done(job, statistics, error=None):
    if (count := _children.pop(job.jobReference.jobId, None)) is not None:
        statistics = statistics.replace(numChildJobs=str(count), query={"statementType": "SCRIPT"})
    return _done(job, statistics, error)


_children = {}
script.Parser.statement, script.Interpreter.sql = parse, interpret
query.execute, query._statement, runner._query, runner._done = execute, statement, run_query, done

# 7. range partitions and partition expiry in CREATE TABLE; an update adds fields inside structs
_table, _partitioning, _alter = ddl._table, ddl._partitioning, tables._alter


def partitioning(node):
    if not node.this.name.endswith("range_bucket"):
        return _partitioning(node)
    column, series = node.this.expressions
    bounds = zip(("start", "end", "interval"), series.expressions, strict=True)
    return {"rangePartitioning": {"field": column.name, "range": {k: v.sql() for k, v in bounds}}}


def table(tree, reference, evaluate):
    resource = _table(tree, reference, evaluate)
    for option in tree.find_all(exp.Property):
        if option.name.lower() == "partition_expiration_days":
            days = float(evaluate(option.args["value"]))
            resource["timePartitioning"]["expirationMs"] = str(round(days * 86_400_000))
    return resource


def alter(project_id, dataset_id, table_id, fields):
    def paths(found):
        return {(f.name, *rest) for f in found or [] for rest in paths(f.fields) | {()}}

    reference = (project_id, dataset_id, table_id)
    _alter(*reference, fields)
    present = paths(tables.columns(*reference))
    for field in fields:
        if paths([field]) - present:
            column, _, kind = types.column(field, nested=True).partition(" ")
            db.execute(f"ALTER TABLE {tables.name(*reference)} ALTER {column} TYPE {kind}")


ddl._table, ddl._partitioning, tables._alter = table, partitioning, alter

# 8. tabledata.list of `table$20260301`, and of `table$__PARTITIONS_SUMMARY__`
_list_rows = tabledata.list_rows
PARTITION_IDS = {"HOUR": "%Y%m%d%H", "DAY": "%Y%m%d", "MONTH": "%Y%m", "YEAR": "%Y"}


def list_rows(project_id, dataset_id, table_id, most, start, selected, exact):
    table_id, _, partition = table_id.partition("$")
    reference = (project_id, dataset_id, table_id)
    if not partition:
        return _list_rows(*reference, most, start, selected, exact)
    by_time = tables.load(*reference).timePartitioning
    column = db.quote(by_time.field or tables.INGESTION_TIME)
    its_id = f"coalesce(strftime({column}, '{PARTITION_IDS[by_time.type]}'), '__NULL__')"
    if partition == "__PARTITIONS_SUMMARY__":
        rows = f"SELECT DISTINCT {its_id} AS partition_id FROM {tables.name(*reference)}"
    else:
        rows = f"FROM {tables.name(*reference)} WHERE {its_id} = '{int(partition)}'"
        selected = selected or ",".join(field.name for field in tables.columns(*reference))
    with db.cursor() as cur:
        cur.execute(f"CREATE OR REPLACE TEMP TABLE part AS {rows}")
        fields = selected and selected.casefold().split(",")
        return results.page(cur, "part", most, start, fields, exact), []


tabledata.list_rows = list_rows

# 9. a change of rows or of columns moves lastModifiedTime
_writing, _apply = db.writing, ddl.apply


def touch(*reference):
    if len(reference) == 3 and (found := metadata.load(Table, *reference)):
        later = max(int(metadata.now()), int(found.lastModifiedTime) + 1)
        metadata.save(found.replace(lastModifiedTime=str(later)), *reference)


@contextlib.contextmanager
def writing(*reference):
    with _writing(*reference):
        yield
        touch(*reference)


def apply(tree, project_id, dataset_id, evaluate):
    _apply(tree, project_id, dataset_id, evaluate)
    if isinstance(tree, exp.Alter) and (found := tree.find(exp.Table)):
        touch(found.catalog or project_id, found.db or dataset_id, found.name)


db.writing, ddl.apply = writing, apply

# 10. GRANT; DML under row access policies needs the filter TRUE; a rename keeps a table's
# policies and grants, and refuses a primary key; DROP and OR REPLACE drop its policies
_run, _rename = query._run, tables.rename


def iam_name(*reference):
    return "projects/{}/datasets/{}/tables/{}".format(*reference)


def guarded_run(cur, tree, context, *rest):
    if isinstance(tree, exp.Grant) or tree.text("this").upper() == "GRANT":
        role, name, members = re.search(r"`(.*?)` ON \w+ `(.*?)`\s+TO (.*)", _state.text).groups()
        binding = {"role": role, "members": re.findall(r"[\"'](.*?)[\"']", members)}
        iam.set_(iam_name(*name.split(".")), Policy.model_validate({"bindings": [binding]}))
        return JobStatistics2(statementType="GRANT")
    target = query._target(tree, context)
    if len(target) == 3 and (visible := row_access.predicate(*target)):
        if type(tree) in query.STATEMENT_TYPES and "(TRUE)" not in visible.upper():
            raise BigQueryError("accessDenied", "Access Denied: no full access to the table's rows")
        if isinstance(tree, exp.Drop) or tree.args.get("replace"):
            row_access.delete(*target)
    keys = tree.find(exp.AlterRename) and tables.load(*target).tableConstraints
    if keys and keys.primaryKey:
        raise BigQueryError("invalid", "A table with a primary key cannot be renamed")
    return _run(cur, tree, context, *rest)


def rename(*old_and_new):
    old, new = old_and_new[:3], (*old_and_new[:2], old_and_new[3])
    policies, grants = metadata.list_(RowAccessPolicy, *old), iam._load(iam_name(*old))
    _rename(*old_and_new)
    row_access.delete(*old)
    iam.set_(iam_name(*new), grants.without("etag"))
    for policy in policies:
        row_access.save(*new, policy)


query._run, tables.rename = guarded_run, rename

# 11. for speed alone: one table is looked up by its name, and not in a list of all
_objects, _fetch = db.objects, db.fetch


def objects(*reference):
    if len(reference) == 3 and metadata.load(Table, *reference):
        name = db.quote(*reference)
        # A view has no storage.
        with contextlib.suppress(duckdb.Error):
            rows = f"SELECT count(*), (SELECT count(*) FROM pragma_storage_info(?)) FROM {name}"
            return [(reference[2], "TABLE", _fetch(rows, [name])[0][0])]
    return _objects(*reference)


def fetch(sql, params=None):
    if "FROM duckdb_columns() WHERE database_name = ?" in sql:
        test = "name = ?" if params[3:] else '"notnull"'
        with contextlib.suppress(duckdb.Error):
            columns = f"SELECT name FROM pragma_table_info(?) WHERE {test}"
            return _fetch(columns, [db.quote(*params[:3]), *params[3:]])
    return _fetch(sql, params)


db.objects, db.fetch = objects, fetch

if __name__ == "__main__":
    port, data_dir = sys.argv[1:]
    settings.data_dir = pathlib.Path(data_dir).resolve()
    settings.data_dir.mkdir(parents=True, exist_ok=True)
    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")
