import os
import subprocess
import sys
import textwrap


def python(code, **environment):
    """Runs code in a fresh interpreter, and returns the finished process."""
    source = "import numpy as np\n" + textwrap.dedent(code)
    return subprocess.run(
        [sys.executable, "-c", source],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def output_of(code, **environment):
    done = python(code, **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
