# The library, the command and the extension module, all inside the Python package.

file(GLOB native_sources CONFIGURE_DEPENDS python/native/*.c)
python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI ${native_sources})
target_link_libraries(_native PRIVATE feedline)
target_compile_definitions(feedline_objects PRIVATE FL_EXPORTS_FRONT)

set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
set_target_properties(feedline_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS _native DESTINATION feedline)
install(TARGETS feedline ${modules} DESTINATION feedline/lib)
install(TARGETS feedline_cli DESTINATION feedline/bin)

# `make wheel` bundles these packages' libraries, so their notices must travel with them.
if(FEEDLINE_NOTICES)
  install(DIRECTORY ${FEEDLINE_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
