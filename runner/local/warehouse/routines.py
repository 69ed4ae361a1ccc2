"""CREATE of functions and procedures, which are kept as text."""

from dataclasses import dataclass

from runner.local.warehouse.dialect import Function, Invalid, Unsupported
from runner.local.warehouse.entries import Key, Routine
from runner.local.warehouse.functions import Head
from runner.local.warehouse.session import Session


@dataclass
class CreateRoutine:
    head: Head
    text: str
    # None for a procedure.
    function: Function | Unsupported | None = None

    def run(self, session: Session) -> None:
        if self.head.temporary and self.function:
            self._define_temporary(session, self.function)
            return
        key = Key("routine", session.qualify(self.head.path, "Routine"))
        if self.head.goes_ahead(session.transaction.get(key), f"Routine {key.target}"):
            session.define(key)
            session.transaction.put(key, Routine(self.text))
            if isinstance(self.function, Unsupported):
                session.notice(f"Defined, but cannot be called locally: {self.function.construct}.")

    def _define_temporary(self, session: Session, function: Function | Unsupported) -> None:
        if len(self.head.path) > 1:
            raise Invalid("Temporary functions may not be qualified")
        name = self.head.path[0]
        if self.head.goes_ahead(session.functions.get(name.lower()), f"Function {name}"):
            session.functions[name.lower()] = function
