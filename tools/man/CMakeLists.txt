# A page is its prose, from docs/man, around a reference that is made from the thing itself.
find_program(AWK NAMES awk mawk gawk)
find_program(SCDOC scdoc)
if(NOT AWK OR NOT SCDOC)
    message(WARNING "There will be no manual pages: they need scdoc and awk")
    return()
endif()

# corral_page(NAME SECTION SOURCE): NAME.awk makes the reference from the file SOURCE.
function(corral_page name section source)
    set(page ${name}.${section})
    set(prose ${PROJECT_SOURCE_DIR}/docs/man/${page}.scd)
    set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/page.awk ${CMAKE_CURRENT_SOURCE_DIR}/${name}.awk)
    list(TRANSFORM scripts PREPEND "-f" OUTPUT_VARIABLE script_options)

    add_custom_command(
        OUTPUT ${page} ${page}.scd
        COMMAND ${AWK} -v source=${source} -v version=${PROJECT_VERSION} ${script_options} ${prose}
            > ${page}.scd
        COMMAND ${SCDOC} < ${page}.scd > ${page}
        DEPENDS ${source} ${scripts} ${prose}
        VERBATIM)
    target_sources(corral-pages PRIVATE ${page})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}
        DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

# A cross-build runs these in its emulator.
add_custom_command(OUTPUT corral.help COMMAND corral help --all > corral.help DEPENDS corral)
add_custom_command(OUTPUT bwrap.help COMMAND corral-bwrap --help > bwrap.help DEPENDS corral-bwrap)

add_custom_target(corral-pages ALL)
corral_page(corral 1 ${CMAKE_CURRENT_BINARY_DIR}/corral.help)
corral_page(corral-bwrap 1 ${CMAKE_CURRENT_BINARY_DIR}/bwrap.help)
corral_page(libcorral 3 ${PROJECT_SOURCE_DIR}/runtime/client/include/corral.h)
corral_page(corral-policy 5 ${PROJECT_SOURCE_DIR}/proto/corral/policy.proto)
