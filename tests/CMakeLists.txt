find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# GCC takes the files of a unit for headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp model/*.cpp)
list(REMOVE_ITEM support_sources ${test_sources})

add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC erasure jobs GTest::gtest rapidcheck)

add_executable(packfs_tests ${test_sources})
target_link_libraries(packfs_tests PRIVATE test_support daemon GTest::gtest_main)
add_test(NAME packfs_tests COMMAND packfs_tests)

add_executable(store_client packer/objects/remote/store_client.cpp)
target_link_libraries(store_client PRIVATE remote)

add_executable(forge_store packer/integrity/forge_store.cpp)
target_link_libraries(forge_store PRIVATE engine)

add_custom_target(each_file_alone COMMAND_EXPAND_LISTS VERBATIM
                  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/support/each_file_alone.py
                          -std=gnu++${CMAKE_CXX_STANDARD}
                          "-I$<JOIN:$<TARGET_PROPERTY:packfs,INCLUDE_DIRECTORIES>,;-I>"
                          "-D$<JOIN:$<TARGET_PROPERTY:packfs,COMPILE_DEFINITIONS>,;-D>")

add_subdirectory(bench)

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND PACKFS_SANITIZE MATCHES "fuzzer-no-link")
  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_executable(packfs_fuzz ${fuzz_sources})
  target_link_libraries(packfs_fuzz PRIVATE test_support support)
  target_link_options(packfs_fuzz PRIVATE -fsanitize=fuzzer)
endif()
