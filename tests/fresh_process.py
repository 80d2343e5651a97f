"""Run Python where nothing has been imported yet, as a user's script does."""

import os
import subprocess
import sys
from pathlib import Path

import bayesbic

PACKAGE = Path(bayesbic.__file__).parent


def start(*arguments, cwd=None, package=PACKAGE, **variables):
    """Start ``python ARGUMENTS`` with these environment variables; None unsets one."""
    path = os.pathsep.join(map(str, (package.parent, Path(__file__).parent)))
    environment = os.environ | {"PYTHONPATH": path, "MPLBACKEND": "agg"} | variables
    return subprocess.Popen(
        [sys.executable, "-P", *map(str, arguments)],
        cwd=cwd,
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """What a process printed, and what it warned of. It must succeed."""
    printed, warned = process.communicate()
    assert process.returncode == 0, f"{printed}\n{warned}"
    return printed, warned


def run(*arguments, **options):
    """What a new process printed."""
    return finish(start(*arguments, **options))[0]
