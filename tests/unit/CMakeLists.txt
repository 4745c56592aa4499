pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(unit-tests ${sources})
target_link_libraries(unit-tests PRIVATE corral-session corral-network corral-client PkgConfig::CRITERION
    PkgConfig::SECCOMP)
set_target_properties(unit-tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
add_dependencies(unit-tests corral)

# Nothing refers to the sections that list the tests. Without them Criterion runs none, and passes.
target_link_options(unit-tests PRIVATE LINKER:--no-gc-sections)
