/*
 * Has the assembler copy a file into the program, as the array `name` and the uint32_t `name_size`.
 * CMake supplies the path, and rebuilds the source when the file changes.
 */
#pragma once

#define CORRAL_EMBED(name, path)                                   \
    __asm__(".pushsection .rodata\n"                               \
            ".globl " #name ", " #name "_size\n"                   \
            ".hidden " #name ", " #name "_size\n"                  \
            ".balign 8\n" #name ": .incbin \"" path "\"\n"         \
            "1: .balign 4\n" #name "_size: .long 1b - " #name "\n" \
            ".popsection")
