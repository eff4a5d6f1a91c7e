import re
import subprocess
import sys
from pathlib import Path

import pytest
from oracle import cpu_only

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


@pytest.mark.host_only
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples_run_and_their_assertions_hold(page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert "assert " in code
    exec(compile(code, page.name, "exec"), {})


@cpu_only
def test_the_coverage_table_is_that_of_the_code():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/ttnn_coverage.py"], text=True)
    assert page == (ROOT / "docs/ttnn-coverage.md").read_text(), "run make format"
