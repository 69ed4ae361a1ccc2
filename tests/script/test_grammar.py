"""Every form of script, put to ZetaSQL, the open-source front end of BigQuery's SQL.

Each script must parse. Its queries and DML must also resolve: names, types and all.
"""

import os
import re
from unittest import mock

import pytest
from msgspec.structs import replace

from sqlxflow.compiler.manifest import ColumnDoc, Overrides
from sqlxflow.compiler.project import compile_project
from sqlxflow.facts.statements import split
from sqlxflow.googlesql.lexer import find
from sqlxflow.metadata import Access, Column, Grant, MetadataPatch
from sqlxflow.script.columns import extended
from sqlxflow.script.layout import at_line
from sqlxflow.script.prepare import prepare

if not os.environ.get("SQLXFLOW_REQUIRE_SERVERS"):
    pytest.importorskip("zetasql", reason='ZetaSQL is in the dependency group "grammar"')

import wasmtime
from zetasql import api, types
from zetasql.core import wasm_client
from zetasql.core.exceptions import ServerError

# One worker compiles ZetaSQL, and the other finds the result.
pytestmark = pytest.mark.xdist_group("grammar")

ROW = """SELECT 1 AS id, 0.5 AS ratio, DATE '2026-03-01' AS day, TIMESTAMP '2026-03-01' AS seen,
  'x' AS `order`, {} -- a comment"""
NESTED = "STRUCT(1.5 AS a, [STRUCT(2 AS b, 'c' AS c)] AS xs) AS info, [1.5] AS sizes"
OLD = ROW.format(NESTED)
REORDERED = ROW.format("STRUCT([STRUCT('c' AS c, 2 AS b)] AS xs, 1 AS a) AS info, [1] AS sizes")
WIDER = ROW.format(NESTED.replace("2 AS b", "2 AS b, 3 AS d") + ", [STRUCT(1 AS `end`)] AS fresh")
NARROWER = ROW.format("STRUCT(1.5 AS a, [STRUCT(2 AS b)] AS xs) AS info")
SHORTER = f"SELECT * EXCEPT (sizes) FROM ({OLD}\n)"
OPERATIONS = """
pre_operations { DECLARE since DEFAULT DATE '2026-01-01' -- a comment
---
CREATE TEMP FUNCTION f() AS (1); }
post_operations { DECLARE late DEFAULT 1; IF late > 0 THEN SELECT 1; END IF; /* done */ }"""

DESCRIBED = r'description: "It\'s\n\\ \"so\"", labels: { team: "a" }'
REQUIRED = 'partitionBy: "DATE(seen)", requirePartitionFilter: true'
LAID_OUT = f'{REQUIRED}, clusterBy: ["order", "id"], partitionExpirationDays: 90000.5, {DESCRIBED}'
TABLE, VIEW = 'type: "table"', f'type: "view", {DESCRIBED}'
MATERIALIZED = 'type: "view", materialized: true, additionalOptions: { enable_refresh: "false" }'
ICEBERG = f'{TABLE}, iceberg: {{ bucketName: "b", fileFormat: "PARQUET" }}'
FILTER = """updatePartitionFilter: `DATE(seen) >= (SELECT MAX(day) FROM d.x) OR T.id IN
  (SELECT id FROM d.x) AND DATE_TRUNC(day, DAY) > '2026-01-01' -- a comment`"""
STRATEGIES = {
    "append": LAID_OUT,
    "merge": 'uniqueKey: ["id", "order"]',
    "merge, required": f'uniqueKey: ["ratio", "info.a"], {LAID_OUT}',
    "merge, filtered": f'uniqueKey: ["id"], {FILTER}',
    "merge, predicates": 'uniqueKey: ["id"], incrementalPredicates: ["T.id <= S.id", "id > 0"]',
    "overwrite": 'incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "day"',
    "overwrite, filtered": f'incrementalStrategy: "INSERT_OVERWRITE", {REQUIRED}, {FILTER}',
    "overwrite ranges": """incrementalStrategy: "INSERT_OVERWRITE",
      partitionBy: "RANGE_BUCKET(id, GENERATE_ARRAY(0, 9, 3))" """,
}
CHANGES = {
    "same": ("IGNORE", OLD),
    "reordered": ("IGNORE", REORDERED),
    "unknown": ("IGNORE", OLD + "\npre_operations { CREATE OR REPLACE FUNCTION d.f() AS (1) }"),
    "wider": ("EXTEND", WIDER),
    "narrower": ("SYNCHRONIZE", NARROWER),
    "shorter": ("SYNCHRONIZE", SHORTER),
}


