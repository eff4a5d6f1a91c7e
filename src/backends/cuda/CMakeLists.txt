option(TILEWISE_CUDA "Build the CUDA backend if nvcc is found" ON)
if(NOT TILEWISE_CUDA)
  return()
endif()
find_package(CUDAToolkit 12.5 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "nvcc 12.5 or later was not found, so the CUDA backend is not built")
  return()
endif()

file(GLOB host_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)
if(TILEWISE_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/cuda ${PROJECT_BINARY_DIR}/tests/cuda)
endif()
if(TILEWISE_SANITIZE)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # No kernel uses what only sm_90 has, so one PTX serves both, and later cards.
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  string(APPEND CMAKE_CUDA_FLAGS " -arch=compute_80 -code=sm_80,sm_90,compute_80")
endif()
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)

tilewise_add_plugin(cuda ${host_sources} ${kernel_sources})
# Tools that read the compile commands get those of the emulator, which a C++ compiler can follow.
set_target_properties(tilewise_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(tilewise_cuda PRIVATE CUDA::cudart_static CUDA::cublasLt)
# Without contraction, a formula rounds as on the host. The diagnostics are about GCC's pragmas,
# and lambdas whose template parameters are given explicitly.
target_compile_options(
  tilewise_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr;-fmad=false;-diag-suppress=445,1675;-Werror=cross-execution-space-call>")

# A process has only one cuBLASLt. If pip has installed one for PyTorch, that must be it.
set(pip_folders nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib nvidia/cublas/lib)
list(TRANSFORM pip_folders PREPEND $ORIGIN/../ OUTPUT_VARIABLE beside_package)
set_property(TARGET tilewise_cuda APPEND PROPERTY INSTALL_RPATH ${beside_package} ${CUDAToolkit_LIBRARY_DIR})
if(TILEWISE_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  list(TRANSFORM pip_folders PREPEND ${Python_SITELIB}/)
  set_property(TARGET tilewise_cuda PROPERTY BUILD_RPATH ${pip_folders})
endif()
