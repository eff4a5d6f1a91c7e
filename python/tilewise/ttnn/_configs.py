"""The card's tuning settings. Only activations, output layouts and padding modes have an effect."""

from enum import Enum
from types import SimpleNamespace
from typing import Any, ClassVar

Arch = Enum("Arch", "WORMHOLE_B0 BLACKHOLE QUASAR")
MathFidelity = Enum("MathFidelity", "LoFi HiFi2 HiFi3 HiFi4 Invalid")
ThrottleLevel = Enum("ThrottleLevel", "NO_THROTTLE LEVEL_1 LEVEL_2 LEVEL_3 LEVEL_4 LEVEL_5")
EmbeddingsType = Enum("EmbeddingsType", "GENERIC PADDED BINARY")
GeluVariant = Enum("GeluVariant", "Accurate FastLut Tanh")
SigmoidMode = Enum("SigmoidMode", "Accurate AccurateWithFastExp FastApproximate")
PaddingMode = Enum("PaddingMode", "Zeros Replicate")
DumpTensorMode = Enum("DumpTensorMode", "DISTRIBUTED_GATHER LOCAL")
DispatchCoreType = Enum("DispatchCoreType", "WORKER ETH")
DispatchCoreAxis = Enum("DispatchCoreAxis", "ROW COL")
SliceType = Enum("SliceType", "DRAMSliceHeight DRAMSliceWidth L1Full")
Conv2dDRAMSliceHeight, Conv2dDRAMSliceWidth, Conv2dL1Full = SliceType


class Config(SimpleNamespace):
    """A setting that is not given is None."""

    names: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        if unknown := settings.keys() - self.names.split():
            raise TypeError(f"{type(self).__name__} has no setting {min(unknown)!r}")
        super().__init__(**(dict.fromkeys(self.names.split()) | settings))


class WormholeComputeKernelConfig(Config):
    names = "math_fidelity math_approx_mode fp32_dest_acc_en packer_l1_acc dst_full_sync_en"
    names += " throttle_level"


BlackholeComputeKernelConfig = DeviceComputeKernelConfig = WormholeComputeKernelConfig


def init_device_compute_kernel_config(
    arch: Arch, device_kernel_config: Config | None = None, **settings: Any
) -> Config:
    return device_kernel_config or WormholeComputeKernelConfig(**settings)


class MatmulMultiCoreReuseProgramConfig(Config):
    names = "compute_with_storage_grid_size in0_block_w out_subblock_h out_subblock_w per_core_M"
    names += " per_core_N allowed_worker_cores"


class MatmulMultiCoreReuseMultiCastProgramConfig(Config):
    names = MatmulMultiCoreReuseProgramConfig.names
    names += " out_block_h out_block_w transpose_mcast fused_activation fuse_batch"


class MatmulMultiCoreReuseMultiCast1DProgramConfig(Config):
    names = MatmulMultiCoreReuseProgramConfig.names
    names += " out_block_h out_block_w fused_activation fuse_batch mcast_in0 gather_in0 hop_cores"
    names += " num_global_cb_receivers untilize_out stream_in1"


class MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(Config):
    names = "in0_block_w per_core_M per_core_N fused_activation num_workers_per_dram_bank"


class LayerNormDefaultProgramConfig(Config):
    names = "legacy_reduction legacy_rsqrt use_welford"


class SoftmaxDefaultProgramConfig(Config):
    names = ""


class SoftmaxShardedMultiCoreProgramConfig(Config):
    names = "compute_with_storage_grid_size subblock_w block_h block_w"


class LayerNormShardedMultiCoreProgramConfig(Config):
    names = f"{SoftmaxShardedMultiCoreProgramConfig.names} {LayerNormDefaultProgramConfig.names}"
    names += " inplace"


class SDPAProgramConfig(Config):
    names = "compute_with_storage_grid_size sub_core_grids q_chunk_size k_chunk_size max_k_splits"
    names += " exp_approx_mode max_cores_per_head_batch matmul_math_fidelity segmented_accumulation"


class Conv2dConfig(Config):
    names = "weights_dtype activation deallocate_activation reallocate_halo_output shard_layout"
    names += " config_tensors_in_dram act_block_h_override act_block_w_div reshard_if_not_optimal"
    names += " override_sharding_config core_grid transpose_shards output_layout full_inner_dim"
    names += " enable_act_double_buffer enable_weights_double_buffer enable_kernel_stride_folding"
    names += " enable_activation_reuse force_split_reader override_output_sharding_config"
    names += " padding_mode"


class Conv2dSliceConfig(Config):
    names = "slice_type num_slices"


Conv2dL1FullSliceConfig = Conv2dSliceConfig(slice_type=Conv2dL1Full)


def DispatchCoreConfig(type: Any = None, axis: Any = None, fabric_tensix_config: Any = None) -> Any:
    return SimpleNamespace(type=type, axis=axis, fabric_tensix_config=fabric_tensix_config)
