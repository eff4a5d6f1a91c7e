import oracle
import pytest
import tilewise as tw
from hypothesis import HealthCheck, settings
from oracle import LAYOUTS

settings.register_profile(
    "quick",
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=15)
settings.load_profile("quick")

# These are for a GPU, or for the emulator that `make test` runs them on.
collect_ignore = [] if "cuda" in tw.backends() else ["test_cuda.py"]


def pytest_collection_modifyitems(items):
    """Drops what has no meaning on a backend: the host's memory, and the cpu backend's vectors."""

    def applies(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        if chosen.get("backend") == "cuda" and item.get_closest_marker("host_only"):
            return False
        best = tw.instruction_sets()[0]
        has_vectors = chosen.get("backend") in ("cpu", "fusion")
        return has_vectors or chosen.get("instruction_set", best) == best

    items[:] = filter(applies, items)


def pytest_configure(config):
    config.addinivalue_line("markers", "host_only: it is about tensors in the memory of the host")


@pytest.fixture(autouse=True, params=[*tw.backends(), "fusion"])
def backend(request, monkeypatch):
    """Every test runs on every backend, and on the cpu backend with fusion."""
    fuses = request.param == "fusion"
    monkeypatch.setattr(oracle, "OWN_MEMORY", fuses)
    with tw.fusion() if fuses else tw.backend(request.param):
        yield "cpu" if fuses else request.param


@pytest.fixture(params=[tw.ROW_MAJOR, tw.TILE], ids=["row_major", "tile"])
def layout(request):
    return request.param


@pytest.fixture(params=LAYOUTS, ids=repr)
def any_layout(request):
    return request.param


@pytest.fixture(params=tw.instruction_sets())
def instruction_set(request):
    tw.set_instruction_set(request.param)
    yield request.param
    tw.set_instruction_set(tw.instruction_sets()[0])


@pytest.fixture
def set_threads():
    before = tw.get_num_threads()
    yield tw.set_num_threads
    tw.set_num_threads(before)
