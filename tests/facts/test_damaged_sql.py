"""A script is pinned before the warehouse has judged it, so no SQL may make a fact raise."""

import os
import random
from datetime import UTC, datetime

from sqlxflow.compiler.manifest import Action, Manifest, Sql, Statements, Target
from sqlxflow.facts.overwrites.cuts import cuts_of
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.time.origins import origins
from sqlxflow.facts.time.outputs import Output
from sqlxflow.facts.time.readings import readings
from sqlxflow.facts.time.snapshots import snapshot
from sqlxflow.facts.time.stamps import stamps
from sqlxflow.facts.time.volatility import volatility
from sqlxflow.facts.time.windows import deletes, lag, span, window
from sqlxflow.googlesql.lexer import tokenize
from sqlxflow.metadata import Partitioning
from sqlxflow.script.clock import all_at_moment, at_moment
from tests.facts.conftest import cases

MOMENT = datetime(2026, 3, 5, tzinfo=UTC)
TEXTS = [
    case.values[0]["sql"].replace("${self()}", "`p.d.t`").replace("pre_operations {", "")
    for case in (*cases("readings.yaml"), *cases("windows.yaml"))
]


def damaged(chance):
    words = [token.text for token in tokenize(chance.choice(TEXTS).replace("}", ";"))]
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(words) + 1)
        words[at : at + chance.choice((0, 1, 1, 4))] = chance.sample(
            words, min(len(words), chance.randint(0, 1))
        )
    return " ".join(words).replace("> =", ">=").replace("< =", "<=")


def test_any_text_has_facts_and_keeps_its_lines():
    for seed in range(int(os.environ.get("SQLXFLOW_SEEDS", "400"))):
        sql = Sql(damaged(random.Random(seed)), (1,))
        action = Action(
            target=Target("p", "d", "t"), kind="incremental", file="t", statements=Statements(sql)
        )
        manifest = Manifest(project="p", location="US", actions={action.name: action})
        facts, name = facts_of(manifest), action.name
        for bound in window(facts, name).bounds:
            bound.condition(MOMENT), bound.zone
        for fact in (span, deletes, lag):
            fact(facts, name, MOMENT)
        snapshot(facts, name), stamps(facts, name), volatility(facts, name)
        origins(facts, name, "day"), all_at_moment(sql, 0)
        cuts_of(
            facts, name, {"day": "DATE", "seen": "TIMESTAMP"}, Partitioning("day", "MONTH"), MOMENT
        )
        output = Output(facts, name)
        for fact in (output.period, output.zone, output.mixes_days, output.code):
            fact(["day"])
        pinned = at_moment(manifest, name, 0).actions[name].statements.query
        assert "\n" not in pinned.text, seed
        assert (pinned == sql) == all(r.rule != "pinned" for r in readings(facts, name)), seed
