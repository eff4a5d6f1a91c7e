# It needs no torch to build: abi.cpp finds LibTorch's functions at run time.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tilewise_add_plugin(torch ${sources})
target_link_libraries(tilewise_torch PRIVATE ${CMAKE_DL_LIBS})
