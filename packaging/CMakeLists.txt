include(GNUInstallDirs)

install(TARGETS packfs)
# mount(8) names the helper after the type, which fstab may give either way.
foreach(type packfs fuse.packfs)
  install(PROGRAMS mount.packfs TYPE SBIN RENAME mount.${type})
  install(FILES mount.packfs.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 RENAME mount.${type}.8)
endforeach()
install(PROGRAMS umount.fuse.packfs TYPE SBIN)
install(FILES umount.fuse.packfs.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES packfs@.service DESTINATION lib/systemd/system)
install(PROGRAMS packfs-generator DESTINATION lib/systemd/system-generators)
install(FILES alerts.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/packfs)
install(FILES ../README.md ../LICENSE TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)

set(manual ${CMAKE_CURRENT_BINARY_DIR}/manual)
install(CODE "
  file(REMOVE_RECURSE \"${manual}\")
  execute_process(COMMAND \"$<TARGET_FILE:packfs>\" manual \"${manual}\" COMMAND_ERROR_IS_FATAL ANY)")
install(DIRECTORY ${manual}/ TYPE DATA)
