import pytest
import tilewise as tw


@pytest.mark.host_only
def test_small_tensors():
    assert repr(tw.asarray(True)) == "Tensor(True, shape=[], dtype=bool, layout=ROW_MAJOR)"
    assert repr(tw.empty(0, 3)) == "Tensor([], shape=[0, 3], dtype=float32, layout=ROW_MAJOR)"
    assert repr(tw.asarray([[1.5, float("nan")], [-20, 0]], tw.bfloat16, tw.TILE)) == (
        "Tensor([[  1.5000,      nan],\n"
        "        [-20.0000,   0.0000]],\n"
        "       shape=[2, 2], padded_shape=[32, 32], dtype=bfloat16, layout=TILE)"
    )


def test_number_formats():
    assert repr(tw.asarray([1.0, 20])).startswith("Tensor([ 1., 20.],")
    assert repr(tw.asarray([1e-9, 1])).startswith("Tensor([1.0000e-09, 1.0000e+00],")
    assert repr(tw.asarray(2**64 - 1)).startswith("Tensor(18446744073709551615,")


def test_large_tensors_show_their_edges(layout):
    lines = repr(tw.arange(10_000).reshape(100, 100).to(layout)).splitlines()
    assert lines[0] == "Tensor([[   0,    1,    2, ...,   97,   98,   99],"
    assert lines[3] == "        ...,"
    assert lines[6] == "        [9900, 9901, 9902, ..., 9997, 9998, 9999]],"


def test_output_is_bounded_at_any_rank():
    assert len(repr(tw.zeros(()).expand((3,) * 32))) < 50_000
