/*
 * Tells from a client's first bytes what it speaks. Whatever a lenient server might take for HTTP
 * or TLS counts as such, and is then parsed strictly.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum corral_speech {
    CORRAL_SPEECH_UNDECIDED,
    CORRAL_SPEECH_OTHER,
    CORRAL_SPEECH_HTTP,
    CORRAL_SPEECH_TLS,
};

/* TLS, OTHER or UNDECIDED, from the start of the connection. */
enum corral_speech corral_sniff_tls(const uint8_t *data, size_t size);

/* It starts zeroed. */
struct corral_sniffer {
    unsigned words;                /* That have begun, counted up to 3. */
    unsigned length;               /* Of the current word, as far as `word` holds it. */
    char word[sizeof("https://")]; /* In lower case. */
    bool has_usual_method;
    bool prefaces;                /* The method is HTTP/2's PRI. */
    bool has_path;                /* The second word has a slash. */
    bool is_http_without_version; /* If the line ends here. */
};

/* HTTP, OTHER or UNDECIDED, given the next byte of the first line that is not blank. */
enum corral_speech corral_sniff_http(struct corral_sniffer *sniffer, uint8_t byte);
