"""Writes the codebooks of the iq formats. Needs the `gguf` package.

The GGUF format fixes these numbers. Their source is that package (MIT licence, copyright the ggml authors).
"""

from pathlib import Path

from gguf import quants

ROOT = Path(__file__).resolve().parent.parent
CREDIT = (
    "// Written by scripts/make_codebooks.py. The GGUF format fixes these numbers, which come from the `gguf` Python\n"
    "// package (MIT licence, copyright the ggml authors).\n"
    "#pragma once\n\n"
)
CODEBOOKS = {
    "iq1": quants.IQ1_S,
    "iq2_xxs": quants.IQ2_XXS,
    "iq2_xs": quants.IQ2_XS,
    "iq2_s": quants.IQ2_S,
    "iq3_xxs": quants.IQ3_XXS,
    "iq3_s": quants.IQ3_S,
}


def listing(numbers: list[int]) -> str:
    items = [f"0x{number:04x}," for number in numbers]
    return "".join(f"    {' '.join(items[i : i + 14])}\n" for i in range(0, len(items), 14))


def main() -> None:
    host = ""
    for name, source in CODEBOOKS.items():
        source.init_grid()
        entries = source.grid.reshape(source.grid_shape).astype(int).tolist()
        levels = list(source.grid_map)
        digit_bits = (len(levels) - 1).bit_length()
        packed = [sum(levels.index(value) << digit_bits * i for i, value in enumerate(entry)) for entry in entries]
        host += f"inline constexpr std::array<std::uint16_t, {len(packed)}> {name}_entries{{\n"
        host += listing(packed) + "};\n"

    (ROOT / "runtime/src/formats/codebook_entries.hpp").write_text(
        f"{CREDIT}#include <array>\n#include <cstdint>\n\nnamespace quern::detail {{\n\n"
        f"// clang-format off\n{host}// clang-format on\n\n}}  // namespace quern::detail\n"
    )


if __name__ == "__main__":
    main()
