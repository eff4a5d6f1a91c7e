# Puts into a wheel the licence notices of the libraries that are bundled with it or compiled in.
# They are taken from the copies that the build uses.

set(notices ${SKBUILD_METADATA_DIR}/licenses/third-party)

# The files that match the patterns.
function(tilewise_notice name)
  file(GLOB files LIST_DIRECTORIES false ${ARGN})
  if(NOT files)
    message(WARNING "The licence of ${name} was not found. Add it before you pass this wheel on.")
  endif()
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME file_name)
    # Debian's may be a link to that of another package.
    file(REAL_PATH ${file} file)
    install(FILES ${file} DESTINATION ${notices}/${name} RENAME ${file_name})
  endforeach()
endfunction()

# For a library of `tilewise_require`: that of its download, or else of its Debian package.
function(tilewise_package_notice name package debian_package)
  FetchContent_GetProperties(${package} SOURCE_DIR source)
  if(source)
    tilewise_notice(${name} ${source}/LICENSE* ${source}/NOTICE*)
  else()
    tilewise_notice(${name} /usr/share/doc/${debian_package}/copyright)
  endif()
endfunction()

# For a library that is installed with no licence file: the comment at the top of a header.
function(tilewise_header_notice name)
  set(notice ${PROJECT_BINARY_DIR}/notices/${name}/LICENSE)
  file(GLOB headers ${ARGN})
  foreach(header IN LISTS headers)
    file(READ ${header} text)
    string(FIND "${text}" "\n#" end)
    string(SUBSTRING "${text}" 0 ${end} comment)
    file(WRITE ${notice} "${comment}\n")
  endforeach()
  tilewise_notice(${name} ${notice})
endfunction()

tilewise_package_notice(highway hwy libhwy-dev)
tilewise_package_notice(oneTBB TBB libtbb-dev)
tilewise_package_notice(fmt fmt libfmt-dev)
tilewise_package_notice(nlohmann-json nlohmann_json nlohmann-json3-dev)
tilewise_package_notice(flatbuffers FlatBuffers libflatbuffers-dev)
tilewise_notice(nanobind ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/*)
tilewise_header_notice(robin-map ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h)
if(TARGET tilewise_cuda)
  set(headers ${CUDAToolkit_BIN_DIR}/../include)
  set(sort cub/device/device_radix_sort.cuh)
  tilewise_header_notice(cub ${headers}/${sort} ${headers}/cccl/${sort})
  tilewise_header_notice(cuda-runtime ${headers}/cuda_runtime_api.h)
endif()
