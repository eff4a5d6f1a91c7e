"""The rules of CONTRIBUTING.md that a search can check."""

import re
from pathlib import Path

from oracle import cpu_only

pytestmark = cpu_only

ROOT = Path(__file__).parents[2]
BELOW_OPS = ["core", "layout", "tensor", "dispatch", "autodiff", "fusion"]
MAY_INCLUDE = {
    **{folder: BELOW_OPS[:place] for place, folder in enumerate(BELOW_OPS)},
    "ops": BELOW_OPS,
    **dict.fromkeys(["nn", "io", "distributed"], (*BELOW_OPS, "ops")),
    "backends": BELOW_OPS[:4],
}


def test_includes_point_one_way():
    for path in (ROOT / "src").glob("*/**/*.[ch][pu]*"):
        own = path.relative_to(ROOT / "src").parts[0]
        included = set(re.findall(r'#include "(\w+)/', path.read_text()))
        assert included <= {own, *MAY_INCLUDE[own]}, path


def test_public_headers_include_only_each_other_and_the_standard_library():
    for path in (ROOT / "include").rglob("*.hpp"):
        for name in re.findall(r"#include (\S+)", path.read_text()):
            assert re.fullmatch(r"<(tilewise/.*|[a-z_]+)>", name), path
