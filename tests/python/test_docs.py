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


def cpp_samples():
    pages = (page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    return [it for page in pages for it in re.findall(r"```cpp\n(.*?)```", page, re.DOTALL)]


@cpu_only
def test_cpp_samples_compile_and_run(tmp_path):
    whole = [sample for sample in cpp_samples() if "  ...\n" not in sample]
    code = "\n".join(f"{{\n{sample}}}" for sample in whole)
    includes = "".join(re.findall(r"#include .*\n", code))
    body = re.sub(r"#include .*\n", "", code)
    source = tmp_path / "samples.cpp"
    source.write_text(f"{includes}using namespace tilewise;\nint main() {{{body}}}")
    library = ROOT / "build/dev/src"
    flags = [f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-ltilewise"]
    subprocess.run(["c++", "-std=c++20", source, *flags], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    assert (tmp_path / "model.safetensors").is_file()


@cpu_only
def test_excerpts_are_those_of_the_tested_example():
    example = (ROOT / "examples/backend/compensated.cpp").read_text()
    (excerpt,) = (sample for sample in cpp_samples() if "  ...\n" in sample)
    for line in excerpt.replace("  ...\n", "").splitlines():
        assert line.partition("  //")[0] in example


@cpu_only
def test_the_references_are_those_of_the_code(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/reference.py", tmp_path], check=True)
    pages = list(tmp_path.iterdir())
    assert len(pages) == 3
    for page in pages:
        assert page.read_bytes() == (ROOT / "docs" / page.name).read_bytes(), "run make format"


@cpu_only
def test_the_coverage_table_is_that_of_the_code():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/ttnn_coverage.py"], text=True)
    assert page == (ROOT / "docs/ttnn-coverage.md").read_text(), "run make format"
