#!/usr/bin/env python3
"""Write unicode_tables.hpp, from the Unicode Character Database that Python carries."""

import textwrap
import unicodedata
from itertools import groupby
from pathlib import Path

CODE_POINTS = range(0x110000)


def table(comment: str, name: str, rows: list[tuple[int, int, int]]) -> str:
    numbers = " ".join("{" + ",".join(map(str, row)) + "}," for row in rows)
    body = textwrap.fill(numbers, 120)
    return f"/// {comment}\ninline constexpr std::array<Row, {len(rows)}> {name}{{{{\n{body}\n}}}};\n"


def main() -> None:
    pairs, excluded, classes = [], [], []
    for code in CODE_POINTS:
        mapping = unicodedata.decomposition(chr(code))
        if mapping and not mapping.startswith("<"):
            first, second, *_ = (int(part, 16) for part in [*mapping.split(), "0"])
            if unicodedata.is_normalized("NFC", chr(code)):
                pairs.append((code, first, second))
            else:
                excluded.append((code, first, second))
    for value, run in groupby(CODE_POINTS, lambda code: unicodedata.combining(chr(code))):
        if value:
            codes = list(run)
            classes.append((codes[0], codes[-1], value))
    parts = [
        f"// Written by make_unicode_tables.py, from the Unicode Character Database {unicodedata.unidata_version}.\n"
        "#pragma once\n\n#include <array>\n\nnamespace quern::llm::unicode {\n\n"
        "using Row = std::array<char32_t, 3>;\n\n// clang-format off",
        table("A character, and the two that compose it.", "composites", pairs),
        table("A character that is never composed, and its one or two parts.", "excluded", excluded),
        table("The first and the last of a run of marks, and their combining class.", "marks", classes),
        "// clang-format on\n\n}  // namespace quern::llm::unicode\n",
    ]
    Path(__file__).with_name("unicode_tables.hpp").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
