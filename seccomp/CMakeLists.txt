# Compiling a filter takes longer than a whole launch, so it is done here, once.
add_executable(corral-compile-filter aide.c compile.c default.c ferry.c forbid.c trap.c)
target_link_libraries(corral-compile-filter PRIVATE PkgConfig::SECCOMP)

set(filters aide default execs explain ferry no_binding no_execs no_sockets serve sockets)
foreach(name ${filters})
    add_custom_command(
        OUTPUT ${name}.bpf
        COMMAND corral-compile-filter ${CMAKE_SYSTEM_PROCESSOR} ${name} ${name}.bpf
        DEPENDS corral-compile-filter)
endforeach()
list(TRANSFORM filters APPEND .bpf)
add_custom_target(corral-filters DEPENDS ${filters})
