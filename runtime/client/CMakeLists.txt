include(CMakePackageConfigHelpers)

# Everything is found from the library's own folder, so an install can be moved.
file(RELATIVE_PATH libdir_to_bindir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
file(RELATIVE_PATH libdir_to_includedir
    ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/libcorral.map)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/corral)

# A distribution's archives are not built for use in a shared library. So ours are named as files,
# which leaves out the archives that they bring along, and the shared forms take their place.
pkg_check_modules(SHARED REQUIRED IMPORTED_TARGET jansson libprotobuf-c nettle)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(corral-client SHARED ${sources})
target_link_libraries(corral-client PRIVATE
    $<TARGET_FILE:corral-base> $<TARGET_FILE:corral-proto> PkgConfig::SHARED ${CMAKE_DL_LIBS})
add_dependencies(corral-client corral-base)
target_include_directories(corral-client SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/proto)
target_compile_definitions(corral-client PRIVATE CORRAL_LIBDIR_TO_BINDIR="${libdir_to_bindir}")
target_include_directories(corral-client PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(corral-client PRIVATE
    LINKER:--version-script=${version_script},--no-undefined-version,--exclude-libs=ALL)
set_target_properties(corral-client PROPERTIES
    OUTPUT_NAME corral
    EXPORT_NAME corral
    VERSION ${PROJECT_VERSION}
    SOVERSION 0
    LINK_DEPENDS ${version_script}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

configure_file(corral.pc.in corral.pc @ONLY)
configure_package_config_file(corral-config.cmake.in corral-config.cmake
    INSTALL_DESTINATION ${config_folder})
write_basic_package_version_file(corral-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS corral-client EXPORT corral-targets)
install(EXPORT corral-targets NAMESPACE corral:: DESTINATION ${config_folder})
install(FILES include/corral.h TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/corral.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES
    ${CMAKE_CURRENT_BINARY_DIR}/corral-config.cmake
    ${CMAKE_CURRENT_BINARY_DIR}/corral-config-version.cmake
    DESTINATION ${config_folder})

# corral_host(NAME SOURCE): a program in bin/ that uses the library beside it, wherever bin/ is.
function(corral_host name source)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE corral-client)
    set_target_properties(${name} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
        BUILD_RPATH_USE_ORIGIN ON)
endfunction()

if(CORRAL_BENCHMARKS OR CORRAL_TESTS)
    corral_host(corral-hosts ${PROJECT_SOURCE_DIR}/tools/benchmarks/hosts.c)
    corral_host(corral-keys ${PROJECT_SOURCE_DIR}/tools/benchmarks/keys.c)
    target_link_libraries(corral-keys PRIVATE corral-base)
endif()
if(CORRAL_TESTS)
    corral_host(corral-example ${PROJECT_SOURCE_DIR}/tools/clients/c/example.c)
endif()
