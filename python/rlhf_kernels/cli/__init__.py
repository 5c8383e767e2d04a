"""The `rlhf-kernels` command."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from rlhf_kernels.cli._arguments import parse

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = parse(argv)
    said: set[str] = set()

    def note(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            _say(f"note: {message}")

    try:
        with warnings.catch_warnings():
            # What a library deprecates is nothing that the user of a command can act on.
            warnings.simplefilter("ignore")
            warnings.filterwarnings("always", category=UserWarning, module="rlhf_kernels")
            warnings.showwarning = note
            arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except (ValueError, ImportError) as error:
        _say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _say(message: str) -> None:
    print("rlhf-kernels:", " ".join(message.splitlines()), file=sys.stderr)
