"""The table that `pgo-tool layout` prints."""

from pgo_tool.model import SweepRow
from pgo_tool.report.sweep import sweep_table


def test_it_ends_at_the_size_that_holds_all_the_code_that_can_move():
    figures = [(0.0, 0, 900), (0.5, 3, 700), (0.5, 3, 700), (0.9, 4, 500), *[(0.9, 5, 500)] * 9]
    rows = [SweepRow(n << 12, *row) for n, row in enumerate(figures)]

    sizes = [line.split()[0] for line in sweep_table(rows)]

    assert sizes == ["size", "0", "4K", "8K", "12K", "16K"]
