"""Execution of scripts in a new interpreter."""

import os
import subprocess
import sys
import textwrap

TIMEOUT_SECONDS = 120


def start_script(*sources, **environment):
    """Return a process that runs `sources` in order, with no inherited thread count settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    return subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", "\n".join(map(textwrap.dedent, sources))],
        env=inherited | {"OPENBLAS_NUM_THREADS": "1"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_script(*sources, **environment):
    """Return the output of a script, which must succeed."""
    with start_script(*sources, **environment) as process:
        try:
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode == 0, output
    return output
