add_library(bench_data STATIC data_set.cpp)
target_link_libraries(bench_data PUBLIC fmt::fmt)

add_executable(bench_client client.cpp)
target_link_libraries(bench_client PRIVATE bench_data format PkgConfig::FORMATS)

add_executable(bench_library library.cpp)
target_link_libraries(bench_library PRIVATE bench_data library)

add_executable(bench_ceiling ceiling.cpp)
target_link_libraries(bench_ceiling PRIVATE fusefs)

add_executable(bench_slow_source slow_source.cpp)
target_link_libraries(bench_slow_source PRIVATE fmt::fmt PkgConfig::FUSE)
target_compile_definitions(bench_slow_source PRIVATE FUSE_USE_VERSION=312)

find_package(benchmark REQUIRED)
add_executable(bench_engine engine.cpp)
target_link_libraries(bench_engine PRIVATE bench_data engine benchmark::benchmark_main)

add_custom_target(benchmarks DEPENDS packfs bench_client bench_ceiling bench_engine
                                     bench_library bench_slow_source)
