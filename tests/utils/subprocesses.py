"""Running code in a new interpreter, for behaviour that is decided at import."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 300


def run_python(*arguments, **environment):
    """Run `python *arguments` with extra environment variables, and return its standard output."""
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=REPOSITORY_ROOT,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.strip()
