# The library, its header and the command, for C programs.

include(CMakePackageConfigHelpers)

set_target_properties(feedline PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(feedline_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

install(TARGETS feedline EXPORT feedline)
install(TARGETS feedline_cli ${modules})
install(FILES include/feedline.h TYPE INCLUDE)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/feedline)
install(EXPORT feedline FILE feedline-config.cmake NAMESPACE feedline:: DESTINATION ${cmake_folder})
write_basic_package_version_file(feedline-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/feedline-config-version.cmake DESTINATION ${cmake_folder})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/feedline.pc.in feedline.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/feedline.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