@pytest.fixture(scope="module")
def language():
    def cached():
        """Compiling ZetaSQL takes half a minute; wasmtime can keep the result."""
        config = wasmtime.Config()
        config.cache = True
        return config

    with mock.patch.object(wasm_client, "Config", cached):
        options = types.LanguageOptions.maximum_features()
    options.product_mode = types.ProductMode.PRODUCT_EXTERNAL
    options.reserved_keywords = ["QUALIFY"]
    options.supported_statement_kinds = []
    return options


@pytest.fixture
def parses(language, bench):
    """Parse a script, and all that was sent to the warehouse in making it."""
    bench.sql(f"CREATE TABLE d.x AS {OLD}")

    def check():
        warehouse, sent = bench.warehouse, []
        with (
            mock.patch.object(warehouse, "describe_query", wraps=warehouse.describe_query) as one,
            mock.patch.object(warehouse, "estimate", return_value=0) as other,
        ):
            script = bench.script()
            bench.dry_run()
            sent += [call.args[0] for call in one.call_args_list + other.call_args_list]
        for text in (script.text, *sent):
            api.Parser(language).parse_script(text)
        return script

    return check


def zeta_type(column):
    if column.fields:
        found = api.TypeFactory.create_struct_type([(f.name, zeta_type(f)) for f in column.fields])
    else:
        kind = getattr(types.TypeKind, "TYPE_" + column.type.replace("FLOAT64", "DOUBLE"))
        found = api.TypeFactory.create_simple_type(kind)
    return api.TypeFactory.create_array_type(found) if column.mode == "REPEATED" else found


class Resolver:
    """Follows a script's temporary tables and variables, which ZetaSQL leaves to the engine."""

    def __init__(self, language, tables):
        self.language, self.variables = language, {}
        self.tables = {name: [(c.name, zeta_type(c)) for c in has] for name, has in tables.items()}

    def follow(self, script):
        text = script.text.replace("`demo-project.d.t`", "target").replace("d.x", "x")
        text = text.replace("`demo-project.d.sqlxflow_rejected_t`", "rejected")
        text = re.sub(r"(?<=INSERT INTO )`demo-project.d.sqlxflow_new_\w+`", "target", text)
        for statement in split([at_line(text, 1)], ""):
            for step in statement.steps:
                if step.control and step.control[0].key == "IF":
                    then = step.control[find(step.control, 0, "THEN")]
                    self.resolve(f"SELECT {text[step.control[1].start : then.start]}")
                if step.tokens:
                    self._take(text[step.tokens[0].start : step.tokens[-1].end])

    def resolve(self, sql):
        functions = types.ZetaSQLBuiltinFunctionOptions(language_options=self.language)
        catalog = api.CatalogBuilder("catalog").with_builtin_functions(functions)
        for name, columns in self.tables.items():
            table = api.TableBuilder(name)
            for column in columns:
                table.add_column(*column)
            catalog.add_table(table.build())
        for name, type_ in self.variables.items():
            catalog.add_constant(api.ConstantBuilder(name).set_type(type_).build())
        options = types.AnalyzerOptions(language_options=self.language)
        return api.Analyzer(options, catalog.build()).analyze_statement(sql)

    def _take(self, sql):
        if found := re.fullmatch(r"DECLARE (\w+) DEFAULT (.*)", sql, re.DOTALL):
            self.variables[found[1]] = self._columns(f"SELECT {found[2]} AS v")[0][1]
        elif found := re.fullmatch(r"CREATE [A-Z ]*TABLE (\w+).*?\sAS\s(.*)", sql, re.DOTALL):
            self.tables[found[1]] = self._columns(found[2])
        elif sql.startswith("EXECUTE IMMEDIATE FORMAT"):
            self.resolve(sql.replace("EXECUTE IMMEDIATE", "SELECT"))
        elif sql.startswith(("MERGE", "INSERT", "SELECT ERROR", "SELECT IF")):
            self.resolve(sql)

    def _columns(self, query):
        return [(each.name, each.column.type) for each in self.resolve(query).output_column_list]


