"""The insolation example prints the figures that it shows."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "replication.md").read_text(encoding="utf-8")


def test_tables_are_current():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.S)[:2]:
        exec(code, names)
    for data in ("days", "faulty"):
        table = names["analyse"](names[data])
        assert (table.p < 0.001).all()
        for row in table.itertuples():
            cells = f"| {row.days:.0f} | {row.slope:.0f} | {row.lower:.0f} to {row.upper:.0f} |"
            assert cells.replace("-", "−") in PAGE
