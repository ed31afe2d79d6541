# Shortens the builds for the sanitizers, as CMAKE_PROJECT_INCLUDE. No other build has precompiled
# headers, because ccache does not take what uses them.

function(share_precompiled targets)
  list(POP_FRONT targets first)
  target_precompile_headers(${first} PRIVATE ${ARGN})
  foreach(target ${targets})
    if(TARGET ${target})
      target_precompile_headers(${target} REUSE_FROM ${first})
    endif()
  endforeach()
endfunction()

function(shorten_build)
  # The unit tests spend their time in the busy layers.
  set(busy base crypto table tree leveldb format objects parity encryption storage leaves commit engine)
  set(parsers remote interchange fetching cli)
  set(others history reading replication upkeep integrity erasure transfer jobs keeper mounts fusefs
             client daemon support commands)
  set(common base/result.h <algorithm> <condition_variable> <functional> <map> <memory> <set> <thread>
             <unordered_map> <variant> <vector>)
  share_precompiled("${busy};test_support;packfs_fuzz" ${common})
  share_precompiled("${parsers}" ${common})
  share_precompiled("${others};packfs_tests" packer/engine/writable_volume.h)

  if(PACKFS_TESTS)
    foreach(target ${parsers} ${others} packfs_tests)
      target_compile_options(${target} PRIVATE -O0)
    endforeach()
    # Tracing each comparison for the fuzzers would slow the tests down most of all.
    foreach(target ${busy} test_support packfs_tests)
      target_compile_options(${target} PRIVATE -fno-sanitize-coverage=trace-cmp)
    endforeach()
    # A precompiled header serves only code that is relocatable in the same way as the libraries.
    set_target_properties(packfs_tests packfs_fuzz PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_options(packfs_tests PRIVATE -fPIC)
    target_compile_options(packfs_fuzz PRIVATE -fPIC)
    # The linker keeps the first copy of a template, so the optimised ones must come first.
    list(TRANSFORM busy REPLACE ".+" "$<TARGET_FILE:\\0>")
    set(busy -Wl,--whole-archive ${busy} -Wl,--no-whole-archive)
    target_link_options(packfs_tests PRIVATE ${busy})
    target_link_options(packfs_fuzz PRIVATE ${busy})
  endif()
endfunction()

cmake_language(DEFER CALL shorten_build)
