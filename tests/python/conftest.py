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
settings.load_profile("quick")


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
