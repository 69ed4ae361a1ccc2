"""The two ways in which a statement is turned down."""

from runner.ports import Refused


class Invalid(Refused):
    """BigQuery would reject this too."""


class Unsupported(Refused):
    """BigQuery may run this, but we cannot be sure of giving its answer."""

    def __init__(self, construct: str, line: int = 0) -> None:
        super().__init__(
            f"The local warehouse does not support {construct}. Run it with --on bigquery.", line
        )
        self.construct = construct
