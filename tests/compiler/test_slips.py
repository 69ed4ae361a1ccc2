"""Slips that would change a table's rows are errors, and only of the action that has them."""

import pytest

from sqlxflow.compiler.errors import ProjectError, near_miss

TABLE = 'config { type: "table" } '
LOAD = 'config { type: "incremental" } '
MARKET = "dataform.projectConfig.vars.market"
SETTINGS = "defaultProject: p\ndefaultDataset: d\nvars: { run_date: '2026-03-01', country: JP }\n"
TAG = "projects/p/locations/us/taxonomies/1/policyTags/2"
HELPER = """exports.of = (v) => typeof v === "undefined" || v === undefined ? `c = '${v}'` : "";"""


def described(column):
    return f'config {{ type: "table", columns: {{ email: {column} }} }} SELECT 1 AS email'


@pytest.fixture
def build(build):
    around = {"./workflow_settings.yaml": SETTINGS, "sound.sqlx": TABLE + "SELECT 1 AS n"}
    return lambda files, **options: build(around | files, **options)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TABLE + "SELECT '${dataform.projectConfig.vars.market}' AS m", '"undefined"'),
        (TABLE + "SELECT 'undefined' AS a, '${[][0]}' AS b", '"undefined"'),
        (TABLE + "SELECT 1 ${when(true, `WHERE c = '${[][0]}'`)}", '"undefined"'),
        (TABLE + "SELECT 1 WHERE ${helper.of()}", '"undefined"'),
        (
            TABLE + "SELECT IFNULL(a, 'undefined') ${when(true, `WHERE c = '${[][0]}'`)}",
            "undefined",
        ),
        (
            TABLE + "js { let c = undefined } SELECT 1 ${when(true, `WHERE c = '${c}'`)}",
            "undefined",
        ),
        (TABLE + "SELECT 1 WHERE c = '${() => 1}'", "Call it"),
        (TABLE + f"SELECT '${{String({MARKET}).slice(0, 2).toUpperCase()}}'", "a piece of"),
        (TABLE + f"SELECT '${{Buffer.from('k' + {MARKET}).toString('hex')}}'", "a piece of"),
        (TABLE + f"js {{ const s = 'k' + {MARKET} }} SELECT ${{s.charCodeAt(0)}}", "a piece of"),
        (f"config {{ schema: ('d_' + {MARKET}).substring(0, 4) }} SELECT 1", "a piece of"),
        (TABLE + f"SELECT 1 WHERE c IN ('${{['JP', {MARKET}].join(`','`)}}')", "vars.market"),
        (LOAD + "SELECT 1 ${when(incremental, 'WHERE FALSE')}", "incremental()"),
        (LOAD + "SELECT 1 ${when(!incremental, '', 'WHERE FALSE')}", "incremental()"),
        (LOAD + "SELECT 1 ${ctx.incremental ? 'WHERE FALSE' : ''}", "incremental()"),
        (TABLE + "SELECT '${dataform.projectConfig.vars.contry || 'NL'}' AS country", '"country"'),
        (TABLE + "SELECT '${(async () => 1)()}' AS m", "[object Promise]"),
        (
            'config { dependencies: [{ name: "sound", includeDependentAssertion: 1 }] } SELECT 1',
            "includeDependentAssertions",
        ),
        (TABLE + "SELECT '${{ a: 1 }}' AS m", "[object Object]"),
        (TABLE + "SELECT '${'x' * 2}' AS m", '"NaN"'),
        (TABLE + "SELECT '${new Date('soon')}' AS m", "Invalid Date"),
        (
            'config { type: "incremental", incrementalPredicates: [helper.of()] } SELECT 1',
            '"undefined"',
        ),
        (TABLE + "pre_operations { A } pre_operations { B } SELECT 1", "Join the two"),
        (TABLE + "post_operations { A } SELECT 1 post_operations { B }", "Join the two"),
        ('config { type: "incremental" } config { type: "table" } SELECT 1', "Join the two"),
        (TABLE + "SELECT '${dataform.projectConfig.vars.runDate || 1}'", '"run_date"'),
        (TABLE + "js { const { contry = 1 } = dataform.projectConfig.vars } SELECT 1", '"country"'),
        (described(f'{{ bigqueryPolicyTag: "{TAG}" }}'), "bigqueryPolicyTags"),
        (described(f'{{ tags: ["{TAG}"] }}'), "unprotected"),
        (described(f'{{ colums: {{ a: {{ bigqueryPolicyTags: "{TAG}" }} }} }}'), "unprotected"),
        (described("{ bigqueryPolicyTags: helper.emial }"), "helper.emial"),
        ('config { type: "incremental", uniqueKey: helper.key } SELECT 1', "helper.key"),
        ('config { assertions: { nonNull: ["a"] } } SELECT 1', "hasOutput"),
        ('config { type: "operations", preOperations: "DELETE" } SELECT 1', "no effect"),
        ('config { type: "table", assertions: { protected: true } } SELECT 1', "beside assertions"),
        ('config { type: "table", disabled: "false" } SELECT 1', "counts as true"),
        ('config { type: "table", disabled: "False" } SELECT 1', "counts as true"),
        (described(f'"{TAG}"'), "unprotected"),
        (described('{ dataPolicies: ["masked"] }'), "unprotected"),
        ('config { type: "declaration", dependencies: ["sound"] }', "no effect"),
        ('config { type: "table", assertions: { dependencies: ["sound"] } } SELECT 1', "beside"),
        ('js { operate("erase", "DELETE") } SELECT 1', "would be left out"),
    ],
)
def test_a_slip_fails_its_action_alone(build, text, said):
    compiled = build({"t.sqlx": text, "includes/helper.js": HELPER}, fails=True)
    assert compiled.failed == {"t"}
    assert not compiled["t"].disabled
    [error] = compiled.errors
    assert said in error


