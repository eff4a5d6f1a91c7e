"""`tilewise run`."""

import os
import sys
from pathlib import Path


def run(arguments: list[str]) -> None:
    """Becomes Python itself, so that arguments, exit codes and child processes behave as ever."""
    for name, first, separator in [
        ("PYTHONPATH", str(Path(__file__).parents[1] / "_shim"), os.pathsep),
        ("PYTEST_PLUGINS", "tilewise.ttnn.pytest_plugin", ","),
    ]:
        os.environ[name] = separator.join(filter(None, [first, os.environ.get(name)]))
    if arguments[0] == "pytest" and not os.path.exists("pytest"):
        arguments = ["-m", *arguments]
    os.execv(sys.executable, [sys.executable, *arguments])
