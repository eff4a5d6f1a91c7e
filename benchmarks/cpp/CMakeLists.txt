find_package(Threads REQUIRED)

# The physical limit that benchmarks/bench.py compares with. It shares no code with Tilewise.
add_library(machine_limits MODULE machine_limits.cpp)
target_compile_features(machine_limits PRIVATE cxx_std_20)
target_include_directories(machine_limits PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(machine_limits PRIVATE hwy::hwy Threads::Threads)

add_executable(tilewise_bench movement.cpp)
target_link_libraries(tilewise_bench PRIVATE tilewise benchmark::benchmark_main)
