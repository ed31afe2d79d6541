add_executable(bench_client client.cpp)
target_link_libraries(bench_client PRIVATE container)
