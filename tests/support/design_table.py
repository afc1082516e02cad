"""The table of docs/designs.md, and the studies that its cells stand for."""

import re
from itertools import combinations

from paths import ROOT
from studies import KEYWORDS, RIVALS, Study

PAGE = (ROOT / "docs" / "designs.md").read_text("utf-8")
_HEADER, _, *_LINES = (
    [cell.strip() for cell in line.split("|")[1:-1]]
    for line in re.search(r"^\| Verb \|.*?\n\n", PAGE, re.M | re.S)[0].strip().splitlines()
)
DESIGNS = _HEADER[2:]
ROWS = [
    ((verb, method), dict(zip(DESIGNS, cells, strict=True)))
    for verbs, methods, *cells in _LINES
    for verb in re.findall(r"`(\w+)`", verbs)
    for method in methods.split(", ")
]
TABLE = dict(ROWS)


def study_for(cells, designs, seed=0):
    """The study of these designs, declared as the cells say."""
    designs = set(designs)
    if any(cells[design] == "yes*" for design in designs) and "stacked" not in designs:
        designs.add("landmark")
    study = Study(frozenset(designs), seed)
    for design in designs:
        if cells[design].startswith("`"):
            study = study.without(*set(KEYWORDS[design]) - {cells[design].strip("`")})
    return study


def combinations_of(cells, *sizes):
    """The sets of so many designs that the cells accept, and that one study can have."""
    taken = [design for design in DESIGNS if not cells[design].isdigit()]
    return [
        designs
        for size in sizes
        for designs in combinations(taken, size)
        if all(len(rivals.intersection(designs)) < 2 for rivals in RIVALS)
    ]
