"""The installed `tercet` command.

`import tercet` registers the models, which takes the seconds that torch needs to load. The command first reads its
options, so that `--help` and mistakes are answered at once, and runs the package's `__init__` only then.
"""

import sys
from importlib import util


def main() -> None:
    spec = util.find_spec("tercet")
    assert spec is not None and spec.loader is not None
    package = sys.modules["tercet"] = util.module_from_spec(spec)
    from tercet.cli.main import execute, parse

    options = parse(sys.argv[1:])
    spec.loader.exec_module(package)
    execute(options)
