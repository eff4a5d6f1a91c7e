#pragma once

// Marks for arithmetic that CUDA kernels share with the host. Constexpr functions need none. The
// second is for long functions, which a kernel calls rather than repeats for each lane.
#ifdef __CUDACC__
#define TILEWISE_PORTABLE __host__ __device__
#define TILEWISE_PORTABLE_CALL __host__ __device__ __noinline__
#else
#define TILEWISE_PORTABLE
#define TILEWISE_PORTABLE_CALL
#endif
