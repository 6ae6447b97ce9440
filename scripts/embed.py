"""Write the C file that embeds lists of files, as src/jail/assets.h declares them.

Usage: embed.py OUTPUT [LIST NAME PATH]...
"""

import json
import sys
from itertools import groupby
from pathlib import Path


def definition(symbol: str, path: str) -> str:
    quoted = json.dumps(str(Path(path).resolve()), ensure_ascii=False)
    assembly = (
        f".pushsection .rodata\n{symbol}_start: .incbin {quoted}\n{symbol}_end:\n.popsection\n"
    )
    return (
        f"__asm__({json.dumps(assembly, ensure_ascii=False)});\n"
        f'__attribute__((visibility("hidden"))) extern const char {symbol}_start[], {symbol}_end[];'
    )


def main(output: str, *words: str) -> None:
    lines = ['#include "jail/assets.h"']
    symbols: dict[str, str] = {}
    triples = [words[i : i + 3] for i in range(0, len(words), 3)]
    for table, files in groupby(triples, key=lambda triple: triple[0]):
        rows = []
        for _, name, path in files:
            if path not in symbols:
                symbols[path] = f"file_{len(symbols)}"
                lines.append(definition(symbols[path], path))
            symbol = symbols[path]
            rows.append(f'{{"{name}", {symbol}_start, {symbol}_end}}')
        lines.append(f"const struct embedded_file {table}[] = {{{', '.join(rows)}, {{0}}}};")
    Path(output).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
