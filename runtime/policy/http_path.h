/*
 * The path of a request, in the forms in which it is judged. Pure.
 *
 * Servers disagree about paths: one takes %2F for a slash and another for part of a name, and some
 * drop what follows a semicolon. So a path has two readings, and the rules must allow both. One
 * that could be read in yet other ways has a hazard, and is refused wherever paths matter.
 */
#pragma once

#include "base/arena.h"

enum { CORRAL_HTTP_PATH_MAX = 8 << 10 };

struct corral_http_path {
    /*
     * What is sent. Unreserved characters are decoded, other escapes are in capitals, what a URL
     * cannot hold is escaped, and there are no dot segments or doubled slashes.
     */
    const char *normal;
    /* The same, with slashes and other punctuation decoded too, and without ";parameters". */
    const char *loose;
    const char *hazard; /* A clause about the request, or NULL. */
};

/* `text` starts with a slash, and has no query. Check the arena afterwards. */
struct corral_http_path corral_http_path_read(struct corral_arena *arena, const char *text,
                                              size_t length);
