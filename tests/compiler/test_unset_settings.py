"""A setting or a var that is lost to a slip is an error. One that is optional is not."""

import pytest

from sqlxflow.compiler.errors import ProjectError
from sqlxflow.compiler.manifest import Overrides
from sqlxflow.compiler.project import compile_project

TAG = "projects/p/locations/us/taxonomies/1/policyTags/2"
VARS = "dataform.projectConfig.vars"
AROUND = {
    "./workflow_settings.yaml": "defaultProject: p\ndefaultDataset: d\nvars: {runDate: x, no: ''}",
    "includes/tags.js": f'module.exports = {{ email: "{TAG}", key: ["id"], pii: {VARS}.pii }};',
    "includes/docs.js": "exports.user = { email: { bigqueryPolicyTags: tags.email } };",
    "includes/make.js": """
        exports.column = (description, tag) => ({ description, bigqueryPolicyTags: tag });
        exports.table = (name, spec) => publish(name, {
          type: "incremental",
          schema: spec.outputSchema,
          uniqueKey: spec.uniqueKey,
          bigquery: { partitionBy: spec.partition },
        }).query("SELECT 1");
        exports.where = (country) => `country = '${country}'`;
        exports.shout = (text) => `${text}`.toUpperCase();
        exports.unknown = "undefined";
        exports.other = "country = 'undefined'";
        exports.udf = function (x) { return typeof x != "undefined" && x !== undefined; };""",
    "includes/words.json": '{ "undefined": "The value is undefined." }',
}


def configured(config, query="SELECT 1"):
    return f'config {{ type: "incremental", {config} }} {query}'


def tagged(tag):
    return f"columns: {{ email: {{ bigqueryPolicyTags: {tag} }} }}"


def files_of(cases):
    """One action for each case, so that one compilation tries them all."""
    return AROUND | {
        f"t{n}.{'sqlx' if text.startswith('config') else 'js'}": text.replace("NAME", f'"t{n}"')
        for n, text in enumerate(cases)
    }


SLIPS = {
    configured(tagged(f"{VARS}.pii")): "vars.pii is undefined, so bigqueryPolicyTags for email",
    configured(tagged(f"[{VARS}.pii]")): "bigqueryPolicyTags must be whole",
    configured(tagged(f"[{VARS}.no]")): "An empty policy tag",
    configured(tagged("tags.pii")): "vars.pii is undefined",
    configured(tagged("tags.emial")): 'Did you mean "email"?',
    configured(tagged("tags['phone']")): "tags['phone'] is undefined",
    configured(tagged("`projects/${tags.project}/policyTags/1`")): '"undefined"',
    configured('columns: { email: make.column("", tags.phone) }'): "tags.phone",
    configured("columns: { email: tags.column }"): "columns for email",
    configured(f"schema: {VARS}.dataset"): "so schema would",
    configured(f"database: {VARS}['project']"): "so database would",
    configured(f"name: {VARS}.table"): "so name would",
    configured("uniqueKey: tags.keys"): "so uniqueKey would",
    configured(f'uniqueKey: ["id", {VARS}.part]'): "uniqueKey must be whole",
    configured(f"uniqueKey: [`id_${{{VARS}.part}}`]"): '"undefined"',
    configured(f"bigquery: {{ partitionBy: {VARS}.day }}"): "so partitionBy would",
    configured(f"bigquery: {{ partitionBy: `DATE(${{{VARS}.day}})` }}"): '"undefined"',
    configured(f"additionalOptions: {{ kms_key_name: {VARS}.kms }}"): "for kms_key_name",
    configured("assertions: { nonNull: tags.required }"): "so nonNull would",
    configured("columns: { ...docs.customer }"): "docs.customer is undefined",
    configured("...make.tabel"): 'Did you mean "table"?',
    "config { type: tags.kind } SELECT 1": "so type would",
    f'const v = {VARS}; publish(NAME).schema(v.mart).query("SELECT 1")': "vars.mart",
    f"const {{ raw }} = {VARS}; declare({{ name: NAME, schema: raw }})": "vars.raw",
    f'const own = {{ a: "x" }}; publish(NAME, {{ {tagged("own.b")} }}).query("SELECT 1")': "own.b",
    'const { ids } = require("includes/tags"); make.table(NAME, { uniqueKey: ids })': "ids is",
    'make.table(NAME, { uniqeKey: "id" })': 'Did you mean "uniqeKey"?',
    'publish(NAME).preOps(make.cleanUp).query("SELECT 1")': "so preOperations would",
    configured("", f"SELECT 1 WHERE ${{make.where({VARS}.country)}}"): '"undefined"',
    configured("", "SELECT 1 WHERE ${make.shout(make.where())}"): '"UNDEFINED"',
    configured("", "SELECT '${make.unknown}', '${make.shout()}'"): '"UNDEFINED"',
    configured("", "SELECT '${make.shout({})}'"): '"[OBJECT OBJECT]"',
    "publish(NAME).query(`SELECT ${\"'undefined', \".repeat(9)} '${tags.x}'`)": '"undefined"',
}


