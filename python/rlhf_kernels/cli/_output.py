"""Writing a result without losing anything."""

from __future__ import annotations

import contextlib
import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

_VALUE = rb"""(?:"[^"\\]*(?:\\.[^"\\]*)*"|[\w.+-]+)"""
_FIELDS = rb"step|prompt_id|group|extracted|status|well_formed|reward"
# How the output of each command begins.
_BEGINNINGS = {
    "advantages": rb'{"index": 0(, "(%b)": %b)+, "advantage": [^,}]+}\r?\n' % (_FIELDS, _VALUE),
    "report": rb"(?s)<!doctype html>.{,500}<title>Rollout report: ",
}


def is_output_of(command: str, path: str | Path) -> bool:
    try:
        with open(path, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
            return bool(re.match(_BEGINNINGS[command], stream.read(2**18)))
    except (OSError, EOFError, zlib.error):
        return False


class Output:
    """A path, or standard output. It is checked at once, before any work is done in vain."""

    def __init__(self, command: str, path: str | None, inputs: Sequence[str]) -> None:
        self._command = command
        self._path = path = "-" if path is None else path
        if os.path.basename(path) in ("", ".", "..") or os.path.isdir(path):
            raise ValueError(f"{path}: is a folder; name a file to write")
        if os.path.isfile(path) and any(_is_same_file(path, one, sys.stdin) for one in inputs):
            raise ValueError(f"{path}: is also an input; choose another output")
        self.is_standard = path == "-" or _is_same_file(path, "-", sys.stdout)
        # A pipe, a device or a file that the shell has opened must not be replaced.
        self._is_open = os.path.exists(path) and (
            not os.path.isfile(path)
            or os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
        )
        if not (self.is_standard or self._is_open):
            self._check_replaceable()
            with self._draft():
                pass

    def write(self, pieces: Iterable[str]) -> None:
        """The old file stays until the new one is complete."""
        if self.is_standard:
            sys.stdout.writelines(pieces)
        elif self._is_open:
            with open(self._path, "a", encoding="utf-8") as stream:
                stream.writelines(pieces)
        else:
            target = os.path.realpath(self._path)
            with self._draft() as draft:
                with open(draft, "x", encoding="utf-8", errors="replace") as file:
                    if os.path.exists(target):
                        shutil.copymode(target, draft)
                    file.writelines(pieces)
                    file.flush()
                    os.fsync(file.fileno())
                self._check_replaceable()
                os.replace(draft, target)

    def _check_replaceable(self) -> None:
        path, command = self._path, self._command
        if os.path.isfile(path) and os.path.getsize(path) and not is_output_of(command, path):
            raise ValueError(
                f"{path}: exists, and is no earlier output of {command}; "
                "name another file after -o, or delete this one"
            )

    @contextlib.contextmanager
    def _draft(self) -> Iterator[str]:
        """A path beside the output's. Unlike a temporary file, one made there follows the umask."""
        try:
            beside = os.path.dirname(os.path.realpath(self._path))
            with tempfile.TemporaryDirectory(prefix=".rlhf-kernels-", dir=beside) as folder:
                yield os.path.join(folder, "draft")
        except OSError as error:
            error.filename = self._path
            raise


def _is_same_file(path: str, other: str, standard: TextIO) -> bool:
    try:
        status = os.fstat(standard.fileno()) if other == "-" else os.stat(other)
        return os.path.samestat(os.stat(path), status)
    except OSError:  # the reader reports a missing input
        return False
