file(GLOB sources CONFIGURE_DEPENDS cli/*.c)
add_executable(corral ${sources})
target_link_libraries(corral PRIVATE corral-server)
target_compile_options(corral PRIVATE ${CORRAL_COMPACT})

add_executable(corral-ferry ferry/main.c)
target_link_libraries(corral-ferry PRIVATE corral-network)
add_dependencies(corral corral-ferry)

# Loading the C library would be a tenth of its whole run.
file(GLOB sources CONFIGURE_DEPENDS bwrap/*.c)
add_executable(corral-bwrap ${sources})
target_link_libraries(corral-bwrap PRIVATE corral-launch)
target_compile_options(corral-bwrap PRIVATE ${CORRAL_COMPACT})
check_linker_flag(C -static-pie CORRAL_LINKS_STATICALLY)
if(CORRAL_LINKS_STATICALLY AND NOT CORRAL_SANITIZE AND NOT CORRAL_FUZZ)
    target_link_options(corral-bwrap PRIVATE -static-pie)
endif()

set_target_properties(corral corral-bwrap corral-ferry PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS corral corral-bwrap)
install(TARGETS corral-ferry DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/corral)
add_subdirectory(apparmor)
add_subdirectory(completions)
if(NOT CORRAL_SANITIZE AND NOT CORRAL_FUZZ)
    add_subdirectory(man)
endif()

if(CORRAL_BENCHMARKS OR CORRAL_TESTS)
    foreach(name opens patterns race records)
        add_executable(corral-${name} benchmarks/${name}.c)
        target_link_libraries(corral-${name} PRIVATE corral-audit corral-secrets)
        set_target_properties(corral-${name} PROPERTIES
            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    endforeach()
endif()
