"""An agent analyses a private CSV over many turns, and recovers from two of its own mistakes.

Usage: analyst.py [FOLDER], which keeps the data, the charts and the workbook.
It needs pandas, matplotlib and openpyxl. The turns stand in for those that a model would write.
"""

from __future__ import annotations

import random
import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

import cloche

CSV_BYTES = 50_000_000
REGIONS = ("north", "south", "east", "west")
PRODUCTS = ("garden cloche", "seed tray", "watering can", "pruning shears", "potting soil")

LOAD = """\
import pandas as pd
sales = pd.read_csv("/data/sales.csv", dtype={"region": "category", "product": "category"})
len(sales)
"""
EXPLORE = "sales.head(3)"
TOTAL = """\
by_region = sales.groupby("region", observed=True).cents.sum()
by_region.to_csv("by_region.csv")
by_region.to_dict()
"""
DRAW = """\
import matplotlib.pyplot as plt
(by_region / 100).plot.bar(title="Sales by region")
plt.figure()
(sales.groupby("month").cents.sum() / 100).plot(title="Sales by month")
plt.show()
"""
ENDLESS_LOOP = """\
month = 1
while month <= 12:
    best = by_region.idxmax()
"""
TOO_GREEDY = "copies = [sales.copy() for _ in range(1000)]"
SAVE = """\
with pd.ExcelWriter("report.xlsx") as book:
    pd.read_csv("by_region.csv").to_excel(book, sheet_name="Regions", index=False)
    sales.groupby("month").cents.sum().to_excel(book, sheet_name="Months")
int(sales.cents.sum())
"""


def write_sales(path: Path) -> Counter[str]:
    """Make a file that only its owner can read. Return its cents by region."""
    chance = random.Random(0)
    totals: Counter[str] = Counter()
    path.touch(mode=0o600)
    with path.open("w") as file:
        size, order = file.write("order,month,region,product,cents\n"), 0
        while size < CSV_BYTES:
            order += 1
            region, product = chance.choice(REGIONS), chance.choice(PRODUCTS)
            cents = chance.randrange(100, 50_000)
            totals[region] += cents
            size += file.write(f"{order},2025-{order % 12 + 1:02},{region},{product},{cents}\n")
    return totals


def turn(box: cloche.Sandbox, title: str, code: str, timeout: float = 120) -> cloche.Result:
    result = box.run(code, timeout=timeout)
    print(f"{title}\n{textwrap.indent(str(result), '    ')}\n")
    return result


def analyse(folder: Path) -> bool:
    """Return whether the sandbox's totals are those that were counted outside it."""
    data = folder / "sales.csv"
    expected = write_sales(data)
    with cloche.Sandbox(mounts=[f"{data}:/data/sales.csv"], memory_limit="512M") as box:
        turn(box, "Load the data", LOAD)
        turn(box, "Look at it", EXPLORE)
        turn(box, "Add it up", TOTAL)
        for number, chart in enumerate(turn(box, "Draw charts", DRAW).displays, 1):
            (folder / f"chart-{number}.png").write_bytes(chart["image/png"])
        turn(box, "Loop for ever, by mistake", ENDLESS_LOOP, timeout=1)
        by_region = turn(box, "The variables are still there", "by_region.to_dict()").value
        turn(box, "Run out of memory", TOO_GREEDY)
        turn(box, "The files are still there, so load the data again", LOAD)
        total = turn(box, "Save a workbook", SAVE).value
        (folder / "report.xlsx").write_bytes(box.read_file("report.xlsx"))
    print(f"Cents in all: {total} in the sandbox, {sum(expected.values())} outside it")
    return bool(by_region == expected and total == sum(expected.values()))


def main() -> int:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if sys.argv[1:] else temporary).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        return 0 if analyse(folder) else 1


if __name__ == "__main__":
    sys.exit(main())
