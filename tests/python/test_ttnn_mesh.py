"""Meshes of `tilewise.ttnn` against PyTorch. The values are exact in every dtype."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from oracle import cpu_only
from test_ttnn import L1, TILE, every_form, put, values
from tilewise import ttnn

pytestmark = cpu_only

MESH = ttnn.open_mesh_device(ttnn.MeshShape(2, 4))
LINES = {
    None: [list(range(8))],
    0: [[0, 4], [1, 5], [2, 6], [3, 7]],
    1: [[0, 1, 2, 3], [4, 5, 6, 7]],
}
Shard, Replicate = ttnn.PlacementShard, ttnn.PlacementReplicate


def spread(parts, *form):
    """A tensor with one of `parts` on each device, and NaN in its padding."""
    devices = [it.device() for it in ttnn.get_device_tensors(ttnn.zeros([1], device=MESH))]
    shards = map(ttnn.Tensor.wrap, (put(it, *form).core for it in parts), devices)
    return ttnn.combine_device_tensors(tensors=list(shards))


def mapped(source, mapper, dtype=ttnn.float32, layout=TILE, device=MESH):
    return ttnn.from_torch(source, dtype, layout=layout, device=device, mesh_mapper=mapper)


def assert_shards(tensor, expected):
    found = [ttnn.to_torch(it).double() for it in ttnn.get_device_tensors(tensor)]
    torch.testing.assert_close(found, list(expected), rtol=0, atol=0)
    assert tensor.shape == found[0].shape


def mapper_of(placements, *overrides):
    return ttnn.create_mesh_mapper(MESH, ttnn.MeshMapperConfig(placements, *overrides))


@every_form
@pytest.mark.parametrize("device", [MESH, None], ids=["mesh", "host"])
def test_mappers_and_composers(form, device):
    x = values(8, 6, 40)
    for dim in (0, -1):
        tensor = mapped(x, ttnn.ShardTensorToMesh(MESH, dim), *form, device)
        assert_shards(tensor, x.chunk(8, dim))
        assert (tensor.dtype, tensor.layout, tensor.device()) == (*form, device)
        joined = ttnn.to_torch(tensor, mesh_composer=ttnn.ConcatMeshToTensor(MESH, dim))
        assert torch.equal(joined.double(), x)

    tensor = mapped(x, ttnn.ShardTensor2dMesh(MESH, (2, 4), (1, 2)), *form, device)
    assert_shards(tensor, [it for row in x.chunk(2, 1) for it in row.chunk(4, 2)])
    composer = ttnn.ConcatMesh2dToTensor(MESH, (2, 4), (1, 2))
    assert_shards(ttnn.aggregate_tensor(tensor, composer), [x])

    tensor = mapped(x, ttnn.ShardTensor2dMesh(MESH, (2, 4), (None, 0)), *form, device)
    assert_shards(tensor, x.chunk(4) * 2)
    assert_shards(mapped(x, ttnn.ReplicateTensorToMesh(MESH), *form, device), [x] * 8)


def test_grids_other_than_the_meshs_own():
    x = values(10, 8)
    short = mapped(x, ttnn.ShardTensorToMesh(MESH, 0))
    assert_shards(short + ttnn.zeros([2, 8], device=MESH), x.chunk(5))
    assert torch.equal(short.to_torch(ttnn.ConcatMeshToTensor(MESH, 0)).double(), x)

    box = mapped(
        x, mapper_of([Shard(0), Shard(1)], ttnn.MeshShape(2, 2), ttnn.MeshCoordinate(0, 1))
    )
    assert [it.device().id() for it in ttnn.get_device_tensors(box)] == [1, 2, 5, 6]
    assert_shards(box, [it for row in x.chunk(2) for it in row.chunk(2, 1)])
    tall = mapped(x, mapper_of([Shard(1), Replicate()], ttnn.MeshShape(4, 2)))
    assert_shards(tall, [it for it in x.chunk(4, 1) for _ in range(2)])

    columns = mapped(x, ttnn.shard_tensor_to_mesh_mapper(MESH, 1))
    assert_shards(ttnn.mesh_partition(ttnn.all_gather(columns, 1), 1), x.chunk(8, 1))
    copies = mapped(x, ttnn.replicate_tensor_to_mesh_mapper(MESH))
    joined = ttnn.aggregate_tensor(copies, ttnn.concat_mesh_to_tensor_composer(MESH, 1))
    assert_shards(joined, [x.repeat(1, 8)])

    rows = ttnn.distribute_tensor(put(x).cpu(), mapper_of([Shard(0), Replicate()]), MESH)
    first_column = ttnn.MeshComposerConfig([0, 1], ttnn.MeshShape(2, 1))
    assert_shards(ttnn.aggregate_tensor(rows, ttnn.create_mesh_composer(MESH, first_column)), [x])


def test_each_shard_is_quantized_by_itself():
    x = torch.tensor([[4096.0] * 8 + [1.0] * 8])
    tensor = mapped(x, mapper_of([Shard(1), Replicate()]), ttnn.bfloat8_b)
    composer = ttnn.ConcatMesh2dToTensor(MESH, (2, 1), (1, 0))
    assert torch.equal(ttnn.to_torch(tensor, mesh_composer=composer), x)


@every_form
@pytest.mark.parametrize("axis", LINES)
def test_collectives(form, axis):
    parts = [(values(2, 24, 40, seed=i) * 7).round() for i in range(8)]
    tensor = spread(parts, *form)

    def each(function):
        found = {i: function([parts[j] for j in it], it.index(i)) for it in LINES[axis] for i in it}
        return [found[i] for i in range(8)]

    total = ttnn.all_reduce(tensor, cluster_axis=axis, memory_config=L1, num_links=1)
    assert_shards(total, each(lambda line, _: sum(line)))
    assert (total.dtype, total.layout, total.device(), total.memory_config()) == (*form, MESH, L1)
    for dim in (1, -1):
        for op, expected in {
            ttnn.all_gather: lambda line, _, dim=dim: torch.cat(line, dim),
            ttnn.reduce_scatter: lambda line, i, dim=dim: sum(line).chunk(len(line), dim)[i],
            ttnn.mesh_partition: lambda line, i, dim=dim: line[i].chunk(len(line), dim)[i],
        }.items():
            assert_shards(op(tensor, dim, cluster_axis=axis), each(expected))


def test_sums_of_halves_are_rounded_once():
    tensor = spread(
        [torch.tensor([[256.0]]), *[torch.ones(1, 1)] * 6, torch.tensor([[2.0]])], ttnn.bfloat16
    )
    assert_shards(ttnn.all_reduce(tensor), [torch.tensor([[264.0]]).double()] * 8)


@pytest.mark.parametrize("scatters", [False, True], ids=["all_reduce", "reduce_scatter"])
def test_a_tensor_parallel_mlp_gives_the_result_of_one_device(scatters):
    x, up, bias, down = values(6, 33, 48), values(48, 200) / 8, values(1, 200), values(200, 48) / 8

    def mlp(x, up, bias, down):
        return ttnn.matmul(ttnn.gelu(ttnn.linear(x, up, bias=bias)), down)

    # The rows of the mesh share the batch, and its columns the hidden width.
    places = [(x, (0, None)), (up, (None, 1)), (bias, (None, 1)), (down, (None, 0))]
    partial = mlp(*(mapped(it, ttnn.ShardTensor2dMesh(MESH, (2, 4), dims)) for it, dims in places))
    if scatters:
        result = ttnn.all_gather(ttnn.reduce_scatter(partial, 2, cluster_axis=1), 2, cluster_axis=1)
    else:
        result = ttnn.all_reduce(partial, cluster_axis=1)
    found = ttnn.to_torch(result, mesh_composer=ttnn.ConcatMesh2dToTensor(MESH, (2, 4), (0, 2)))
    for expected in ttnn.to_torch(mlp(*put([x, up, bias, down]))), F.gelu(x @ up + bias) @ down:
        torch.testing.assert_close(found, expected.float().repeat(1, 1, 4), rtol=0, atol=1e-5)


def test_every_op_and_method_runs_on_each_device():
    parts = [values(4, 6, seed=i) for i in range(8)]
    x, ones = spread(parts), ttnn.ones([4, 6], ttnn.float32, TILE, MESH)
    for found, function in [
        (2 * x - ones, lambda it: 2 * it - 1),
        (-x[1:].reshape(2, 9), lambda it: -it[1:].reshape(2, 9)),
        (ttnn.concat([ones, x], dim=1), lambda it: torch.cat([torch.ones_like(it), it], 1)),
        (ttnn.split(x, 4, 1)[1], lambda it: it[:, 4:]),
        (ttnn.zeros_like(x), torch.zeros_like),
        (ttnn.to_device(x.cpu(), MESH, L1), lambda it: it),
        (
            ttnn.from_host_shards(ttnn.get_device_tensors(x.cpu()), MESH.shape).to(MESH),
            lambda it: it,
        ),
    ]:
        assert found.device() is MESH
        assert_shards(found, map(function, parts))
    assert x.padded_shape == (32, 32)
    assert ttnn.is_tensor_storage_on_device(x)
    ttnn.deallocate(x)
    assert not x.is_allocated()


def test_dropout_adds_the_id_of_each_device_to_its_seed():
    def alone(seed):
        x = ttnn.ones([8, 40], ttnn.float32, TILE, ttnn.open_device(device_id=0))
        return ttnn.experimental.dropout(x, 0.5, 2, seed).to_torch().double()

    for mesh in [MESH, MESH.create_submeshes(ttnn.MeshShape(1, 4))[1]]:
        x, ids = ttnn.ones([8, 40], ttnn.float32, TILE, mesh), mesh.get_device_ids()
        found = ttnn.experimental.dropout(x, 0.5, 2, 7)
        assert_shards(found, [alone(7 + it) for it in ids])
        assert kinds_of_shards(found) == list(range(len(ids)))
        same = ttnn.experimental.dropout(x, 0.5, 2, 7, use_per_device_seed=False)
        assert_shards(same, [alone(7)] * len(ids))


def kinds_of_shards(tensor):
    """For each shard, the place of the first that equals it."""
    shards = [it.to_list() for it in ttnn.get_device_tensors(tensor)]
    return [shards.index(it) for it in shards]


@every_form
@pytest.mark.parametrize(
    ("placements", "shape", "kinds"),
    [
        (None, (8, 40), [0] * 8),
        ([Replicate(), Replicate()], (8, 40), [0] * 8),
        ([Shard(0), Replicate()], (4, 40), [0, 0, 0, 0, 4, 4, 4, 4]),
        ([Replicate(), Shard(1)], (8, 10), [0, 1, 2, 3] * 2),
        ([Shard(1), Shard(0)], (2, 20), list(range(8))),
    ],
)
def test_only_seeded_replicas_draw_the_same_numbers(form, placements, shape, kinds):
    options = {"dtype": form[0], "layout": form[1], "low": 2, "high": 6}
    options["mesh_mapper"] = placements and ttnn.MeshMapperConfig(placements)
    seeded, again, fresh = (ttnn.rand([8, 40], MESH, seed=it, **options) for it in (3, 3, 0))
    assert (kinds_of_shards(seeded), kinds_of_shards(fresh)) == (kinds, list(range(8)))
    assert_shards(again, [it.to_torch().double() for it in ttnn.get_device_tensors(seeded)])
    for tensor in (seeded, fresh):
        assert (tensor.shape, tensor.dtype, tensor.layout, tensor.device()) == (shape, *form, MESH)
        numbers = torch.stack([it.to_torch() for it in ttnn.get_device_tensors(tensor)])
        assert 2 <= numbers.min() < 2.5 < 5.5 < numbers.max() <= 6


def test_each_device_has_its_own_memory():
    parts = [values(4, 6, seed=i) for i in range(8)]
    x, source = spread(parts), torch.ones(4, 6)
    for target in [
        ttnn.from_torch(source, device=MESH),
        ttnn.from_torch(source, mesh_mapper=ttnn.ReplicateTensorToMesh(MESH)),
        ttnn.all_reduce(ttnn.full([4, 6], 1 / 8, ttnn.float32, device=MESH)),
    ]:
        assert ttnn.add_(target, x) is target
        assert_shards(target, [it + 1 for it in parts])
    assert source.eq(1).all()
    gathered = ttnn.empty([32, 6], ttnn.float32, device=MESH)
    assert ttnn.all_gather(x, 0, output_tensor=gathered) is gathered
    assert_shards(gathered, [torch.cat(parts)] * 8)


def test_distribute_and_the_cache_of_as_tensor(tmp_path):
    x = values(8, 3)
    options = {"device": MESH, "cache_file_name": tmp_path / "x"}
    ttnn.as_tensor(x, ttnn.float32, mesh_mapper=ttnn.ReplicateTensorToMesh(MESH), **options)
    assert_shards(ttnn.as_tensor(x * 0, ttnn.float32, **options), [x] * 8)
    with ttnn.distribute(ttnn.ShardTensorToMesh(MESH, 0)):
        tensor = ttnn.as_tensor(-x, ttnn.float32, **options)
    with ttnn.distribute(ttnn.ConcatMeshToTensor(MESH, 0)):
        assert torch.equal(ttnn.to_torch(tensor).double(), -x)
    assert_shards(ttnn.from_torch(x), [x])


def test_group_norm_parameters_are_shared_out_along_an_axis():
    weight = values(128)
    found = ttnn.dram_group_norm_params_from_torch(weight, 32, 1, MESH, 1, return_mask=False)
    assert_shards(found, [it.reshape(1, 1, 1, 32) for it in weight.chunk(4) * 2])


def test_submeshes_and_reshaping():
    assert [it.get_device_ids() for it in MESH.create_submeshes(ttnn.MeshShape(2, 2))] == [
        [0, 1, 4, 5],
        [2, 3, 6, 7],
    ]
    row = MESH.create_submesh(ttnn.MeshShape(1, 4), ttnn.MeshCoordinate(1, 0))
    row.reshape(ttnn.MeshShape(2, 2))
    assert row.get_device_id(ttnn.MeshCoordinate(1, 0)) == 6
    x = values(4, 3)
    tensor = mapped(x, ttnn.ShardTensorToMesh(row, 0), device=row)
    assert_shards(ttnn.all_gather(tensor, 0, cluster_axis=0), [x[0::2], x[1::2]] * 2)
    alone = ttnn.open_mesh_device()
    assert_shards(ttnn.all_reduce(mapped(x, ttnn.ShardTensorToMesh(alone, 0), device=alone)), [x])


def test_errors(tmp_path):
    x = values(15, 6)
    tensor = mapped(x, None)
    for error, message, call in [
        (ValueError, r"\[2, 6\] and \[1, 6\]", lambda: mapped(x, ttnn.ShardTensorToMesh(MESH, 0))),
        (ValueError, "split evenly", lambda: mapped(x, mapper_of([Replicate(), Shard(1)]))),
        (ValueError, "different dims", lambda: mapped(x, mapper_of([Shard(1), Shard(-1)]))),
        (IndexError, "dim 2 is out of range", lambda: mapped(x, ttnn.ShardTensorToMesh(MESH, 2))),
        (ValueError, "for each axis, not 1", lambda: mapper_of([Shard(0)])),
        (ValueError, "more devices", lambda: ttnn.ShardTensor2dMesh(MESH, (4, 4), (0, 1))),
        (ValueError, "does not fit", lambda: MESH.create_submesh(ttnn.MeshShape(4, 1))),
        (ValueError, "split evenly", lambda: ttnn.reduce_scatter(tensor, 0, cluster_axis=0)),
        (IndexError, "no axis 2", lambda: ttnn.all_reduce(tensor, cluster_axis=2)),
        (ValueError, "on the host", lambda: ttnn.all_gather(tensor.cpu(), 0)),
        (ValueError, "nothing at place 1", lambda: tensor.to(ttnn.open_device(device_id=0))),
        (RuntimeError, "8 shards.*mesh_composer", lambda: ttnn.to_torch(tensor)),
        (
            NotImplementedError,
            "aggregate",
            lambda: ttnn.dump_tensor(tmp_path / "x.tensorbin", tensor),
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_the_mesh_device_fixture(tmp_path, monkeypatch):
    (tmp_path / "test_it.py").write_text("""
