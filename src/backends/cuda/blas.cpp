// cuBLASLt's matrices are column-major, so it sees each of ours transposed, and is asked for b'a'.

#include "backends/cuda/blas.hpp"

#include "backends/cuda/gpu.hpp"
#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "layout/algebra.hpp"

#include <cublasLt.h>

#include <map>
#include <utility>

namespace tilewise::cuda {
namespace {

/// What NVIDIA advises for Hopper.
constexpr std::uint64_t most_workspace = 32 * mib;
/// Some of its kernels put the batch on a grid axis of 16 bits.
constexpr int64_t most_matrices = 32768;

void check(cublasStatus_t status, std::string_view call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail<DeviceError>("matmul", "{} has failed: {}", call, cublasLtGetStatusString(status));
}

/// A handle belongs to the GPU that was current when it was made.
cublasLtHandle_t handle_of(Device device) {
  static std::mutex mutex;
  static std::map<const Driver*, cublasLtHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[device.driver()];
  if (handle == nullptr) check(cublasLtCreate(&handle), "cublasLtCreate");
  return handle;
}

cudaDataType type_of(DType dtype) {
  if (dtype == bfloat16) return CUDA_R_16BF;
  if (dtype == float16) return CUDA_R_16F;
  return dtype == float64 ? CUDA_R_64F : CUDA_R_32F;
}

/// Each attribute has one type, which `value` must have.
template <class Descriptor, class Attribute, class Value>
void set(cublasStatus_t (*setter)(Descriptor*, Attribute, const void*, std::size_t),
         Descriptor& descriptor, Attribute attribute, Value value) {
  check(setter(&descriptor, attribute, &value, sizeof(value)), "setting an attribute of cuBLASLt");
}

void describe(cublasLtMatrixLayoutOpaque_t& layout, const Matrices& it) {
  check(
      cublasLtMatrixLayoutInit(&layout, type_of(it.dtype), it.is_transposed ? it.rows : it.columns,
                               it.is_transposed ? it.columns : it.rows, it.pitch),
      "cublasLtMatrixLayoutInit");
  set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
      static_cast<std::int32_t>(it.count));
  set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
      it.spacing);
}

std::uint32_t alignment_of(const Matrices& it) {
  return 1U << std::countr_zero<std::uint64_t>(reinterpret_cast<std::uintptr_t>(it.data) |
                                               it.spacing * itemsize(it.dtype) | 256);
}

template <class Scale>
void call(Device device, const Matrices& dst, const Matrices& a, const Matrices& b, Scale kept) {
  constexpr bool is_wide = std::is_same_v<Scale, double>;
  cublasLtMatmulDescOpaque_t product{};
  // Not CUBLAS_COMPUTE_32F_FAST_TF32, which would round float32 operands to 11 bits.
  check(cublasLtMatmulDescInit(&product, is_wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                               type_of(dtype_of<Scale>())),
        "cublasLtMatmulDescInit");
  const auto turn = [](const Matrices& it) -> std::int32_t {
    return it.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  set(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA, turn(b));
  set(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSB, turn(a));
  cublasLtMatrixLayoutOpaque_t left{};
  cublasLtMatrixLayoutOpaque_t right{};
  cublasLtMatrixLayoutOpaque_t result{};
  describe(left, b);
  describe(right, a);
  describe(result, dst);

  cublasLtMatmulPreferenceOpaque_t wishes{};
  check(cublasLtMatmulPreferenceInit(&wishes), "cublasLtMatmulPreferenceInit");
  const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    set(cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
  };
  wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace);
  // The other schemes round the parts of a split sum to the result's dtype.
  wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
       std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(b));
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(a));
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(dst));
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(dst));

  const Current current(device);
  auto* const handle = handle_of(device);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(handle, &product, &left, &right, &result, &result, &wishes,
                                       1, &best, &found),
        "cublasLtMatmulAlgoGetHeuristic");
  if (found == 0) check(CUBLAS_STATUS_NOT_SUPPORTED, "cublasLtMatmulAlgoGetHeuristic");
  const Storage workspace(best.workspaceSize, device);
  const Scale one = 1;
  check(cublasLtMatmul(handle, &product, &one, b.data, &left, a.data, &right, &kept, dst.data,
                       &result, dst.data, &result, &best.algo, workspace.data(), workspace.size(),
                       cudaStreamLegacy),
        "cublasLtMatmul");
}

}  // namespace

std::optional<Matrices> Matrices::of(const primitives::Operand& operand) {
  const Ints sizes = operand.view.extents();
  const int64_t rows = sizes[sizes.size() - 2];
  const int64_t columns = sizes.back();
  const int64_t count = operand.view.volume() / rows / columns;
  const std::optional<View> view = reshape_view(operand.view, {count, rows, columns}, false);
  if (!view || !std::ranges::all_of(view->axes, &Axis::is_plain) || view->axes[0].stride() < 0)
    return std::nullopt;
  for (const bool is_transposed : {false, true}) {
    const Axis& along = view->axes[is_transposed ? 1 : 2];
    const Axis& across = view->axes[is_transposed ? 2 : 1];
    const int64_t pitch = across.extent > 1 ? across.stride() : along.extent;
    if ((along.extent > 1 && along.stride() != 1) || pitch < along.extent) continue;
    return Matrices{operand.storage->data() + view->base * itemsize(operand.dtype),
                    operand.dtype,
                    count,
                    rows,
                    columns,
                    is_transposed,
                    pitch,
                    view->axes[0].stride()};
  }
  return std::nullopt;
}

void multiply_floats(Device device, Matrices dst, Matrices a, Matrices b, bool adds) {
  int64_t left = dst.count;
  if (b.spacing == 0 && a.is_stacked() && dst.is_stacked()) {
    a.rows = dst.rows *= std::exchange(left, 1);
    a.spacing = dst.spacing = 0;
  }
  while (true) {
    dst.count = a.count = b.count = std::min(left, most_matrices);
    dst.dtype == float64 ? call<double>(device, dst, a, b, adds ? 1 : 0)
                         : call<float>(device, dst, a, b, adds ? 1 : 0);
    left -= dst.count;
    if (left == 0) return;
    for (Matrices* it : {&dst, &a, &b}) it->data += it->count * it->spacing * itemsize(it->dtype);
  }
}

}  // namespace tilewise::cuda
