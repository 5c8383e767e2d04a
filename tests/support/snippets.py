"""Runs a page's Python blocks, and its `rlhf-kernels` commands, in order in a fresh process."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    page for folder in ("", "docs", "examples") for page in sorted((ROOT / folder).glob("*.md"))
]


def snippets(page):
    code, text = [], page.read_text("utf-8")
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            code.append(block)
        elif language == "sh":
            commands = re.findall(r"^rlhf-kernels .*", block.replace("\\\n", " "), re.M)
            code += [
                f"__import__('subprocess').run({x!r}, shell=True, check=True)" for x in commands
            ]
    return code


def needs_a_trainer(page):
    return any(re.search(r"(import|from) .*\b(verl|trl)\b", code) for code in snippets(page))


def run_snippets(page, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "page.py").write_text("\n".join(snippets(page)), encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, "page.py"],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
