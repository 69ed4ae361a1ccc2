"""Source tables from files: data/<dataset>/<table>.csv, .parquet or .jsonl."""

from runner.local.warehouse.sources.folder import Sources

__all__ = ["Sources"]
