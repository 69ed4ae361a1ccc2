"""The `sqlxflow` command."""

import atexit
import gc
import signal
import sys

_COMPILING = {"check", "compile", "lineage", "plan", "run", "test"}


def invoke(arguments: list[str]) -> None:
    """Run one command line. It always ends in `SystemExit`."""
    from sqlxflow.cli.app import program

    try:
        program(*arguments[:1])(arguments, prog_name="sqlxflow")
    except Exception as error:
        from sqlxflow.cli.views.terminal import complain
        from sqlxflow.compiler.errors import SqlxflowError

        if not isinstance(error, SqlxflowError | OSError | UnicodeError):
            raise
        complain(str(error))
        sys.exit(1)


def main() -> None:
    # A CI system that stops a build should stop its jobs too, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A run keeps its graph to the end, so looking often for garbage in it, or at exit, is waste.
    gc.set_threshold(400_000, 20, 20)
    atexit.register(gc.freeze)
    if _COMPILING.intersection(sys.argv[1:2]) and {"-h", "--help"}.isdisjoint(sys.argv):
        from sqlxflow.compiler import engine

        # V8 takes about as long to start, in its own process, as the commands take to load.
        engine.start_early()
    invoke(sys.argv[1:])
