# A plug-in is a module beside the library, which loads it by name when it is first asked for.
function(tilewise_add_plugin name)
  set(target tilewise_${name})
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE tilewise fmt::fmt)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${TILEWISE_WARNINGS}>")
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/src)
  install(TARGETS ${target} LIBRARY DESTINATION $<IF:$<BOOL:${SKBUILD}>,tilewise,${CMAKE_INSTALL_LIBDIR}>)
endfunction()