def test_a_setting_or_a_value_that_a_slip_loses_fails_its_action(build):
    compiled = build(files_of(SLIPS) | {"sound.sqlx": configured("")}, fails=True)
    for n, (text, said) in enumerate(SLIPS.items()):
        assert any(said in error.message for error in compiled[f"t{n}"].errors), text
    assert not compiled["sound"].errors


def test_the_reader_of_a_table_that_lost_its_dataset_cannot_run_alone(build):
    cases = [f"declare({{ name: NAME, schema: {VARS}.raw }})", configured("", "${ref('t0')}")]
    assert build(files_of([*cases, configured("")]), fails=True).failed == {"t0", "t1"}


def test_what_is_optional_or_meant_is_no_slip(build):
    cases = [
        configured(f'schema: {VARS}.dataset || "d", database: {VARS}.project ?? null'),
        configured(f"schema: {VARS}.no, uniqueKey: {VARS}.keyed ? ['id'] : undefined"),
        configured(tagged(f"{VARS}.pii ? [{VARS}.pii] : []")),
        configured(tagged(f"{VARS}.pii && [{VARS}.pii]")),
        configured("...make.overrides, columns: { ...docs.user }"),
        configured(f"description: tags.about, disabled: {VARS}.off, clusterBy: tags.cluster"),
        configured('columns: { id: make.column("The key."), email: make.column("", tags.email) }'),
        'make.table(NAME, { owner: "me" })',
        'const pairs = ["id", "email"].map((name) => [name, { bigqueryPolicyTags: tags[name] }]);'
        '\npublish(NAME, { columns: Object.fromEntries(pairs) }).query("SELECT t.id")',
        'for (const spec of [{ name: NAME }]) publish(spec.name, { schema: spec.at }).query("a")',
        'const all = { ...{ type: "table" } }; publish(NAME, { schema: all.dataset }).query("a")',
        configured("", "SELECT '${make.shout(make.unknown)}' WHERE ${make.other}"),
        configured("", "SELECT 'UNDEFINED', 'Undefined', ${1} AS undefined_rate"),
        configured("", "SELECT ${'`' + Object.entries(require('includes/words.json')) + '`'}"),
        configured("", "SELECT '''${make.udf}'''"),
    ]
    named = {"undefined_users.sqlx": configured("", "SELECT * FROM ${self()}")}
    assert not build(files_of(cases) | named).failed


def test_only_a_key_or_a_policy_tag_must_have_a_var_that_some_environment_gives(build):
    files = files_of([configured(f"schema: {VARS}.mart"), configured(tagged("tags.pii"))])
    files["./sqlxflow.yaml"] = f"environments: {{ live: {{ vars: {{ mart: m, pii: {TAG} }} }} }}"
    assert build(files).failed == {"t1"}
    assert build(files, environment="live")["t1"].columns[0].policy_tags == (TAG,)


@pytest.mark.parametrize(
    "script",
    [
        f"const v = {VARS}; const day = v.runDate",
        "const { vars: v } = dataform.projectConfig; const { runDate: day } = v",
        f"const day = ((given) => given.runDate)({VARS})",
        f"const v = {{ ...{VARS} }}; const day = v.runDate",
    ],
)
def test_a_commands_var_is_held_to_those_that_are_read_under_another_name(build, project, script):
    build(AROUND | {"t.sqlx": configured("", f"js {{ {script} }} SELECT '${{day}}' AS run_date")})
    given = {"run_date": "y", "build_id": "7"}
    with pytest.raises(ProjectError, match=r'the var "run_date"\. Did you mean "runDate"'):
        compile_project(project.root, Overrides(vars=given), typed_vars=given)


def test_a_misspelt_read_through_an_alias_does_not_take_its_fallback(build):
    text = configured("", f"js {{ const v = {VARS} }} SELECT '${{v.run_date || 1}}'")
    compiled = build(files_of([text, configured("")]), fails=True)
    assert compiled.failed == {"t0"}
