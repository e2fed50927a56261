"""Reading the text of a figure, and names that matplotlib would take for markup."""

import html
import io
import re

import matplotlib

ODD = ["_first $x_1$", '="b" $\\frac{']


def written(figure):
    """The text that a reader sees, after matplotlib has had its way with it."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file := io.StringIO(), format="svg")
    pieces = re.findall(r"<text[^>]*>([^<]*)</text>", file.getvalue())
    return " ".join(map(html.unescape, pieces))
