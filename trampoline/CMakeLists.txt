# No C library and no sanitizer: the whole program is a few pages, and starts in microseconds.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${CORRAL_WARNINGS}" LINK_OPTIONS "")
string(REGEX REPLACE "-fsanitize[^ ]*|--coverage" "" CMAKE_C_FLAGS "${CMAKE_C_FLAGS}")
set(CMAKE_EXE_LINKER_FLAGS "")

add_executable(corral-init children.c command.c init.c probe.c reaper.c system.c)
set_target_properties(corral-init PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(corral-init PRIVATE
    -Os -ffreestanding -fno-pie -fno-stack-protector -fno-asynchronous-unwind-tables
    -U_FORTIFY_SOURCE)
target_link_options(corral-init PRIVATE
    -static -no-pie -nostdlib -s LINKER:--build-id=none,-z,noexecstack,-z,noseparate-code)