def test_the_oracle_can_say_no(language):
    with pytest.raises(ServerError, match="Syntax error"):
        api.Parser(language).parse_script("SELECT 1 AS order")
    resolver = Resolver(language, {"t": [Column("n", "INT64")]})
    with pytest.raises(ServerError, match="ambiguous"):
        resolver.resolve("MERGE t AS T USING t AS S ON n = 1 WHEN MATCHED THEN DELETE")


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_incremental_scripts_parse_and_resolve(bench, parses, language, strategy, change):
    rule, query = CHANGES[change]
    config = f'type: "incremental", onSchemaChange: "{rule}", {STRATEGIES[strategy]}'
    bench.define(config, OLD).run()
    old = bench.table.columns
    bench.define(config, query)
    new = extended(old, bench.warehouse.describe_query(WIDER)) if change == "wider" else old
    Resolver(language, {"target": new, "x": old}).follow(parses())


ASSERTED = (
    'assertions: { uniqueKey: ["id", "info.a"], rowConditions: ["id > 0 -- so", "ratio < 1"] }'
)
FIRST = {"assert_before_write": True, "assertion_filter": "DATE(seen) > '2026-01-01' -- recent"}
RECURSIVE = f"""WITH RECURSIVE up AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM up WHERE n < 1),
  one AS ({OLD}\n) SELECT one.* FROM one, up"""
OVERWRITE = 'incrementalStrategy: "INSERT_OVERWRITE", partitionBy: "{}"'.format
MARK = "(SELECT MAX(seen) FROM ${self()})"


def later(query, first="SELECT * FROM d.x"):
    return f"${{when(incremental(), `{query}`, '{first}')}}"