@pytest.mark.parametrize(
    "text",
    [
        TABLE + "js { const word = 'undefined' } SELECT '${word}', '${word}x'",
        TABLE + "SELECT IFNULL(a, 'undefined'), CAST('NaN' AS FLOAT64) AS undefined_rate",
        TABLE + "SELECT ${helper.browser}",
        described(f'{{ description: "Its source has {TAG} too." }}'),
        described("{ bigqueryPolicyTags: helper.email ?? [], description: helper.about }"),
        TABLE + "SELECT ${Object.keys({ undefined: 1 }).map((key) => `1 AS n_${key}`)}",
        TABLE + "SELECT ${'null,undefined'.split(',').map((word) => `'${word}'`)}",
        TABLE + "SELECT '''${function f() {}}'''",
        TABLE + "SELECT 1 # ${[][0]}\n${`/* ${[][0]} */`}",
        TABLE + "SELECT 1 ${when(false, `${[][0]}`)}",
        TABLE + "SELECT ${dataform.projectConfig.vars.end_date || 'NULL'}, ${null}",
        TABLE + "js { const v = dataform.projectConfig.vars }"
        " SELECT ${dataform.projectConfig.vars.runDate || v.run_date}",
        'config { type: "table", disabled: true } SELECT ${[][0]}',
    ],
)
def test_what_is_meant_is_no_slip(build, text):
    helper = "exports.browser = `NULLIF(browser, 'undefined')`;"
    assert not build({"t.sqlx": text, "includes/helper.js": helper}).failed


def test_an_action_may_lack_a_var_that_its_workflow_gives(build):
    files = {
        "t.sqlx": TABLE + "SELECT '${dataform.projectConfig.vars.region}' AS r",
        "./sqlxflow.yaml": "workflows: { europe: { vars: { region: eu } } }",
    }
    assert build(files).failed == {"t"}
    assert not build(files, vars={"region": "eu"}).failed


@pytest.mark.parametrize("holder", ["workflows", "environments"])
def test_a_misspelt_var_in_the_settings_stops_the_runs_that_get_it(build, holder):
    files = {"t.sqlx": TABLE + "SELECT '${dataform.projectConfig.vars.run_date}' AS day"}
    build(files | {"./sqlxflow.yaml": f"{holder}:\n  a:\n    vars: {{ build_id: x }}"})
    files["./sqlxflow.yaml"] = f"{holder}:\n  a:\n    vars: {{ rundate: x }}"
    compiled = build(files, fails=True)
    assert compiled.errors == [
        'sqlxflow.yaml:3: Nothing reads the var "rundate". Did you mean "run_date"?'
    ]
    assert not compiled.failed
    its_own = {"vars": {"rundate": "x"}} if holder == "workflows" else {"environment": "a"}
    assert "t" in build(files, fails=True, **its_own).failed


