"""A region's code made fit to run in a straight line."""

from pyexegesis.code.regions import Region
from pyexegesis.code.text import assemble_code


def link(region: Region) -> bytes:
    if not region.is_marked:
        assemble_code(region.source, region.arch)
    elif any(
        region.start <= entry.address < region.start + len(region.code)
        for section in region.elf.sections
        for entry in section.relocations
    ):
        raise region.error(0, "this region names an address that only a linker knows")
    return region.code
