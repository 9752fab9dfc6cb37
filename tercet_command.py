"""Starts the installed `tercet` command.

`import tercet` registers the models, which takes the seconds that torch needs to load. The command defers that until
it has read its options, so that `--help` and mistakes are answered at once.
"""

import gc
import os
import signal
import sys
from importlib import import_module


def main() -> None:
    # During the imports, Ctrl-C ends the process at once. A library would turn KeyboardInterrupt into other errors.
    usual_handler = signal.getsignal(signal.SIGINT)
    if usual_handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda number, frame: os._exit(128 + number))
    os.environ["TERCET_DEFER_MODELS"] = "1"
    from tercet.cli.main import execute, parse, starts_without_torch

    del os.environ["TERCET_DEFER_MODELS"]
    options = parse(sys.argv[1:])
    if not starts_without_torch(options):
        # The imports make a million objects that live to the end. Searching them for garbage takes a second in all.
        gc.disable()
        import_module("tercet.model_api")
        gc.freeze()
        gc.set_threshold(50_000)  # reading a corpus makes objects by the million too, and none of them in cycles
        gc.enable()
    signal.signal(signal.SIGINT, usual_handler)
    execute(options)
