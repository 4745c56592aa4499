/*
 * The assembler copies the files in. CMake supplies their paths, and rebuilds this when they
 * change.
 */
#include "launch/embedded.h"

#define EMBED(name, path)                                          \
    __asm__(".pushsection .rodata\n"                               \
            ".globl " #name ", " #name "_size\n"                   \
            ".hidden " #name ", " #name "_size\n"                  \
            ".balign 8\n" #name ": .incbin \"" path "\"\n"         \
            "1: .balign 4\n" #name "_size: .long 1b - " #name "\n" \
            ".popsection")

EMBED(corral_trampoline, CORRAL_TRAMPOLINE_FILE);
EMBED(corral_filter, CORRAL_FILTERS "/default.bpf");
EMBED(corral_explain_filter, CORRAL_FILTERS "/explain.bpf");
EMBED(corral_serve_filter, CORRAL_FILTERS "/serve.bpf");
