# Run by cpack, to bring the staged files into the form that Debian wants.
if(NOT CPACK_GENERATOR STREQUAL DEB)
    return()
endif()

function(run)
    execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
set(doc ${share}/doc/corral)

file(GLOB pages ${share}/man/*/*)
if(NOT pages)
    message(FATAL_ERROR "The package needs its manual pages: install scdoc, and run cmake again")
endif()

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${doc}/changelog "corral (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
    "  * Built from the source tree.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${date}\n")
run(gzip -9n ${pages} ${doc}/changelog)
file(RENAME ${doc}/LICENSE ${doc}/copyright)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(MAKE_DIRECTORY ${share}/lintian/overrides)
file(COPY_FILE ${CMAKE_CURRENT_LIST_DIR}/lintian-overrides ${share}/lintian/overrides/corral)

# Whatever the builder's umask was.
run(chmod -R u=rwX,go=rX,a-s ${CPACK_TEMPORARY_DIRECTORY})
