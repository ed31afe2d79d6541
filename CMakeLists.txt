cmake_minimum_required(VERSION 3.25)
project(packfs VERSION 0.1.0 LANGUAGES CXX)

option(PACKFS_TESTS "Build the tests and benchmarks" ON)
option(PACKFS_WERROR "Treat warnings as errors" OFF)
set(PACKFS_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers -Werror=unused-result
                    $<$<BOOL:${PACKFS_WERROR}>:-Werror>)
if(PACKFS_SANITIZE)
  add_compile_options(-fsanitize=${PACKFS_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PACKFS_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
find_library(LEVELDB leveldb REQUIRED)
pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

# One library for each folder, which may use only the libraries named here. Linking all of it into
# a program of its own turns a call into a higher layer into a build error.
file(CONFIGURE OUTPUT empty_main.cpp CONTENT "int main() {}\n")
function(packfs_layer folder)
  get_filename_component(name ${folder} NAME)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  if(PACKFS_TESTS)
    add_executable(links_${name} ${PROJECT_BINARY_DIR}/empty_main.cpp)
    target_link_libraries(links_${name} PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,${name}>)
    set_target_properties(links_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY layers)
  endif()
endfunction()

packfs_layer(base fmt::fmt spdlog::spdlog tl::expected Threads::Threads PkgConfig::XXHASH
             PkgConfig::ZSTD)
packfs_layer(index base ${LEVELDB})
packfs_layer(packer/store base)
packfs_layer(packer/log base)
packfs_layer(packer/container index store)
packfs_layer(packer/timeline index store)

if(PACKFS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
