include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(library SHARED open_store.cpp packfs.cpp)
target_include_directories(library INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(library PRIVATE client)
# It is never unloaded, as threads keep memory of it until they end.
target_link_options(library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--as-needed LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(library PROPERTIES OUTPUT_NAME packfs EXPORT_NAME packfs
                      VERSION ${PROJECT_VERSION} SOVERSION 0
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

cmake_path(SET root /)
cmake_path(RELATIVE_PATH root BASE_DIRECTORY /${CMAKE_INSTALL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE prefix_from_pkgconfig)
configure_file(packfs.pc.in packfs.pc @ONLY)
write_basic_package_version_file(packfs-config-version.cmake COMPATIBILITY AnyNewerVersion)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/packfs)
install(TARGETS library EXPORT packfs-config LIBRARY COMPONENT library NAMELINK_COMPONENT headers)
install(EXPORT packfs-config NAMESPACE packfs:: DESTINATION ${package} COMPONENT headers)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/packfs-config-version.cmake DESTINATION ${package}
        COMPONENT headers)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/packfs.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT headers)
install(FILES packfs.h TYPE INCLUDE COMPONENT headers)
