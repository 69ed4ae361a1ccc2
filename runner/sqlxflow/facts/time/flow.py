"""Moved to facts/texts.py and facts/outline/flow.py."""

from sqlxflow.facts.outline.flow import Flow, flow_of
from sqlxflow.facts.texts import READS_CLOCK, table_of, texts_of

__all__ = ["READS_CLOCK", "Flow", "flow_of", "table_of", "texts_of"]
