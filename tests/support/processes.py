"""Runs programs, and our own commands."""

import io
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from pgo_tool import cli

PGO_TOOL = (sys.executable, "-m", "pgo_tool")
HUNG_SECONDS = 600


class Outcome(NamedTuple):
    status: int
    text: str

    def expect(self, status=0):
        assert self.status == status, self.text
        return self.text

    def refusal(self, status=2):
        """Returns the text, which must hold one message."""
        assert len(re.findall(r"(?:pgo-tool|PGOLinker): error:", self.expect(status))) == 1
        assert "Traceback" not in self.text
        return self.text


def start(*words, stdin=subprocess.DEVNULL, **options):
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(words, text=True, errors="replace", **pipes, **options)


def finish(process):
    with process:
        try:
            printed = process.communicate(timeout=HUNG_SECONDS)
        finally:
            process.kill()
    return Outcome(process.returncode, "".join(printed))


def attempt(*words, **options):
    return finish(start(*words, **options))


def run(*words, **options):
    """It must succeed. Returns its output, and then its error output."""
    return attempt(*words, **options).expect(0)


def tool(*words, main=cli.main):
    """Runs pgo-tool in this process, which saves loading Numba for each test."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        status = main(words)
    return Outcome(status, (out.buffer.getvalue() + err.buffer.getvalue()).decode())
