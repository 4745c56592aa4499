/*
 * Keeps together the code and tables that a plain launch never uses. The kernel maps 64 KiB around
 * each page that is touched, so whatever lies between the used parts costs memory and time.
 */
SECTIONS {
    .text.rare : {
        *libcorral-server.a:(.text .text.*)
        *libcorral-broker.a:(.text .text.*)
        *libvterm.a:(.text .text.*)
        *libsodium.a:(.text .text.*)
        *libpcre2-8.a:(.text .text.*)
        *libzstd.a:(.text .text.*)
        *libz.a:(.text .text.*)
    }
} INSERT AFTER .fini;

SECTIONS {
    .rodata.rare : {
        *libsodium.a:(.rodata .rodata.*)
        *libpcre2-8.a:(.rodata .rodata.*)
        *libzstd.a:(.rodata .rodata.*)
        *libz.a:(.rodata .rodata.*)
    }
} INSERT AFTER .rodata;
