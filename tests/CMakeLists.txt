find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# GCC takes the files of a unit for headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp model/*.cpp)
list(REMOVE_ITEM support_sources ${test_sources})

add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC integrity jobs GTest::gtest rapidcheck)

add_executable(packfs_tests ${test_sources})
target_link_libraries(packfs_tests PRIVATE test_support daemon GTest::gtest_main)
add_test(NAME packfs_tests COMMAND packfs_tests)

add_executable(store_client packer/objects/remote/store_client.cpp)
target_link_libraries(store_client PRIVATE remote)

add_executable(forge_store packer/integrity/forge_store.cpp)
target_link_libraries(forge_store PRIVATE engine)

# A unity build hides a missing include, so this target parses each file of the product alone. A
# header is covered by its source file if that includes it first, and otherwise gets one.
set(patterns base index packer fusefs tools)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
list(TRANSFORM patterns APPEND /*.h OUTPUT_VARIABLE header_patterns)
list(TRANSFORM patterns APPEND /*.cpp)
file(GLOB_RECURSE lone_sources CONFIGURE_DEPENDS ${patterns})
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${header_patterns})
foreach(header ${headers})
  string(REGEX REPLACE "h$" cpp source ${PROJECT_SOURCE_DIR}/${header})
  set(first "")
  if(EXISTS ${source})
    file(STRINGS ${source} first REGEX "^#include" LIMIT_COUNT 1)
  endif()
  if(NOT first STREQUAL "#include \"${header}\"")
    file(CONFIGURE OUTPUT alone/${header}.cpp CONTENT "#include \"${header}\"\n")
    list(APPEND lone_sources ${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.cpp)
  endif()
endforeach()
add_library(each_file_alone OBJECT EXCLUDE_FROM_ALL ${lone_sources})
set_target_properties(each_file_alone PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF
                                                 OPTIMIZE_DEPENDENCIES ON)
target_compile_options(each_file_alone PRIVATE -fsyntax-only -w)
target_link_libraries(each_file_alone PRIVATE commands)
add_subdirectory(bench)

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND PACKFS_SANITIZE MATCHES "fuzzer-no-link")
  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_executable(packfs_fuzz ${fuzz_sources})
  target_link_libraries(packfs_fuzz PRIVATE test_support support)
  target_link_options(packfs_fuzz PRIVATE -fsanitize=fuzzer)
endif()
