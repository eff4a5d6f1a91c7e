file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(backends/cuda|backends/torch|distributed)/")
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/io/tensorbin.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${generated}/tensorbin_generated.h
                   COMMAND ${FLATC} --cpp -o ${generated} ${schema} DEPENDS ${schema})
add_library(tilewise SHARED ${sources} ${generated}/tensorbin_generated.h)
target_include_directories(tilewise SYSTEM PRIVATE ${generated})
add_library(tilewise::tilewise ALIAS tilewise)

target_compile_features(tilewise PUBLIC cxx_std_20)
target_include_directories(
  tilewise
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilewise PRIVATE hwy::hwy TBB::tbb fmt::fmt nlohmann_json::nlohmann_json
                                       ${FLATBUFFERS_HEADERS} ${CMAKE_DL_LIBS})
set_target_properties(tilewise PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
if(NOT SKBUILD)
  set_target_properties(tilewise PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

# Without contraction, an expression rounds alike on every instruction set. Without errno and
# traps, the compiler may vectorise square roots and selects.
target_compile_options(tilewise PRIVATE ${TILEWISE_WARNINGS} -ffp-contract=off -fno-math-errno
                                        -fno-trapping-math -fno-semantic-interposition)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(tilewise PRIVATE LINKER:-Bsymbolic-functions)
endif()

# The kernels need a baseline with shuffles.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(tilewise PRIVATE -mssse3)
  target_compile_definitions(tilewise PRIVATE "HWY_DISABLED_TARGETS=(~(HWY_SSSE3|HWY_AVX2|HWY_AVX3))")
endif()

# GCC would otherwise move each step of a formula next to its use, and so undo pack-inl.hpp.
target_compile_options(tilewise PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter>)

# Checks on every inlined temporary would make a kernel file take ten minutes to compile. These keep
# the checks of heap accesses and of arithmetic.
if(TILEWISE_SANITIZE)
  file(GLOB_RECURSE kernels *kernels.cpp)
  set(lighter -fno-sanitize=undefined -fsanitize=signed-integer-overflow,shift,integer-divide-by-zero
              -fno-sanitize-address-use-after-scope -U_GLIBCXX_ASSERTIONS)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND lighter --param=asan-stack=0 --param=asan-instrumentation-with-call-threshold=0)
  endif()
  if(TILEWISE_FUZZ)
    list(APPEND lighter -fno-sanitize-coverage=trace-cmp)
  endif()
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "${lighter}")
endif()
