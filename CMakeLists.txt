cmake_minimum_required(VERSION 3.22)
project(
  tilewise
  VERSION 0.1.0
  DESCRIPTION "Tensors of any rank, row-major or in tiles, at the speed of memory"
  LANGUAGES CXX)

option(TILEWISE_PYTHON "Build the Python extension" OFF)
option(TILEWISE_TESTS "Build the C++ tests, benchmarks and examples" OFF)
option(TILEWISE_SANITIZE "Build with ASan and UBSan" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
set(TILEWISE_WARNINGS -Wall -Wextra -Wno-missing-field-initializers)
if(TILEWISE_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(src)
if(TILEWISE_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWISE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(benchmarks/cpp)
  add_subdirectory(examples/cpp)
endif()
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
