"""Moved to facts/outline/terms.py."""

from sqlxflow.facts.outline.terms import CLOCKS

__all__ = ["CLOCKS"]
