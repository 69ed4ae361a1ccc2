"""Tables are replaced where SQL names them, and every line keeps its source."""

import pytest

from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.edits import Edit, edited, edited_text, in_place_of
from sqlxflow.facts.mentions import mentions


def test_lines_keep_their_source_around_edits_of_any_height():
    sql = Sql("a\nb\nc\nd\ne", (1, 2, 3, 4, 5))
    edits = [Edit(6, 7, "x\ny"), Edit(2, 5, "z"), Edit(4, 5, "within another")]
    assert edited(sql, edits) == Sql("a\nz\nx\ny\ne", (1, 2, 4, 4, 5))


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT t.a FROM my-project.d.t", "SELECT t.a FROM new AS `t`"),
        ("FROM d.t x, d.t PIVOT(", "FROM new x, new AS `t` PIVOT("),
        ("MERGE a USING d.t ON TRUE", "MERGE a USING new AS `t` ON TRUE"),
        ("INSERT d.t FROM APPENDS(TABLE d.t)", "INSERT new FROM APPENDS(TABLE new)"),
        ("SELECT 1, d.t, 'FROM d.t' FROM a AS d, d.t -- FROM d.t", None),
    ],
)
def test_a_table_that_is_replaced_keeps_its_name_as_an_alias(sql, expected):
    assert edited_text(sql, in_place_of(mentions(sql), lambda _: "new")) == (expected or sql)