FORMS = {
    "clustered": (f'uniqueKey: ["id", "order"], {LAID_OUT}', OLD, {}),
    "distinct": (f'uniqueKey: ["id", "ratio"], {FILTER}', OLD, {"null_keys": "distinct"}),
    "late": (f'uniqueKey: ["id"], {LAID_OUT}, {FILTER}', OLD, {"late_rows": "merge"}),
    "late, distinct": (
        f'uniqueKey: ["id", "ratio"], {FILTER}',
        OLD,
        {"late_rows": "merge", "null_keys": "distinct", "keep_on_update": ["id", "order"]},
    ),
    "recursive append": ("", RECURSIVE, {}),
    "recursive merge": ('uniqueKey: ["id"]', RECURSIVE, {}),
    "asserted append": (f"{ASSERTED}, {REQUIRED}", OLD, FIRST),
    "asserted merge": (f'{ASSERTED}, uniqueKey: ["id"]', OLD, FIRST),
    "asserted overwrite": (f"{ASSERTED}, {OVERWRITE('DATE_TRUNC(day, YEAR)')}", OLD, FIRST),
    "hours": (OVERWRITE("TIMESTAMP_TRUNC(seen, HOUR)"), OLD, {}),
    "months": (OVERWRITE("TIMESTAMP_TRUNC(seen, MONTH)"), OLD, {}),
    "dated predicate": (
        f'uniqueKey: ["seen", "ratio"], {REQUIRED}, incrementalPredicates: ["T.seen > S.seen"]',
        OLD,
        {},
    ),
    "history": (
        'uniqueKey: ["id", "ratio"], partitionBy: "day", '
        "updatePartitionFilter: \"seen >= '9999-12-31' AND `order` < STRING(CURRENT_TIMESTAMP)\"",
        OLD,
        {"late_rows": "merge", "clock": "warehouse"},
    ),
    "history by predicates": (
        'uniqueKey: ["id"], incrementalPredicates: ["T.day = \'9999-12-31\'", "T.id > 0"]',
        OLD,
        {},
    ),
    "redefined": (
        'onSchemaChange: "EXTEND"',
        "pre_operations { ALTER TABLE d.x SET OPTIONS (description = 'x') } SELECT * FROM d.x",
        {},
    ),
    "keyed overwrite": (f'uniqueKey: ["ratio", "id"], {OVERWRITE("day")}, {FILTER}', OLD, {}),
    "window": (OVERWRITE("DATE(seen)"), later(f"SELECT * FROM d.x WHERE seen > {MARK}"), {}),
    "other window": (OVERWRITE("day"), later(f"SELECT * FROM d.x WHERE seen > {MARK}"), {}),
    "edge in a range": (
        OVERWRITE("RANGE_BUCKET(id, GENERATE_ARRAY(202001, 203001, 1))"),
        later(
            "SELECT CAST(FORMAT_TIMESTAMP('%Y%m', seen) AS INT64) AS id FROM d.x "
            "WHERE FORMAT_TIMESTAMP('%Y%m%d', seen) BETWEEN '20260101' AND '20260301'",
            "SELECT 1 AS id",
        ),
        {},
    ),
    "end moved back": (
        f"{OVERWRITE('day')}, requirePartitionFilter: true",
        later(
            "SELECT DATE(seen) AS day, SUM(id) AS n, MAX(seen) AS seen FROM d.x "
            "WHERE seen < '2026-03-01 12:00:00' GROUP BY 1",
            "SELECT DATE(seen) AS day, id AS n, seen FROM d.x",
        ),
        {},
    ),
    "either": (
        OVERWRITE("DATE(seen)"),
        later("SELECT * FROM d.x WHERE seen >= CURRENT_TIMESTAMP() OR id > 1"),
        {},
    ),
    "stored rows": (
        OVERWRITE("DATE(seen)"),
        later(
            f"SELECT * FROM d.x WHERE seen > {MARK} "
            "UNION ALL SELECT * FROM ${self()} WHERE day = CURRENT_DATE()"
        ),
        {},
    ),
    "added totals": (
        OVERWRITE("day"),
        later(
            "SELECT a.day, a.n + b.n AS n FROM (SELECT DATE(seen) AS day, COUNT(*) AS n FROM d.x "
            "WHERE seen > CURRENT_TIMESTAMP() GROUP BY 1) AS a "
            "LEFT JOIN ${self()} AS b USING (day)",
            "SELECT day, id AS n FROM d.x",
        ),
        {},
    ),
    "average": (
        OVERWRITE("day"),
        "SELECT DATE(seen) AS day, AVG(id) AS n FROM d.x "
        "WHERE seen < CURRENT_TIMESTAMP() GROUP BY 1",
        {},
    ),
    "row of parameters": (
        OVERWRITE("day"),
        later(
            "SELECT DATE(x.seen) AS day FROM d.x, d.x AS p WHERE p.id = 1 AND x.seen > p.seen",
            "SELECT day FROM d.x",
        ),
        {},
    ),
    "joined window": (
        OVERWRITE("day"),
        later(
            "SELECT a.* FROM d.x AS a JOIN d.x AS b ON a.id = b.id AND b.ratio > 0 "
            "WHERE a.day >= CURRENT_DATE() - 3 AND b.seen >= TIMESTAMP(CURRENT_DATE() - 3)"
        ),
        {},
    ),
    "window on a union": (
        OVERWRITE("RANGE_BUCKET(id, GENERATE_ARRAY(0, 90, 9))"),
        later(
            "WITH u AS (SELECT * FROM d.x UNION ALL SELECT * FROM d.x) SELECT id, SUM(ratio) AS r "
            "FROM u WHERE day >= CURRENT_DATE() - 3 GROUP BY 1",
            "SELECT id, ratio AS r FROM d.x",
        ),
        {},
    ),
    "edge": (
        f"{OVERWRITE('day')}, requirePartitionFilter: true",
        "SELECT DATE(seen, 'Asia/Tokyo') AS day FROM d.x "
        "WHERE seen BETWEEN '2026-01-01' AND CURRENT_TIMESTAMP() AND DATE(seen) > '2026-01-01'",
        {},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_forms_of_settings_parse_and_resolve(bench, parses, language, form):
    config, query, settings = FORMS[form]
    bench.define(f'type: "incremental", {config}', query, **settings)
    source = bench.warehouse.describe_query(OLD)
    Resolver(language, {"x": source}).follow(parses())
    bench.run()
    Resolver(language, {"target": bench.table.columns, "x": source}).follow(parses())


TODAYS = "SELECT CURRENT_DATE() AS day, id FROM d.x"


@pytest.mark.parametrize(
    ("config", "query", "said"),
    [
        (TABLE, TODAYS, "earlier days"),
        ('type: "incremental"', TODAYS, "no second snapshot"),
        (
            'type: "incremental"',
            "SELECT day, id FROM d.x WHERE id NOT IN (SELECT id FROM ${self()})",
            "WHERE FALSE",
        ),
    ],
)
def test_what_keeps_history_parses_and_resolves(bench, language, config, query, said):
    bench.sql(f"CREATE TABLE d.x AS {OLD}\n; CREATE TABLE d.t AS {TODAYS}")
    script = bench.define(config, query).script(full_refresh=True)
    assert said in script.text
    api.Parser(language).parse_script(script.text)
    source = bench.warehouse.describe_query(OLD)
    Resolver(language, {"target": bench.table.columns, "x": source}).follow(script)


def test_the_guard_of_computed_sql_parses_and_resolves(bench, language):
    bench.project.write({"definitions/other.sqlx": f"config {{ {TABLE} }} SELECT 1 AS n"})
    bench.define(
        'type: "operations"', "IF TRUE THEN EXECUTE IMMEDIATE d.sql() -- so\nUSING 1; END IF"
    )
    manifest = compile_project(bench.project.root, Overrides(schema_suffix="pr"))
    action = manifest.actions["demo-project.d_pr.t"]
    script = prepare(action, manifest, bench.warehouse, full_refresh=False, label="test")
    api.Parser(language).parse_script(script.text)
    assert script.text.count("SELECT ERROR") == 2
    resolver = Resolver(language, {})
    resolver.variables = dict.fromkeys(("sqlxflow_sql", "dataset"), zeta_type(Column("", "STRING")))
    resolver.follow(replace(script, text=script.text.replace("@@dataset_id", "dataset")))


def test_the_guard_of_shards_parses_and_resolves(bench, language):
    bench.sql("CREATE TABLE d.events_20260301 AS SELECT '20260301' AS event_date")
    query = "SELECT PARSE_DATE('%Y%m%d', event_date) AS day, COUNT(*) AS n "
    query += "FROM `d.events_*` WHERE "
    query += "_TABLE_SUFFIX BETWEEN '20260301' AND FORMAT_DATE('%Y%m%d', CURRENT_DATE()) GROUP BY 1"
    bench.define(f'type: "incremental", {OVERWRITE("day")}', query).run()
    script = bench.script()
    assert "sqlxflow_shard" in script.text
    api.Parser(language).parse_script(script.text)
    shards = [Column("event_date", "STRING"), Column("_TABLE_SUFFIX", "STRING")]
    resolver = Resolver(language, {"target": bench.table.columns, "x": shards})
    resolver.follow(replace(script, text=script.text.replace("`d.events_*`", "x")))


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("d.x AS a WHERE a.seen >= TIMESTAMP(CURRENT_DATE() - 9)", "(S.seen >= '20"),
        ("d.x AS a WHERE DATETIME(a.seen) < CURRENT_DATE() - 9", "AND CURRENT_TIMESTAMP()"),
        (
            "d.x AS a JOIN (SELECT DISTINCT id FROM d.x WHERE day > CURRENT_DATE() - 9) AS b "
            "ON a.id = b.id WHERE TRUE",
            "HAVING LOGICAL_AND",
        ),
        ("d.x AS a JOIN d.v AS b ON a.id = b.id AND a.ratio = b.ratio WHERE TRUE", "|| '|' ||"),
        ("d.x AS a JOIN d.v ON a.id = v.id AND a.ratio > v.ratio WHERE TRUE", ") AS v"),
        (
            "d.x AS a LEFT JOIN (SELECT id, 1 AS k FROM d.x WHERE day > CURRENT_DATE() - 9) AS b "
            "ON a.id = b.id WHERE IFNULL(k + b.id, 0) > 0",
            "IF(FALSE, 1, NULL)",
        ),
        (
            "d.x AS a WHERE EXISTS(SELECT 1 FROM UNNEST([seen]) AS s "
            "WHERE DATE(s) > CURRENT_DATE() - 9)",
            "12:00:00+00",
        ),
        ("d.x AS a WHERE IF(a.id > 9, TRUE, DATE(a.seen) >= CURRENT_DATE() - 9)", "12:00:00+00"),
    ],
)
def test_the_guard_of_a_moving_rule_parses_and_resolves(bench, language, rows, said):
    bench.sql(f"CREATE TABLE d.x AS {OLD}\n; CREATE TABLE d.t PARTITION BY day AS FROM d.x")
    bench.sql("CREATE VIEW d.v AS SELECT id, ratio FROM d.x WHERE day >= CURRENT_DATE() - 9")
    query = f"SELECT a.* FROM {rows} AND a.day >= CURRENT_DATE() - 3"
    script = bench.define(f'type: "incremental", {OVERWRITE("day")}', query).script()
    assert said in script.text
    api.Parser(language).parse_script(script.text)
    source = bench.warehouse.describe_query(OLD)
    resolver = Resolver(language, {"target": bench.table.columns, "x": source, "v": source})
    resolver.follow(replace(script, text=script.text.replace("d.v", "v")))


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("WHERE a.seen >= (SELECT MIN(seen) FROM d.x)", "AS TIMESTAMP) <= TIMESTAMP '"),
        ("WHERE DATETIME(a.seen) < (SELECT MAX(day) + 1 FROM d.x)", ") < '20"),
        ("WHERE a.id <= (SELECT MAX(id) FROM d.x)", "AS INT64) >= 1"),
        ("WHERE IF(a.id > 9, TRUE, a.seen >= (SELECT MIN(seen) FROM d.x))", "TIMESTAMP(TIMESTAMP"),
        ("${when(incremental(), 'WHERE a.seen < CURRENT_TIMESTAMP()')}", "AND CURRENT_TIMESTAMP"),
        ("${when(incremental(), 'WHERE a.ratio > 0')}", "(S.ratio > 0) IS NOT TRUE"),
        (
            "JOIN d.x AS b USING (id) WHERE (SELECT MIN(day) FROM d.x) "
            "BETWEEN DATE(b.seen) AND b.day",
            "HAVING LOGICAL_AND",
        ),
    ],
)
def test_a_report_of_a_bound_and_its_guard_parse_and_resolve(bench, parses, language, rows, said):
    query = f"SELECT a.day, COUNT(*) AS n FROM d.x AS a {rows} GROUP BY 1"
    bench.define(f'type: "incremental", {OVERWRITE("day")}', query)
    source = bench.warehouse.describe_query(OLD)
    Resolver(language, {"x": source}).follow(parses())
    bench.run()
    Resolver(language, {"target": bench.table.columns, "x": source}).follow(script := parses())
    assert said in script.text


