# The profile names the program's path, which is not known until `cmake --install --prefix` runs.
install(CODE "
    set(program \"${CMAKE_INSTALL_BINDIR}/corral\")
    set(profile \"${CMAKE_INSTALL_DATADIR}/corral/apparmor/corral\")
    set(template \"${CMAKE_CURRENT_SOURCE_DIR}/corral.in\")")
install(CODE [[
    get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
    get_filename_component(program "${program}" ABSOLUTE BASE_DIR "${prefix}")
    get_filename_component(profile "${profile}" ABSOLUTE BASE_DIR "${prefix}")
    message(STATUS "Installing: $ENV{DESTDIR}${profile}")
    configure_file("${template}" "$ENV{DESTDIR}${profile}" @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${profile}")
]])