def test_a_misspelt_key_of_dataform_json_stops_every_action(build, project):
    def settings(key):
        project.write({"workflow_settings.yaml": SETTINGS})
        text = f'{{"defaultSchema": "d", "{key}": "dev"}}'
        return {"./workflow_settings.yaml": None, "./dataform.json": text}

    assert not build(settings("owner")).failed
    compiled = build(settings("schemaSufix"), fails=True)
    assert compiled.failed == {"sound"}
    assert len(compiled.errors) == 1


def test_one_setting_under_both_its_names_must_agree(build):
    build({"./workflow_settings.yaml": SETTINGS + "defaultSchema: d"})
    with pytest.raises(ProjectError, match="one setting"):
        build({"./workflow_settings.yaml": SETTINGS + "defaultSchema: e"})


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        *(
            (slip, "run_date")
            for slip in ("runDate", "run_dte", "run_daet", "run_dates", "run_dote")
        ),
        *((other, "") for other in ("run_date", "end_date", "run_date2", "day_2", "max")),
    ],
)
def test_near_misses(word, meant):
    assert near_miss(word, ["run_date", "day_1", "mix"]) == meant


def test_an_output_and_a_declaration_get_assertions_that_dataforms_graph_lacks(build):
    checks = 'assertions: { uniqueKey: ["id"] }'
    compiled = build(
        {
            "made.sqlx": f"config {{ hasOutput: true, {checks} }} CALL d.make()",
            "raw.js": f'declare({{ schema: "raw", name: "events_*", {checks} }})',
            "t.sqlx": 'config { type: "table", dependOnDependencyAssertions: true }'
            ' SELECT * FROM ${ref("made")}, ${ref("events_*")}',
        }
    )
    gates = {"d_made_assertions_uniqueKey_0", "raw_events___assertions_uniqueKey_0"}
    assert compiled.needs("t") == {"made", "events_*", *gates}
    assert "`p.raw.events_*`" in compiled.sql("raw_events___assertions_uniqueKey_0")
    assert "_assertions_" not in str(compiled.graph)


def test_a_description_that_bigquery_would_refuse_is_a_warning(build):
    assert not build({"t.sqlx": described('"\\u{1F600}".repeat(1024)')}).warnings
    [warning] = build({"t.sqlx": described('"a".repeat(1025)')}).warnings
    assert "1,025 characters (email), and BigQuery takes 1,024" in warning


@pytest.mark.parametrize(
    "text",
    [
        TABLE
        + "SELECT '${'undefined'.slice(0, 3)}', '${Buffer.from('undefined').toString('hex')}'",
        TABLE + f"SELECT '${{({MARKET} ?? 'all').slice(0, 2)}}'",
        TABLE + f"SELECT 1 ${{['WHERE TRUE', {MARKET}].join(' ')}}",
        TABLE + f"SELECT '${{['JP', {MARKET}].filter(Boolean).join()}}', '${{[1, [][0]].join()}}'",
        LOAD + "js { const incremental = ctx.incremental() } SELECT ${incremental ? 1 : 2}",
        LOAD + "js { const f = (incremental) => when(incremental, 1) } SELECT ${f(incremental())}",
        LOAD + "/* if (incremental) we take new rows */ SELECT if(incremental, 1, 0)",
        TABLE + f"js {{ console.log(['vars', {MARKET}].join(', ')) }} SELECT 1",
        TABLE + "SELECT '${(typeof x).charAt(0)}'",
        TABLE + f"SELECT '${{('dev_' + {MARKET}).slice(0, 3)}}'",
        LOAD + "SELECT ${ctx.incremental && ctx.incremental() ? 1 : 2}",
    ],
)
def test_a_value_that_is_not_missing_may_be_cut_or_joined(build, text):
    assert not build({"t.sqlx": text}).failed


def test_the_flag_behind_incremental_can_be_read(build):
    action = build({"t.sqlx": LOAD + "SELECT ${ctx.isIncremental}"})["t"]
    assert [sql.strip() for sql in action.texts] == ["SELECT false", "SELECT true"]
