# The collectives and the rules of sharding are part of the library. Only the plug-in links to MPI.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(tilewise PRIVATE ${sources})

option(TILEWISE_MPI "Build the plug-in for MPI, if that is installed" ON)
if(TILEWISE_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3.0 QUIET COMPONENTS CXX)
endif()
if(TILEWISE_MPI AND MPI_CXX_FOUND)
  tilewise_add_plugin(mpi mpi/plugin.cpp)
  target_link_libraries(tilewise_mpi PRIVATE MPI::MPI_CXX)
  # A cluster's MPI is seldom in the system's folders.
  set_target_properties(tilewise_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
else()
  message(STATUS "Building without MPI (libopenmpi-dev): each program is a world of one")
endif()
