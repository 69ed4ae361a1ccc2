"""Running the project's unit tests."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import UnitTest
from sqlxflow.compiler.settings import Selection
from sqlxflow.control.backends import Backend
from sqlxflow.control.building import build, warnings_of
from sqlxflow.control.choosing import moment_asked
from sqlxflow.control.options import Compiling, Picks
from sqlxflow.unit_tests import UnitTestResult, run_unit_test
from sqlxflow.unit_tests.choosing import chosen_tests


class Tested(NamedTuple):
    # Each test is run as it is asked for.
    results: Iterator[tuple[UnitTest, UnitTestResult]]
    # The errors of no test. A file that is too broken to say what it is may be one.
    other_errors: list[Diagnostic]


def run_tests(backend: Backend, picks: Picks, compiling: Compiling) -> Tested:
    as_of = moment_asked(backend, picks)
    moment = as_of.timestamp() if as_of else time.time()
    manifest = backend.manifest = build(backend.place, compiling, moment=moment)
    others = [e for e in manifest.errors if not any(e in test.errors for test in manifest.tests)]
    backend.listener.diagnose(others)
    picked = Selection(actions=picks.actions, tags=picks.tags, exclude=picks.exclude)
    tests = chosen_tests(manifest, picked)
    files = {each.file for each in tests}
    backend.listener.diagnose(found for found in warnings_of(manifest) if found.file in files)
    return Tested(
        ((t, run_unit_test(t, manifest, backend.warehouse, moment)) for t in tests), others
    )
