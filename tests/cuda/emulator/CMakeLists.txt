# The CUDA backend's own sources, compiled for the host against stand-ins for CUDA's libraries.
find_package(Boost REQUIRED COMPONENTS context CONFIG)
file(GLOB stand_ins CONFIGURE_DEPENDS *.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
add_library(tilewise_emulator MODULE ${host_sources} ${kernel_sources} ${stand_ins})
target_include_directories(tilewise_emulator PRIVATE include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(tilewise_emulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(tilewise_emulator PRIVATE tilewise fmt::fmt Boost::context)
target_compile_options(tilewise_emulator PRIVATE ${TILEWISE_WARNINGS} -Wno-unknown-pragmas -O1
                                                 -ffp-contract=off -fno-strict-aliasing)
# PyTorch loads the real libraries, whose symbols must not win.
target_link_options(tilewise_emulator PRIVATE LINKER:-Bsymbolic LINKER:--no-undefined)

# With this folder on the library path, a program finds the emulator where the backend would be.
set_target_properties(tilewise_emulator PROPERTIES OUTPUT_NAME tilewise_cuda)
add_custom_command(TARGET tilewise_emulator POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:tilewise> $<TARGET_SONAME_FILE_NAME:tilewise>)
add_custom_command(TARGET tilewise_emulator POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_DIR:tilewise>/libtilewise_mpi.so libtilewise_mpi.so)
