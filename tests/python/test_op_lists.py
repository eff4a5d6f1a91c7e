"""docs/tensors.md says of each op that moves data whether it gives a view or a copy."""

import re
from pathlib import Path

import pytest
from oracle import cpu_only

ROOT = Path(__file__).parents[2]


@cpu_only
@pytest.mark.parametrize("family", ["views", "movement"])
def test_the_table_of_views_and_copies_is_complete(family):
    header = (ROOT / f"include/tilewise/ops/{family}.hpp").read_text()
    ops = set(re.findall(r"/// @python .*\n\S+ (\w+)\(", header))
    section = (ROOT / "docs/tensors.md").read_text().partition("## Views and copies\n\n")[2]
    listed = set(re.findall(r"`(\w+)`", section.partition("\n\n")[0]))
    assert ops
    assert not ops - listed, "add them under 'Views and copies' in docs/tensors.md"