def test_a_gate_that_is_asked_again_parses_and_resolves(bench, language):
    gate = f'config {{ type: "assertion" }} {RECURSIVE} WHERE day < CURRENT_DATE() -- so'
    bench.project.write({"definitions/gate.sqlx": gate})
    bench.define(TABLE, "pre_operations { DECLARE n DEFAULT 1 } SELECT n")
    gates = {"demo-project.checks.gate": bench.manifest}
    asked = {"full_refresh": False, "label": "test", "gates": gates}
    script = prepare(bench.action, bench.manifest, bench.warehouse, **asked)
    api.Parser(language).parse_script(script.text)
    declaration, asking, _ = split([at_line(script.text, 1)], "")
    assert declaration.tokens[0].key == "DECLARE"
    Resolver(language, {}).resolve(asking.sql.text)


def test_a_rename_parses(bench, parses):
    bench.define('type: "incremental"', "SELECT 1 AS a, 2 AS `order`").run()
    body = "SELECT 1 AS `end`, 2 AS b" + OPERATIONS
    bench.define('type: "incremental"', body, renamed={"a": "end", "order": "b"})
    assert "RENAME COLUMN `order` TO b" in parses().text


@pytest.mark.parametrize(
    "config",
    [f"{TABLE}, preserveGovernanceControls: true", f"{TABLE}, {LAID_OUT}", VIEW],
)
def test_what_carries_protection_over_parses(bench, parses, language, config):
    bench.define(TABLE, OLD).run()
    tagged = ColumnDoc(("id",), policy_tags=("projects/p/locations/us/taxonomies/1/policyTags/2",))
    if config != VIEW:
        bench.warehouse.patch(bench.target, MetadataPatch(columns=(tagged,)))
    grants = (Grant("roles/bigquery.dataViewer", ("user:o'hara@example.com", "allUsers")),)
    with mock.patch.object(bench.warehouse, "access", return_value=Access(grants=grants)):
        bench.define(f"{config}, {ASSERTED}", OLD, assert_before_write=True)
        script = parses()
    assert ("GRANT" in script.text) == (script.effect != "refill")
    Resolver(language, {"target": bench.table.columns}).follow(script)


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_incremental_scripts_parse_among_operations(bench, parses, strategy, checked):
    config = f'type: "incremental", onSchemaChange: "EXTEND", {STRATEGIES[strategy]}'
    bench.define(config, OLD).run()
    query = ROW.format(f"{NESTED}, f() AS fresh, since AS s")
    bench.define(config, query + OPERATIONS, check_merges=checked)
    assert "DATAFORM_SOURCE.fresh" in parses().text


