# Compiling a filter takes longer than a whole launch, so it is done here, once.
add_executable(corral-compile-filter compile.c default.c)
target_link_libraries(corral-compile-filter PRIVATE PkgConfig::SECCOMP)

add_custom_command(
    OUTPUT default.bpf
    COMMAND corral-compile-filter ${CMAKE_SYSTEM_PROCESSOR} default.bpf
    DEPENDS corral-compile-filter)
add_custom_target(corral-filters DEPENDS default.bpf)
