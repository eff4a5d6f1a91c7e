add_library(fuzz_targets OBJECT against_reference.cpp compare.cpp draw.cpp files.cpp ops.cpp
                                programs.cpp)
target_link_libraries(fuzz_targets PUBLIC tilewise fmt::fmt)
target_compile_options(fuzz_targets PUBLIC ${TILEWISE_WARNINGS})
target_compile_definitions(fuzz_targets PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

add_executable(seeded_fuzz seeded_test.cpp)
target_link_libraries(seeded_fuzz PRIVATE fuzz_targets GTest::gtest_main)
add_test(NAME seeded_fuzz COMMAND seeded_fuzz --gtest_brief=1)
add_dependencies(checks seeded_fuzz)

if(TILEWISE_FUZZ)
  # The library's paths guide the search, not those of the checks.
  target_compile_options(fuzz_targets PRIVATE -fno-sanitize=fuzzer-no-link)
  add_executable(fuzzer libfuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
