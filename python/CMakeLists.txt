find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Each header of ops becomes one file of bindings.
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
file(GLOB op_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/tilewise/ops/*.hpp)
set(generator ${CMAKE_CURRENT_SOURCE_DIR}/generate_bindings.py)
foreach(header IN LISTS op_headers)
  cmake_path(GET header STEM family)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated/${family}.cpp)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND ${Python_EXECUTABLE} ${generator} ${header} ${generated}
    DEPENDS ${header} ${generator})
  list(APPEND sources ${generated})
endforeach()

set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewise)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_include_directories(_native PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(_native PRIVATE tilewise fmt::fmt)
target_compile_options(_native PRIVATE ${TILEWISE_WARNINGS} -O2)
target_compile_definitions(_native PRIVATE TILEWISE_VERSION="${PROJECT_VERSION}")
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)

# With these links, the build folder holds a package that can be imported.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} tilewise/*.py
     tilewise/py.typed)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()

nanobind_add_stub(
  _native_stub MODULE _native OUTPUT ${package}/_native.pyi PYTHON_PATH ${package}
  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt INCLUDE_PRIVATE
  DEPENDS _native stub_patterns.txt)
if(TARGET tilewise_mpi)
  add_dependencies(_native_stub tilewise_mpi)
endif()

if(SKBUILD)
  install(TARGETS _native tilewise LIBRARY DESTINATION tilewise)
  install(FILES ${package}/_native.pyi DESTINATION tilewise)
endif()
