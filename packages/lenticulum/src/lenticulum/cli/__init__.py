"""The ``lenticulum`` command."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence

from lenticulum.cli import maps, networks
from lenticulum.cli.options import parse
from lenticulum.formats.files import is_map
from lenticulum_core import LenticulumError

_SPELLINGS = {"max_sweeps": "--max-sweeps", "max_memory": "--max-memory", "repair=True": "--repair"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        options = parse(arguments)
        job = maps if is_map(options.file) else networks
        report = job.run(options)
        lines = [json.dumps(report)] if options.json else map(_printable, job.table(report))
        print("\n".join(lines), flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LenticulumError, ValueError, OSError, ImportError) as error:
        message = str(error)
        for argument, option in _SPELLINGS.items():
            message = message.replace(argument, option)
        print(f"lenticulum: {_printable(message)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _printable(text: str) -> str:
    """A file's names must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
