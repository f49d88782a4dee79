"""Copies an x86-64 library whose only need of glibc 2.38 is the C23 spelling of strtol and its kin.

Usage: older_glibc.py IN OUT

Each `__isoc23_NAME` becomes plain `NAME`, which differs only in not reading a `0b` prefix.
"""

import struct
import sys
from pathlib import Path
from typing import NamedTuple, Optional

PREFIX, VERSION = "__isoc23_", "GLIBC_2.38"
SHT_DYNSYM, SHT_GNU_VERNEED, SHT_GNU_VERSYM = 11, 0x6FFFFFFE, 0x6FFFFFFF
SECTION_SIZE, SYMBOL_SIZE = 64, 24
UNVERSIONED = 1


class Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int
    info: int


class Library:
    def __init__(self, path: Path) -> None:
        self.data = bytearray(path.read_bytes())
        if not self.data.startswith(b"\x7fELF\x02\x01"):
            raise ValueError("it is not a 64-bit little-endian ELF file")
        table, count = self.get("40xQ12xH", 0)
        headers = (self.get("4xI16xQQII", table + SECTION_SIZE * i) for i in range(count))
        self.sections = [Section(*header) for header in headers]

    def get(self, form: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from("<" + form, self.data, at)

    def put(self, form: str, at: int, value: int) -> None:
        struct.pack_into("<" + form, self.data, at, value)

    def section(self, kind: int) -> Section:
        return next(section for section in self.sections if section.kind == kind)

    def text(self, at: int) -> str:
        start = self.sections[self.section(SHT_DYNSYM).link].offset + at
        return self.data[start : self.data.index(0, start)].decode()

    def drop_version(self) -> Optional[int]:
        """Unlinks VERSION from the list of needed versions, and returns its index."""
        needs = self.section(SHT_GNU_VERNEED)
        need = needs.offset
        for _ in range(needs.info):
            count, first, following = self.get("2xH4xII", need)
            # `link` is the field that leads to `entry`, as a distance from `base`.
            link, base, entry = need + 8, need, need + first
            for _ in range(count):
                index, name, step = self.get("6xHII", entry)
                if self.text(name) == VERSION:
                    self.put("I", link, entry + step - base if step else 0)
                    self.put("H", need + 2, count - 1)
                    return index
                link, base, entry = entry + 12, entry, entry + step
            need += following
        return None

    def use_plain_names(self, version: Optional[int]) -> None:
        symbols, versions = self.section(SHT_DYNSYM), self.section(SHT_GNU_VERSYM)
        for i in range(symbols.size // SYMBOL_SIZE):
            symbol, its_version = symbols.offset + SYMBOL_SIZE * i, versions.offset + 2 * i
            if self.get("H", its_version)[0] != version:
                continue
            (name,) = self.get("I", symbol)
            if not self.text(name).startswith(PREFIX):
                raise ValueError(f"it needs {self.text(name)} of {VERSION}")
            self.put("I", symbol, name + len(PREFIX))
            self.put("H", its_version, UNVERSIONED)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    source, target = map(Path, sys.argv[1:])
    try:
        library = Library(source)
        library.use_plain_names(library.drop_version())
    except (OSError, ValueError, struct.error) as error:
        sys.exit(f"{source}: {error}")
    target.write_bytes(library.data)


main()
