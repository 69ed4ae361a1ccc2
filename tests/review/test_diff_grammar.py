"""The queries of `diff`, resolved by ZetaSQL, which is BigQuery's own front end."""

from sqlxflow.metadata import Column
from sqlxflow.review import comparison_sql as sql
from tests.script.test_grammar import api, language, pytestmark, types, zeta_type  # noqa: F401

SCALARS = ("INT64", "FLOAT64", "NUMERIC", "BOOL", "STRING", "BYTES", "TIMESTAMP", "JSON")
PLAIN = tuple(Column(f"a_{kind}", kind) for kind in SCALARS)
LISTS = tuple(Column(f"many_{kind}", kind, "REPEATED") for kind in SCALARS)
OLD = (
    *PLAIN,
    *LISTS,
    Column("select", "STRUCT", fields=PLAIN),
    Column("items", "STRUCT", "REPEATED", fields=(*PLAIN, *LISTS)),
    Column("retyped", "INT64"),
)
NEW = (*OLD[:-1], Column("retyped", "FLOAT64"))


def test_every_type_gives_valid_queries(language):  # noqa: F811
    catalog = api.CatalogBuilder("c")
    for name, columns in (("old_t", OLD), ("new_t", NEW)):
        table = api.TableBuilder(name)
        for column in columns:
            table.add_column(column.name, zeta_type(column))
        catalog.add_table(table.build())
    functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
    options = types.AnalyzerOptions(language_options=language)
    analyzer = api.Analyzer(options, catalog.with_builtin_functions(functions).build())
    sides = [sql.Side(f"{name}_t AS {sql.ROW}", name == "new") for name in ("old", "new")]
    pairs = list(sql.pairs(OLD, NEW))
    key, values = pairs[:2], pairs[2:]
    queries = (
        sql.counts(sides, key),
        sql.by_key(*sides, key, values, sql.Tolerance(1e-9, relative=True)),
        sql.as_multisets(*sides, pairs),
    )
    widths = [len(analyzer.analyze_statement(text).output_column_list) for text in queries]
    assert widths == [3, 8 + 3 * len(values), 7]
