"""Unit tests: run an action's SQL on made-up inputs, and compare its rows with the expected ones.

choosing.py   the tests that a selection means
inputs.py     puts the inputs where the SQL names tables
metadata.py   INFORMATION_SCHEMA, filled from the inputs
loading.py    the incremental load, on a temporary table; stand_ins.py describes that table
running.py    runs a test and compares the rows
"""

from sqlxflow.unit_tests.running import UnitTestResult, run_unit_test

__all__ = ["UnitTestResult", "run_unit_test"]
