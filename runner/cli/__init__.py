"""The `sqlxflow` command."""