import pytest, ttnn

FABRIC = {"fabric_config": ttnn.FabricConfig.FABRIC_1D}
SHAPES = [((2, 4), [2, 4]), (3, [1, 3])]

@pytest.mark.parametrize("device_params", [FABRIC], indirect=True)
@pytest.mark.parametrize("mesh_device, shape", SHAPES, indirect=["mesh_device"])
def test_given(mesh_device, shape):
    assert list(mesh_device.shape) == shape

def test_whole_machine(mesh_device):
    assert mesh_device.shape == ttnn.MeshShape(4, 8) and ttnn.get_num_devices() == 32
""")
    monkeypatch.setenv("TILEWISE_MESH", "4x8")
    command = [sys.executable, "-m", "tilewise", "run", "-m", "pytest", "-q"]
    assert "3 passed" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_an_output_or_a_tensor_that_is_not_on_the_same_mesh_is_refused():
    x = mapped(torch.arange(8.0), ttnn.ShardTensorToMesh(MESH, 0))
    host = ttnn.zeros([1], ttnn.float32, TILE)
    for write in (lambda: ttnn.add(x, x, output_tensor=host), lambda: ttnn.copy(x, host)):
        with pytest.raises(ValueError, match="the output must be too"):
            write()
    assert ttnn.to_torch(host).item() == 0
    _, second = MESH.create_submeshes(ttnn.MeshShape(1, 4))
    with pytest.raises(ValueError, match="different meshes"):
        x + ttnn.ones([1], ttnn.float32, TILE, second)
    with pytest.raises(ValueError, match="has 8 shards"):
        ttnn.to_torch(x, mesh_composer=ttnn.ConcatMeshToTensor(second, 0))
