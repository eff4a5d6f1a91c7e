// The part of cuBLASLt that the backend calls, as plain loops that refuse what its manual forbids.

#include "core/cast.hpp"
#include "emulator.hpp"

#include <tilewise/dtype.hpp>

#include <cublasLt.h>

#include <map>

namespace {

using namespace tilewise;
using std::int64_t;

/// Column-major.
struct Layout {
  DType dtype;
  int64_t rows, columns, pitch;
  std::int32_t count = 1;
  int64_t spacing = 0;

  bool is_valid() const {
    return rows > 0 && columns > 0 && pitch >= rows && count > 0 && spacing >= 0;
  }
  int64_t place(int64_t matrix, int64_t row, int64_t column, bool turned) const {
    return (matrix * spacing + (turned ? row * pitch + column : column * pitch + row)) *
           itemsize(dtype);
  }
};

struct Product {
  bool is_wide;
  std::int32_t turns_a = CUBLAS_OP_N, turns_b = CUBLAS_OP_N;
};

/// The descriptors are opaque bytes, with room for ours.
template <class Own, class Opaque>
Own& as(Opaque* opaque) {
  static_assert(sizeof(Own) <= sizeof(Opaque));
  return *reinterpret_cast<Own*>(opaque);
}

cublasStatus_t status_of(bool is_valid) {
  return is_valid ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t size) {
  if (size == sizeof(T)) field = load<T>(value);
  return status_of(size == sizeof(T));
}

double value_at(const void* data, int64_t place, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() {
    return cast<double>(load<T>(static_cast<const std::byte*>(data) + place));
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): cuBLASLt's own names.
extern "C" {

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an invalid value"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t /*size*/,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t pitch) {
  static const std::map<cudaDataType, DType> dtypes{
      {CUDA_R_32F, float32}, {CUDA_R_64F, float64}, {CUDA_R_16F, float16}, {CUDA_R_16BF, bfloat16}};
  as<Layout>(layout) = {dtypes.at(type), static_cast<int64_t>(rows), static_cast<int64_t>(columns),
                        pitch};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t size) {
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return assign(as<Layout>(layout).count, value, size);
  if (attribute != CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return CUBLAS_STATUS_NOT_SUPPORTED;
  return assign(as<Layout>(layout).spacing, value, size);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t product, size_t /*size*/,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  as<Product>(product) = {compute == CUBLAS_COMPUTE_64F};
  return status_of(compute == CUBLAS_COMPUTE_64F
                       ? scale == CUDA_R_64F
                       : compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t size) {
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA)
    return assign(as<Product>(product).turns_a, value, size);
  if (attribute != CUBLASLT_MATMUL_DESC_TRANSB) return CUBLAS_STATUS_NOT_SUPPORTED;
  return assign(as<Product>(product).turns_b, value, size);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t /*wishes*/,
                                                     size_t /*size*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t /*wishes*/,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* /*value*/, size_t size) {
  return status_of(size == (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
                                ? sizeof(uint64_t)
                                : sizeof(uint32_t)));
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t left,
    cublasLtMatrixLayout_t right, cublasLtMatrixLayout_t /*added*/, cublasLtMatrixLayout_t result,
    cublasLtMatmulPreference_t /*wishes*/, int /*wanted*/,
    cublasLtMatmulHeuristicResult_t* /*results*/, int* found) {
  const auto& [is_wide, turns_a, turns_b] = as<Product>(product);
  const Layout& a = as<Layout>(left);
  const Layout& b = as<Layout>(right);
  const Layout& d = as<Layout>(result);
  const auto [m, k] =
      turns_a == CUBLAS_OP_T ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
  const auto [depth, n] =
      turns_b == CUBLAS_OP_T ? std::pair(b.columns, b.rows) : std::pair(b.rows, b.columns);
  *found = a.dtype == b.dtype && is_wide == (a.dtype == float64) &&
                   (d.dtype == a.dtype || (d.dtype == float32 && !is_wide))
               ? 1
               : 0;
  return status_of(a.is_valid() && b.is_valid() && d.is_valid() && a.count == d.count &&
                   b.count == d.count && m == d.rows && n == d.columns && k == depth);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* a_data, cublasLtMatrixLayout_t left,
                              const void* b_data, cublasLtMatrixLayout_t right, const void* beta,
                              const void* c_data, cublasLtMatrixLayout_t added, void* d_data,
                              cublasLtMatrixLayout_t result,
                              const cublasLtMatmulAlgo_t* /*algorithm*/, void* /*workspace*/,
                              size_t /*size*/, cudaStream_t /*stream*/) {
  const Product& how = as<Product>(product);
  const Layout& a = as<Layout>(left);
  const Layout& b = as<Layout>(right);
  const Layout& d = as<Layout>(result);
  const int64_t depth = how.turns_a == CUBLAS_OP_T ? a.rows : a.columns;
  const double gain = value_at(alpha, 0, how.is_wide ? float64 : float32);
  const double kept = value_at(beta, 0, how.is_wide ? float64 : float32);
  emulator::on_device([&] {
    for (int64_t matrix = 0; matrix < d.count; ++matrix) {
      for (int64_t i = 0; i < d.rows * d.columns; ++i) {
        const int64_t row = i % d.rows;
        const int64_t column = i / d.rows;
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += value_at(a_data, a.place(matrix, row, k, how.turns_a == CUBLAS_OP_T), a.dtype) *
                 value_at(b_data, b.place(matrix, k, column, how.turns_b == CUBLAS_OP_T), b.dtype);
        }
        const int64_t place = d.place(matrix, row, column, false);
        sum = gain * sum + (kept != 0 ? kept * value_at(c_data, place, d.dtype) : 0);
        visit_dtype(d.dtype, [&]<class T>() {
          store(static_cast<std::byte*>(d_data) + place, cast<T>(sum));
        });
      }
    }
  });
  return status_of(added == result);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
