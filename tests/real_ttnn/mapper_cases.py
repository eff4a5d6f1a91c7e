"""Tensors for both TT-NNs to shard."""

import numpy as np
import torch

# A shape, the dim of each axis, and perhaps another grid and its offset.
MAPPERS = [
    ((6, 40), (0, 1)),
    ((8, 3, 34), (-1, 0)),
    ((6, 40), (None, 1)),
    ((6, 40), (0, None)),
    ((6, 40), (None, None)),
    ((6, 40), (1,), (8,)),
    ((10, 8), (0,), (8,)),
    ((1, 8), (0,), (8,)),
    ((6, 40), (None,), (3,)),
    ((6, 40), (0, 1), (2, 2)),
    ((6, 40), (0, 1), (2, 2), (0, 2)),
    ((8, 40), (0, None), (4, 2)),
    ((4, 6, 8), (0, 1, 2), (2, 2, 2)),
    # These are refused.
    ((15, 8), (0,), (8,)),
    ((10, 2), (0, 1)),
    ((16, 8), (0, 0)),
    ((16, 8), (0,)),
    ((16, 8), (0, 1), (4, 4)),
    ((6, 40), (0, 1), (2, 2), (0, 3)),
]


def shards_of(ttnn, shape, dims, *overrides):
    """On a mesh of 2x4. None if TT-NN refuses."""
    placements = [
        ttnn.PlacementReplicate() if it is None else ttnn.PlacementShard(it) for it in dims
    ]
    kinds = zip((ttnn.MeshShape, ttnn.MeshCoordinate), overrides, strict=False)
    config = ttnn.MeshMapperConfig(placements, *(kind(it) for kind, it in kinds))
    source = torch.arange(np.prod(shape)).reshape(shape) / 7
    try:
        mapper = ttnn.create_mesh_mapper(ttnn.MeshShape(2, 4), config)
        tensor = ttnn.from_torch(
            source, ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT, mesh_mapper=mapper
        )
    except (RuntimeError, ValueError):
        return None
    return [ttnn.to_torch(it).tolist() for it in ttnn.get_device_tensors(tensor)]
