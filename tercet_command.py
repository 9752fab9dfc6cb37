"""The installed `tercet` command.

`import tercet` registers the models, which takes the seconds that torch needs to load. The command first reads its
options, so that `--help` and mistakes are answered at once, and runs the package's `__init__` only then.
"""

import gc
import os
import signal
import sys
from importlib import util


def main() -> None:
    # During the imports, Ctrl-C ends the process at once. A library would turn KeyboardInterrupt into other errors.
    usual_handler = signal.getsignal(signal.SIGINT)
    if usual_handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda number, frame: os._exit(128 + number))
    spec = util.find_spec("tercet")
    assert spec is not None and spec.loader is not None
    package = sys.modules["tercet"] = util.module_from_spec(spec)
    from tercet.cli.main import execute, parse, starts_without_torch

    options = parse(sys.argv[1:])
    if not starts_without_torch(options):
        # The imports make a million objects that live to the end. Searching them for garbage takes a second in all.
        gc.disable()
        spec.loader.exec_module(package)
        gc.freeze()
        gc.enable()
    signal.signal(signal.SIGINT, usual_handler)
    execute(options)
