"""Calls a function before each change that Python makes to a folder, so that a test can fail or freeze any of them."""

import os
import sys
from contextlib import contextmanager

_watchers = []


def _audit(event, arguments):
    if not _watchers or event not in ("open", "os.rename", "os.mkdir", "os.remove", "os.link"):
        return
    path = str(arguments[0])
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if event == "os.mkdir" and os.path.isdir(path):
        return
    folder, action = _watchers.pop()  # what the action writes is not watched
    try:
        if path.startswith(folder):
            action(path)
    finally:
        _watchers.append((folder, action))


sys.addaudithook(_audit)


@contextmanager
def before_each_write(folder, action):
    _watchers.append((str(folder), action))
    try:
        yield
    finally:
        _watchers.pop()
