"""A sandboxed program totals the paid invoices, by calling two tools that run on the host."""

from __future__ import annotations

import dataclasses
import datetime
import os
import sys
import textwrap
from decimal import Decimal

import cloche


@dataclasses.dataclass
class Invoice:
    id: str
    due: datetime.date
    amount: Decimal
    status: str


INVOICES = [
    Invoice("INV-1", datetime.date(2026, 1, 15), Decimal("1200.00"), "paid"),
    Invoice("INV-2", datetime.date(2026, 2, 1), Decimal("349.90"), "open"),
    Invoice("INV-3", datetime.date(2026, 2, 20), Decimal("87.25"), "paid"),
    Invoice("INV-4", datetime.date(2026, 3, 5), Decimal("4100.10"), "paid"),
    Invoice("INV-5", datetime.date(2026, 3, 30), Decimal("15.00"), "void"),
]


@cloche.tool(read_only=True)
def list_invoices() -> list[str]:
    """Return the id of every invoice."""
    print(f"  host     list_invoices() in process {os.getpid()}")
    return [invoice.id for invoice in INVOICES]


@cloche.tool(read_only=True)
def get_invoice(invoice_id: str) -> Invoice:
    """Return one invoice."""
    print(f"  host     get_invoice({invoice_id!r})")
    return {invoice.id: invoice for invoice in INVOICES}[invoice_id]


# What a model might write, with a look around first.
PROGRAM = """\
import os, socket
from decimal import Decimal

interfaces = [name for _, name in socket.if_nameindex()]
print(f"I am process {os.getpid()} on {socket.gethostname()!r}, and my network is {interfaces}")

invoices = [get_invoice(id) for id in list_invoices()]
sum(Decimal(each["amount"]) for each in invoices if each["status"] == "paid")
"""


def main() -> int:
    print("The program:\n\n" + textwrap.indent(PROGRAM, "    ") + "\nRunning it:\n")
    lines: list[str] = []

    def show(stream: str, text: str) -> None:
        *whole, rest = ("".join(lines) + text).split("\n")
        lines[:] = [rest]
        for line in whole:
            print(f"  sandbox  {line}")

    try:
        result = cloche.run(PROGRAM, tools=[list_invoices, get_invoice], on_output=show)
    except cloche.Error as error:
        print(f"cloche: {error}", file=sys.stderr)
        return 1
    if result.status != "ok":
        print(result, file=sys.stderr)
        return 1
    print(f"\nTotal of the paid invoices: {result.value}")
    print("Layers in force:", ", ".join(f"{name}={how}" for name, how in result.layers.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
