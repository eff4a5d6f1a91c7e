# This folder builds by itself against an installed Tilewise:
#   cmake -S examples/backend -B build/backend -DCMAKE_PREFIX_PATH=<prefix>
cmake_minimum_required(VERSION 3.22)
project(compensated LANGUAGES CXX)

find_package(tilewise REQUIRED)

add_library(compensated MODULE compensated.cpp)
target_link_libraries(compensated PRIVATE tilewise::tilewise)

add_executable(try_compensated try_compensated.cpp)
target_link_libraries(try_compensated PRIVATE tilewise::tilewise)
