# This folder builds by itself against an installed Tilewise. On Debian or Ubuntu it also needs
# libcli11-dev, libfmt-dev, libpcre2-dev and nlohmann-json3-dev.

cmake_minimum_required(VERSION 3.22)
project(tilewise_gpt2 LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(tilewise REQUIRED)
  find_package(fmt REQUIRED)
  find_package(nlohmann_json REQUIRED)
endif()
find_package(CLI11 REQUIRED)
find_library(PCRE2 pcre2-8 REQUIRED)

add_executable(gpt2 train.cpp tokenizer.cpp)
target_link_libraries(gpt2 PRIVATE tilewise::tilewise CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json ${PCRE2})
target_compile_options(gpt2 PRIVATE ${TILEWISE_WARNINGS} -O1)
