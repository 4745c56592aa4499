# The manual, and the Debian package that `cpack` makes in the build folder.
install(DIRECTORY docs/ TYPE DOC PATTERN man EXCLUDE)
install(FILES LICENSE TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The Corral authors <maintainers@corral.invalid>"
    CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs commands that nobody has read in a sandbox")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"A command can write to its workspace and use your toolchains. It cannot see
the rest of your files, reach a host that you have not named, or leave a
process behind, and what it did to the workspace can be undone.

This package has corral, corral-bwrap, which takes bubblewrap's options, and
libcorral with its header and its schema.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_STRIP_FILES ON)

# The AppArmor profile names the program's final path, so the staging folder must be a DESTDIR.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian.cmake)

# dpkg-shlibdeps finds what is linked. It cannot see these, which are loaded when first needed.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libidn2-0, libmount1, libsqlite3-0")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)

set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
