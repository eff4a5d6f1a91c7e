import json
import os
import pty
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import tilewise as tw
import torch
from oracle import cpu_only
from safetensors.torch import load_file, save_file
from tilewise import cli

pytestmark = cpu_only


def tensors():
    torch.manual_seed(0)
    return {
        "h.0.weight": torch.randn(700, 450),
        "wide": torch.randn(2, 3, 150_000).half(),
        "bias": torch.randn(33).bfloat16(),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 4),
        "ids": torch.arange(-3, 40),
        "mask": torch.rand(5, 5) > 0.5,
    }


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_file(tensors(), "model.safetensors", {"format": "pt"})

    def run(line):
        monkeypatch.setattr(sys, "argv", ["tilewise", *line.split()])
        cli.main()
        return capsys.readouterr().out

    return run


def process(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "tilewise", *arguments], text=True, **options)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bfloat8_b", "bfloat4_b"])
def test_convert_goes_there_and_back_and_reports_the_errors(command, dtype):
    printed = command(f"convert model.safetensors tiles --dtype {dtype}").splitlines()
    rows = {line.split()[0]: line.split() for line in printed}
    command("convert tiles back.safetensors")
    back = load_file("back.safetensors")
    assert back.keys() == tensors().keys()
    assert tw.load_metadata("back.safetensors") == {"format": "pt"}
    for name, exact in tensors().items():
        stored, expected = tw.load(f"tiles/{name}.tensorbin"), exact
        assert (stored.layout, stored.shape) == (tw.TILE, exact.shape)
        if exact.is_floating_point():
            wanted = tw.asarray(exact).to(tw.TILE, tw.DType[dtype])
            assert stored.tobytes() == wanted.tobytes()
            expected = torch.from_dlpack(wanted.to(tw.ROW_MAJOR, tw.float32))
        assert back[name].dtype == exact.dtype
        assert torch.equal(back[name], expected.to(exact.dtype))
        if exact.numel():
            error = expected.double() - exact.double()
            relative = 100 * float(error.norm() / exact.double().norm())
            assert float(rows[name][2]) == pytest.approx(error.abs().max().item(), rel=0.01)
            assert float(rows[name][3].rstrip("%")) == pytest.approx(relative, abs=0.001)


def test_errors_are_those_of_the_finite_values(command):
    save_file({"mask": torch.tensor([-torch.inf, torch.nan, 257])}, "mask.safetensors")
    assert "1.00e+00    0.389%" in command("convert mask.safetensors tiles")


def test_huge_values_are_measured_and_not_lost(command):
    save_file({"a": torch.tensor([65504]).half(), "b": torch.tensor([1.01e38])}, "big.safetensors")
    assert "nan" not in command("convert big.safetensors tiles")
    with pytest.raises(SystemExit, match="too large for float16"):
        command("convert tiles back.safetensors")


@pytest.mark.parametrize("dtype", ["bfloat16", "bfloat8_b"])
def test_the_ends_of_float32_stay_finite(command, dtype):
    lowest = torch.finfo(torch.float32).min
    save_file({"mask": torch.tensor([lowest, -lowest, 0])}, "mask.safetensors")
    assert "inf" not in command(f"convert mask.safetensors tiles --dtype {dtype}")
    found = tw.load("tiles/mask.tensorbin").tolist()
    assert found == pytest.approx([lowest, -lowest, 0], rel=2**-7)
    command("convert mask.safetensors wide --dtype float32")
    with pytest.raises(SystemExit, match="too large for bfloat16"):
        command("convert wide back.safetensors --dtype bfloat16")


def test_a_float64_beyond_float32_is_refused(command, tmp_path):
    save_file({"far": torch.tensor([1e300], dtype=torch.float64)}, "far.safetensors")
    with pytest.raises(SystemExit, match="'far' has values too large for float32"):
        command("convert far.safetensors tiles")
    assert not (tmp_path / "tiles").exists()


def test_overwriting_leaves_no_old_weights_and_the_source_stays_in_reach(command, tmp_path):
    command("convert . .")
    (tmp_path / "other.tensorbin").write_text("not ours")
    save_file({"new": torch.ones(2)}, "model.safetensors")
    command("convert . . --overwrite")
    assert {it.stem for it in tmp_path.glob("*.tensorbin")} == {"new", "other"}
    command("convert . back.safetensors")
    assert load_file("back.safetensors").keys() == {"new"}


def test_convert_reads_shards(command, tmp_path):
    (tmp_path / "shards").mkdir()
    files = {name: f"{len(name) % 2}.safetensors" for name in tensors()}
    for file in set(files.values()):
        save_file({k: v for k, v in tensors().items() if files[k] == file}, f"shards/{file}")
    index = tmp_path / "shards/model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": files}), encoding="utf-8-sig")
    command("convert shards a")
    command("convert model.safetensors b")
    for name in files:
        a, b = ((tmp_path / it / f"{name}.tensorbin").read_bytes() for it in "ab")
        assert a == b
    for wrong, cause in [
        ({"bias": "../model.safetensors"}, "outside its folder"),
        (files | {"more": "0.safetensors"}, "but it is not"),
        ({"bias": "0.safetensors"}, "does not list"),
        ([], "not an index"),
    ]:
        index.write_text(json.dumps({"weight_map": wrong}))
        with pytest.raises(SystemExit, match=cause):
            command("convert shards c")
    assert not (tmp_path / "c").exists()


