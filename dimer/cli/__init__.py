"""The `dimer` command. NumPy and all else are imported only once the arguments are known good."""

import io
import os
import re
import sys
import warnings
from collections.abc import Collection, Sequence
from typing import Any

from dimer.cli.parser import flags_of, make_parser
from dimer.errors import DimerError
from dimer.files.pipes import read_once

_INTERRUPTED = 130
_PIPE_CLOSED = 141

# A word of the form name=value. Of a value other than True or False, it takes the first character.
_KEYWORD = re.compile(r"(?<![^ ])(?P<name>[a-z_0-9]+)=(?P<value>True|False|[^\s,.]?)")
# A call of one of a model's methods that have an option, and an index in NumPy's notation.
_METHOD = re.compile(r"model\.(readout|task)\([^)]*\)")
_INDEX = re.compile(r"np\.s_\[([^]]*)\]")
# A sentence that sends the user to an attribute, which a shell cannot reach.
_DROPPED = re.compile(r" (?:The dataset's `dropped`|\w+\(…\)\.attrs\['dropped'\]) lists [a-z ]+\.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser, subparsers = make_parser()
    options = vars(parser.parse_args(arguments))
    name = options.pop("command")
    if name is None:
        parser.print_help(sys.stderr)
        return 2
    flags = flags_of(subparsers[name])

    def show_warning(message: Any, *_: Any, **__: Any) -> None:
        _report("warning", message, flags)

    try:
        with warnings.catch_warnings(), read_once():
            warnings.showwarning = show_warning
            from dimer.cli import commands

            getattr(commands, name)(options)
            sys.stdout.flush()
    except DimerError as error:
        _report("error", error, flags)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python flushes once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return 0


def _report(level: str, message: Any, flags: Collection[str]) -> None:
    """Print one line, in which the library's keyword arguments are spelled as options."""

    def as_option(match: re.Match[str]) -> str:
        name = match["name"].replace("_", "-")
        value = match["value"]
        if value == "False" and f"--no-{name}" in flags:
            return f"--no-{name}"
        if f"--{name}" not in flags:
            return match[0]
        if value in ("True", ""):
            return f"--{name}"
        return f"--{name} {value}"

    line = _KEYWORD.sub(as_option, " ".join(str(message).split()))
    line = _METHOD.sub(r"--\1", line)
    line = _INDEX.sub(lambda index: index[1].replace(" ", ""), line)
    line = _DROPPED.sub("", line)
    print(f"dimer: {level}: {line}", file=sys.stderr)
