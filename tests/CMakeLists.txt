find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(REMOVE_ITEM support_sources ${test_sources})

add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC GTest::gtest rapidcheck)
foreach(layer base index store log container timeline volume maintenance)
  if(TARGET ${layer})
    target_link_libraries(test_support PUBLIC ${layer})
  endif()
endforeach()

add_executable(packfs_tests ${test_sources})
target_link_libraries(packfs_tests PRIVATE test_support GTest::gtest_main)
add_test(NAME packfs_tests COMMAND packfs_tests)
