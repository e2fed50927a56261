"""Run the code of the manual's pages, and write what it prints and draws back into them.

A `text` block right after a code block is that block's output. A picture that the code saves is
copied to docs/images if the page shows one of that name. tests/face/test_examples.py compares.

Rounding can lead a training or a search elsewhere on another machine. Above such a block stands
`<!-- varies, but: CLAIM -->`. The claim is a Python expression for what the page says of the
output, and it is checked in place of the output itself.
"""

import argparse
import contextlib
import io
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import dimer

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(
    r"(?:^<!-- varies, but: (?P<claim>(?:(?!-->).)*) -->\n)?"
    r"^(?P<indent> *)```(?P<language>python|sh run) *\n(?P<code>.*?)^(?P=indent)```(?P<end>\n)"
    r"(?:\n(?P=indent)```text\n(?P<output>.*?)^(?P=indent)```\n)?",
    re.DOTALL | re.MULTILINE,
)
# As in <!-- download: peaks.bed = study/GR.bed.gz -->: the reader's name for a public file, and
# its place in the folder of public data.
DOWNLOAD = re.compile(r"<!-- download: (\S+) = (\S+) -->")
# As in <!-- setup: dimer demo -->: a command that the page has told the reader to run.
SETUP = re.compile(r"^<!-- setup: (.+) -->", re.MULTILINE)
PICTURE = re.compile(r"images/([\w.-]+\.png)")
NUMBER = re.compile(r"(?<![\w.])([-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")


class Outcome(NamedTuple):
    printed: str
    claim_holds: bool


def run(page: Path, folder: Path, data: Path | None) -> list[Outcome]:
    """What comes of each block of a page, when they are run in turn in an empty folder."""
    text = page.read_text(encoding="utf-8")
    for name, place in DOWNLOAD.findall(text):
        (folder / name).symlink_to(data / place)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    terminal = {"COLUMNS": "100", "PATH": path}
    scope = {"__name__": "__main__"}
    outcomes = []
    with contextlib.chdir(folder), mock.patch.dict(os.environ, terminal):
        for command in SETUP.findall(text):
            subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
        for block in BLOCK.finditer(text):
            printed = _run_block(page, block, scope)
            claim = f"({block['claim'] or True})"
            outcomes.append(Outcome(printed, bool(eval(claim, scope | {"printed": printed}))))
    return outcomes


def _run_block(page: Path, block: re.Match, scope: dict) -> str:
    code = textwrap.dedent(block["code"])
    if block["language"] == "sh run":
        return subprocess.check_output(["bash", "-ec", code], text=True)
    # The blank lines make a traceback point at the page's own line.
    code = "\n" * block.string.count("\n", 0, block.start("code")) + code
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        warnings.simplefilter("always", dimer.DimerWarning)
        warnings.showwarning = _print_warning
        exec(compile(code, page, "exec"), scope)
    return printed.getvalue()


def _print_warning(message: Warning, category: type, *_: object) -> None:
    if category is dimer.DimerWarning:
        print(textwrap.fill(f"DimerWarning: {message}", 90))


def agree(shown: str, printed: str) -> bool:
    """Whether the words are the same, and the numbers as near as two machines give them."""
    ours, theirs = NUMBER.split(shown), NUMBER.split(printed)
    if [part.split() for part in ours[::2]] != [part.split() for part in theirs[::2]]:
        return False
    return all(map(_near, ours[1::2], theirs[1::2]))


def _near(shown: str, printed: str) -> bool:
    first, second = (float(number.replace(",", "")) for number in (shown, printed))
    if "e-" in shown and first * second > 0:
        # A tiny number, such as a p-value, is read as an order of magnitude.
        return math.isclose(math.log(abs(first)), math.log(abs(second)), rel_tol=0.2)
    last_digit = 10.0 ** -len(shown.partition(".")[2]) if "." in shown else 0
    return math.isclose(first, second, rel_tol=0.05, abs_tol=1.5 * last_digit)


def with_outputs(text: str, outputs: list[str]) -> str:
    """A page's text, with these outputs after its blocks."""
    remaining = iter(outputs)

    def rewritten(block: re.Match) -> str:
        code = text[block.start() : block.end("end")]
        lines = [line.rstrip() for line in next(remaining).strip("\n").splitlines()]
        if not lines:
            return code
        return code + textwrap.indent("\n".join(["", "```text", *lines, "```\n"]), block["indent"])

    return BLOCK.sub(rewritten, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, help="by default all")
    data = Path(os.environ["DIMER_DATA"]).resolve() if "DIMER_DATA" in os.environ else None
    for page in parser.parse_args().pages or PAGES:
        text = page.read_text(encoding="utf-8")
        if DOWNLOAD.search(text) and data is None:
            print(f"{page.name} is left as it is: DIMER_DATA does not name the public data.")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            outcomes = run(page.resolve(), Path(scratch), data)
            for picture in Path(scratch).glob("*.png"):
                if picture.name in PICTURE.findall(text):
                    shutil.copyfile(picture, ROOT / "docs" / "images" / picture.name)
        outputs = [outcome.printed for outcome in outcomes]
        page.write_text(with_outputs(text, outputs), encoding="utf-8")
        for block, outcome in zip(BLOCK.finditer(text), outcomes, strict=True):
            if not outcome.claim_holds:
                print(f"{page.name} makes a claim that no longer holds: {block['claim']}")


if __name__ == "__main__":
    main()
