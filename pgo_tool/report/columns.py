"""Sets rows of text in columns, for a terminal."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]], align: str = "") -> list[str]:
    """`align` has < or > for each column. The default is <."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{align[n : n + 1]}{width}" for n, width in enumerate(widths)]
    return [f"  {'   '.join(map(format, row, forms))}".rstrip() for row in rows]