@pytest.mark.parametrize("old", [None, TABLE, VIEW, MATERIALIZED])
@pytest.mark.parametrize("new", [TABLE, f"{TABLE}, {LAID_OUT}", VIEW, MATERIALIZED])
def test_builds_and_swaps_parse(bench, parses, old, new):
    if old:
        bench.define(old, "SELECT * FROM d.x").run()
    bench.define(new, "SELECT * FROM d.x" + OPERATIONS)
    parses()


@pytest.mark.parametrize(
    ("config", "body"),
    [
        (ICEBERG, OLD),
        (ICEBERG.replace("bucketName", 'connection: "p.us.c", bucketName'), OLD),
        (f'{TABLE}, reservation: "none"', OLD + OPERATIONS),
        ('type: "operations"', "SELECT 1 # a comment\n---\nDECLARE n INT64;\n---\n-- nothing"),
        ('type: "operations"', "-- nothing"),
        ('type: "assertion", description: "D."', f"WITH x AS ({OLD}\n) SELECT * FROM x;"),
    ],
)
def test_other_actions_parse(bench, parses, config, body):
    bench.define(config, body)
    parses()


@pytest.mark.parametrize("nulls", ["fail", "pass"])
@pytest.mark.parametrize("layout", ["", REQUIRED])
def test_built_in_assertions_parse(bench, parses, layout, nulls):
    checks = """uniqueKeys: [["order"], ["info.a", "id + 1"]], nonNull: ["id"],
      rowConditions: ["id > 0 -- it's\\n OR TRUE # so"]"""
    bench.define(f"{TABLE}, assertions: {{ {checks} }}, {layout}", OLD, null_row_conditions=nulls)
    bench.run()
    built_in = [action for action in bench.manifest.actions.values() if action.check]
    assert len(built_in) == 3
    for action in built_in:
        bench.action = action
        assert ("IS NULL OR" in parses().text) == bool(layout)
