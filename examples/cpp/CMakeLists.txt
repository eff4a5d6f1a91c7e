# This folder builds by itself against an installed Tilewise:
#   cmake -S examples/cpp -B build/examples -DCMAKE_PREFIX_PATH=<prefix>
cmake_minimum_required(VERSION 3.22)
project(tilewise_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(tilewise REQUIRED)
endif()

add_executable(split_heads split_heads.cpp)
target_link_libraries(split_heads PRIVATE tilewise::tilewise)
