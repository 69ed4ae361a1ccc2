"""Source tables from files: data/<dataset>/<table>.csv, .parquet or .jsonl."""

from sqlxflow.local.warehouse.sources.folder import NO_FILE, NO_ROWS, SourceTables

__all__ = ["NO_FILE", "NO_ROWS", "SourceTables"]
