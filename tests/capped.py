"""Runs a function or a command in a forked process, under a cap on additional memory and on CPU time.

The caps count from the fork, so they do not depend on what the tests have imported, or on how busy the machine is.
"""

import json
import os
import resource
import signal
import sys
import tempfile
import traceback
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace

import psutil
import pytest

from tercet.cli.main import main
from tercet.errors import TercetError

_SECONDS_UNTIL_A_HANG = 600


def capped(function, megabytes=2000, seconds=20):
    """Return what `function()` returns, passed through JSON. A `TercetError` is raised again with its message.

    Any other error fails the test, as does a process that aborts or passes a cap.
    """
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        if not (child := os.fork()):
            try:
                json.dump(_outcome(function, megabytes, seconds), file, default=str)
                file.flush()
            finally:
                os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            ending = signal.strsignal(-status) if status < 0 else f"status {status}"
            pytest.fail(f"Under a cap of {megabytes} MB and {seconds} s, the process ended with: {ending}")
        file.seek(0)
        outcome = json.load(file)
    if "refusal" in outcome:
        raise TercetError(outcome["refusal"])
    if "failure" in outcome:
        pytest.fail(f"Under a cap of {megabytes} MB:\n{outcome['failure']}")
    return outcome["result"]


def capped_command(*arguments, status=0, **caps):
    """Run `tercet ARGUMENTS` under the caps, and check its exit status. Returns what it printed, as `out` and `err`."""

    def run():
        with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
            try:
                main(list(map(str, arguments)))
                code = 0
            except SystemExit as stop:
                code = stop.code
        return code, out.getvalue(), err.getvalue()

    code, out, err = capped(run, **caps)
    assert code == status and "The memory ran out" not in err, err
    return SimpleNamespace(out=out, err=err)


def _outcome(function, megabytes, seconds):
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # a fork does not keep the threads of a pool
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    memory = psutil.Process().memory_info().vms + megabytes * 2**20
    for limit, value in ((resource.RLIMIT_AS, memory), (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_CORE, 0)):
        resource.setrlimit(limit, (value, resource.getrlimit(limit)[1]))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_SECONDS_UNTIL_A_HANG)
    try:
        return {"result": function()}
    except TercetError as error:
        if isinstance(error.__cause__, MemoryError):
            return {"failure": traceback.format_exc()}
        return {"refusal": str(error)}
    except BaseException:
        return {"failure": traceback.format_exc()}
