"""Each documented kind of cause can be stored, read again and put into words."""

import re
import typing
from pathlib import Path

import msgspec

from sqlxflow.causes import Cause

SAMPLES = {"what": "rows", "change": "view", "gates": [], "columns": ["a"], "seconds": 60}


def test_every_kind_is_documented_and_opens_and_has_a_sentence():
    page = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    documented = re.findall(r"`(\w+)`", page.partition("The kinds are")[2].partition("\n\n")[0])
    kinds = {each.__struct_config__.tag: each for each in typing.get_args(Cause)}
    assert sorted(kinds) == documented
    for kind, each in kinds.items():
        stored = {"kind": kind}
        for field in msgspec.structs.fields(each):
            stored[field.name] = SAMPLES.get(field.name, field.type is bool or "x")
        cause = msgspec.json.decode(msgspec.json.encode(stored), type=Cause | None)
        assert type(cause) is each and str(cause) and "{" not in str(cause)
