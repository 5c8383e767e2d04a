"""The `rlhf-kernels` command."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from rlhf_kernels.cli._arguments import parse

__all__ = ["main"]


class _Terminated(BaseException):
    pass


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    flags = parse(argv)
    notes: dict[str, None] = {}
    try:
        if sys.stdout is None:
            raise ValueError("standard output is closed")
        with warnings.catch_warnings(), _unwinding_on_sigterm():
            # What a library deprecates is nothing that the user of a command can act on.
            warnings.simplefilter("ignore")
            warnings.filterwarnings("always", category=UserWarning, module="rlhf_kernels")
            warnings.showwarning = lambda message, *_, **__: notes.setdefault(str(message))
            account = flags.run(flags)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does.
        _drop_output()
        return 141
    except OSError as error:
        if not error.filename:
            _drop_output()
        _say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except (ValueError, ImportError) as error:
        _say(str(error))
        return 1
    except MemoryError as error:
        error.__traceback__ = None  # frees what the command held
        _say(f"out of memory: {error}".removesuffix(": "))
        return 1
    except _Terminated:
        _say("terminated")
        return 143
    except KeyboardInterrupt:
        return 130
    for line in [account, *_condensed(list(notes))] if account else []:
        _say(line)
    return 0


def _condensed(notes: list[str]) -> list[str]:
    """A folder of a thousand steps may have the same note on each."""
    alike: dict[str, list[str]] = {}
    for note in notes:
        alike.setdefault(note.partition(": ")[2] or note, []).append(note)
    return [
        f"note: {first} (and in {len(more):,} more)" if more else f"note: {first}"
        for first, *more in alike.values()
    ]


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """So that an unfinished output is removed."""

    def unwind(*_: object) -> NoReturn:
        raise _Terminated

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, unwind)
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield


def _drop_output() -> None:
    """Python would complain when it fails to flush again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _say(message: str) -> None:
    if sys.stderr:
        print("rlhf-kernels:", " ".join(message.splitlines()), file=sys.stderr)
