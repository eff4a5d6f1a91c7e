file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilewise_tests ${sources})
target_link_libraries(tilewise_tests PRIVATE tilewise GTest::gtest_main GTest::gmock)
target_compile_options(tilewise_tests PRIVATE ${TILEWISE_WARNINGS})
add_test(NAME tilewise_tests COMMAND tilewise_tests --gtest_brief=1)
add_dependencies(checks tilewise_tests)

# Installs the library, then builds and runs the examples against the installed copy alone.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(
  NAME installed_example
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples/cpp
          ${CMAKE_CURRENT_BINARY_DIR}/installed_example --build-generator ${CMAKE_GENERATOR}
          --build-options -DCMAKE_PREFIX_PATH=${prefix} --test-command split_heads)
add_test(
  NAME installed_backend
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples/backend
          ${CMAKE_CURRENT_BINARY_DIR}/installed_backend --build-generator ${CMAKE_GENERATOR}
          --build-options -DCMAKE_PREFIX_PATH=${prefix}
          --test-command try_compensated libcompensated.so)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed LABELS package)
set_tests_properties(installed_example installed_backend PROPERTIES FIXTURES_REQUIRED installed
                                                                    LABELS package)
