# Uses the system's copy of a library, else downloads a pinned release, else says what to install.
include(FetchContent)

function(tilewise_require package debian_package url)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "OPTIONS")
  find_package(${package} CONFIG QUIET)
  if(${package}_FOUND)
    return()
  endif()
  set(archive ${PROJECT_BINARY_DIR}/downloads/${package}.tar.gz)
  if(NOT EXISTS ${archive})
    message(STATUS "${package} is not installed; downloading ${url}")
    file(DOWNLOAD ${url} ${archive}.part STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 30)
    list(GET status 0 failed)
    if(failed)
      message(FATAL_ERROR "${package} is not installed, and downloading it failed (${status}).\n"
                          "On Debian or Ubuntu: sudo apt-get install ${debian_package}")
    endif()
    file(RENAME ${archive}.part ${archive})
  endif()
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0135 NEW)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  foreach(setting IN LISTS arg_OPTIONS)
    string(REPLACE "=" ";" setting ${setting})
    set(${setting})
  endforeach()
  FetchContent_Declare(${package} URL ${archive})
  FetchContent_MakeAvailable(${package})
endfunction()

# Imported targets are visible only below the directory that found them, so this file is included
# from the top.
tilewise_require(
  hwy libhwy-dev https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
  OPTIONS HWY_ENABLE_TESTS=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_INSTALL=OFF)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
# Arm gets plain NEON alone. SVE's vectors cannot be kept in arrays, and with run-time dispatch GCC
# cannot construct a struct of vectors. Highway 1.0.3 has no other switch for that dispatch.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_compile_definitions("HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)"
                          TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
tilewise_require(
  TBB libtbb-dev https://github.com/uxlfoundation/oneTBB/archive/refs/tags/v2022.0.0.tar.gz
  OPTIONS TBB_TEST=OFF TBB_STRICT=OFF TBBMALLOC_BUILD=OFF TBB_INSTALL=OFF BUILD_SHARED_LIBS=OFF)
tilewise_require(
  fmt libfmt-dev https://github.com/fmtlib/fmt/archive/refs/tags/10.2.1.tar.gz
  OPTIONS FMT_INSTALL=OFF)

tilewise_require(
  nlohmann_json nlohmann-json3-dev https://github.com/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz)

tilewise_require(
  FlatBuffers "libflatbuffers-dev flatbuffers-compiler"
  https://github.com/google/flatbuffers/archive/refs/tags/v24.3.25.tar.gz
  OPTIONS FLATBUFFERS_BUILD_TESTS=OFF FLATBUFFERS_INSTALL=OFF)
if(TARGET flatc)
  set(FLATC flatc)
  set(FLATBUFFERS_HEADERS flatbuffers)
else()
  find_program(FLATC flatc REQUIRED)
  set(FLATBUFFERS_HEADERS flatbuffers::flatbuffers)
endif()

if(TILEWISE_TESTS)
  tilewise_require(
    GTest libgtest-dev https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
    OPTIONS INSTALL_GTEST=OFF)
  tilewise_require(
    benchmark libbenchmark-dev https://github.com/google/benchmark/archive/refs/tags/v1.9.1.tar.gz
    OPTIONS BENCHMARK_ENABLE_TESTING=OFF BENCHMARK_ENABLE_INSTALL=OFF)
endif()

# This waits until the subdirectories have found nanobind and CUDA.
if(SKBUILD)
  cmake_language(DEFER CALL include ${PROJECT_SOURCE_DIR}/cmake/Notices.cmake)
endif()