def test_names_stay_in_the_folder_and_apart(command, tmp_path):
    names = [
        "../up",
        "/root",
        "a/b",
        "a_b",
        "A_B",
        "a_b~2",
        "",
        ".",
        "x" * 400,
        "x" * 401,
        "\x1b\n",
    ]
    save_file({it: torch.full((2,), float(i)) for i, it in enumerate(names)}, "odd.safetensors")
    assert "\x1b" not in command("convert odd.safetensors out/tiles") + command("inspect out/tiles")
    files = [it for it in (tmp_path / "out").rglob("*") if it.is_file()]
    assert {it.parent.name for it in files} == {"tiles"}
    assert len({it.name.lower() for it in files}) == len(names) + 1
    command("convert out/tiles back.safetensors")
    back = load_file("back.safetensors")
    assert [back[it][0] for it in names] == list(range(len(names)))


def test_convert_overwrites_only_when_asked(command, tmp_path):
    (tmp_path / "tiles").mkdir()
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "tiles/bias.tensorbin").symlink_to(tmp_path / "precious")
    with pytest.raises(SystemExit, match="--overwrite"):
        command("convert model.safetensors tiles")
    assert os.listdir("tiles") == ["bias.tensorbin"]
    command("convert model.safetensors tiles --overwrite")
    assert (tmp_path / "precious").read_text() == "kept"
    with pytest.raises(SystemExit, match="--overwrite"):
        command("convert tiles model.safetensors")


def test_a_conversion_is_finished_only_once_it_is_on_the_disk(command, tmp_path, monkeypatch):
    index, waited_for = tmp_path / "tiles/tensorbin.index.json", set()

    def fsync(descriptor):
        if index.exists() and "unfinished" in json.loads(index.read_text()):
            waited_for.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    command("convert model.safetensors tiles")
    assert {it.stat().st_ino for it in [index.parent, *index.parent.iterdir()]} <= waited_for


def test_a_conversion_that_stops_leaves_whole_files_and_says_so(command, tmp_path):
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (10**6,) * 2)"
    script = f"{limit}; from tilewise.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "convert", "model.safetensors", "tiles"], capture_output=True
    )
    assert b"File too large" in result.stderr
    left = [it for it in (tmp_path / "tiles").iterdir() if it.suffix != ".json"]
    assert len(left) == len(tensors()) - 1
    assert all(tw.load(it).shape == tensors()[it.stem].shape for it in left)
    with pytest.raises(SystemExit, match="did not finish"):
        command("convert tiles back.safetensors")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("convert absent.safetensors out", "absent.safetensors"),
        ("convert large.safetensors out", "'ids'.*int32"),
        ("convert model.safetensors out --dtype float16", "no float16"),
        ("convert model.safetensors out.tensorbin", "must be a folder"),
        ("show 3xfoo", "not a shape"),
        ("show 3x4 --tile 5x5", "5x5"),
    ],
)
def test_bad_input_names_the_cause(command, line, cause):
    save_file({"ids": torch.tensor([2**40])}, "large.safetensors")
    with pytest.raises(SystemExit, match=cause):
        command(line)
    assert not os.path.exists("out")


def test_a_terminal_shows_a_bar(command):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process("convert", "model.safetensors", "tiles", stdout=theirs, env=environment, check=True)
    assert b"Converting" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


def test_inspect_counts_the_padding(command):
    found = json.loads(command("inspect model.safetensors --dtype bfloat8_b --json"))
    (row,) = (it for it in found["tensors"] if it["name"] == "h.0.weight")
    assert (row["shape"], row["padded_shape"]) == ([700, 450], [704, 480])
    assert row["bytes"] == 22 * 15 * 1088
    assert row["padding"] == pytest.approx(1 - 700 * 450 / 704 / 480)
    command("convert model.safetensors tiles --dtype bfloat8_b")
    assert row in json.loads(command("inspect tiles --json"))["tensors"]
    assert "359,040" in command("inspect tiles/h.0.weight.tensorbin")


def test_show_draws_values_padding_and_faces(command, tmp_path):
    command("show 3x40x70 -o shape.svg")
    svg = (tmp_path / "shape.svg").read_text()
    boxes = [it.attrib for it in ElementTree.fromstring(svg) if it.tag.endswith("rect")]
    areas = [float(it["width"]) * float(it["height"]) for it in boxes if it["fill"] == "#4f8fd6"]
    assert sum(areas[:-1]) / areas[0] * 32 * 32 == 40 * 70
    assert sum(it.get("stroke") == "white" for it in boxes) == 2 * 3 * 4
    assert "[3, 64, 96]" in svg
    assert tw.zeros(3, 40, 70, layout=tw.TILE)._repr_svg_() == svg
    assert tw.zeros(3)._repr_svg_() is None
    assert len(command("show [100000, 100000]")) < 10 * len(svg)
    assert all(command(f"show {it}").startswith("<svg") for it in ("0", "5", "0x40"))


def test_run_gives_scripts_and_tests_ttnn_and_a_device(tmp_path):
    script = "import sys, ttnn.operations.moreh, tilewise.ttnn\nassert ttnn is tilewise.ttnn\n"
    (tmp_path / "script.py").write_text(script + "sys.exit(int(sys.argv[2]))")
    assert process("run", "script.py", "--help", "7", cwd=tmp_path).returncode == 7
    test = "def test_it(device):\n    assert type(device) is "
    (tmp_path / "test_a.py").write_text(f"import ttnn\n{test} ttnn.Device")
    own = "import pytest\n@pytest.fixture\ndef device():\n    return 1\n"
    (tmp_path / "test_b.py").write_text(f"{own}{test} int")
    assert "2 passed" in process("run", "-m", "pytest", cwd=tmp_path, capture_output=True).stdout
    alone = subprocess.run([sys.executable, "-c", "import ttnn"], cwd=tmp_path, capture_output=True)
    assert b"No module named 'ttnn'" in alone.stderr
