add_subdirectory(emulator)

# It runs on a GPU if it is started by itself, and here on the emulator.
add_executable(tilewise_cuda_tests kernels_test.cpp)
target_link_libraries(tilewise_cuda_tests PRIVATE tilewise GTest::gtest_main)
target_compile_options(tilewise_cuda_tests PRIVATE ${TILEWISE_WARNINGS} -O1)
add_dependencies(tilewise_cuda_tests tilewise_emulator)
add_test(NAME emulated_kernels COMMAND tilewise_cuda_tests --gtest_brief=1)
set_tests_properties(emulated_kernels PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:tilewise_emulator>)
add_dependencies(checks tilewise_cuda_tests)
