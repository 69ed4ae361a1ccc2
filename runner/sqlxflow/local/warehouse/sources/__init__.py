"""Source tables from files: data/<dataset>/<table>.csv, .parquet or .jsonl."""
