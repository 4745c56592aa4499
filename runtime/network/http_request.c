/*
 * Each check returns a flaw, or NULL.
 */
#include "network/http_request.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "policy/http_path.h"

enum { METHOD_MAX = 32 };

/* Sets *ret_rest to the path and query. */
static const char *find_authorities(struct corral_http_head *head,
                                    struct corral_http_request *request, const char **ret_rest)
{
    const char *host = corral_http_head_get(head, "Host"), *rest = head->target;

    if (corral_http_head_count(head, "Host") > 1)
        return "has more than one Host";
    if (host ? !*host : head->minor_version > 0)
        return "has no Host";
    request->authorities[0] = host;

    if (request->connects) {
        request->authorities[1] = rest;
        rest = "";
    } else if (*rest != '/' && !corral_text_is(rest, "*")) {
        const char *start = isalpha((uint8_t)*rest) ? strstr(rest, "://") : NULL;
        if (!start)
            return "has a malformed target";

        start += strlen("://");
        rest = start + strcspn(start, "/?");
        request->authorities[1] = corral_arena_strndup(&head->arena, start, (size_t)(rest - start));
    }
    *ret_rest = rest;
    return NULL;
}

/* A proxy drops the headers that Connection lists, and the next server reads another request. */
static const char *check_connection(const struct corral_http_head *head)
{
    static const char *const needed[] = {"Host", "Content-Length", "Transfer-Encoding"};

    CORRAL_EACH (name, needed)
        if (corral_http_head_lists(head, "Connection", *name))
            return "lists its host or its length under Connection";
    return NULL;
}

/* To CGI and its heirs, an underscore in a name is a hyphen. */
static bool reads_as(const char *name, const char *lower)
{
    for (; *name && *lower; name++, lower++)
        if ((*name == '_' ? '-' : tolower((uint8_t)*name)) != *lower)
            return false;
    return *name == *lower;
}

static const char *check_narrowed(const struct corral_http_head *head,
                                  const struct corral_http_request *request)
{
    static const char *const overrides[] = {"x-http-method-override", "x-http-method",
                                            "x-method-override", "x-original-url", "x-rewrite-url"};

    if (request->connects)
        return "asks for a tunnel, which HTTP rules cannot see into";
    for (const char *at = head->method; *at; at++)
        if (islower((uint8_t)*at))
            return "has a method that is not in capitals";
    if (strchr(head->target, '#'))
        return "has a fragment in its target";
    CORRAL_EACH_IN (field, head->fields, head->n_fields)
        CORRAL_EACH (name, overrides)
            if (reads_as(field->name, *name))
                return "has a header that overrides its method or its path";
    return NULL;
}

void corral_http_request_confine(struct corral_http_head *head, struct corral_http_request *request)
{
    bool gets = corral_text_is(head->method, "GET");

    /* Some clients offer h2c with every request, and do well without it. */
    request->upgrades = gets && corral_http_head_count(head, "Upgrade") == 1 &&
                        strcasecmp(corral_http_head_get(head, "Upgrade"), "websocket") == 0;
    if (!request->upgrades)
        corral_http_head_remove(head, "Upgrade");
    corral_http_head_remove(head, "HTTP2-Settings");

    /* A server that expects no body here would take it for the next request. */
    if ((gets || request->is_head) && request->body.part != CORRAL_BODY_OVER)
        corral_http_head_set(head, "Connection", "close");
}

static void narrow(struct corral_http_head *head, struct corral_http_request *request,
                   const char *query)
{
    if (!corral_text_is(head->target, "*"))
        head->target = corral_arena_printf(&head->arena, "%s%s", request->paths[0], query);
    if (request->authorities[1])
        corral_http_head_set(head, "Host", request->authorities[1]);
    corral_http_request_confine(head, request);
}

static const char *find_paths(struct corral_http_head *head, struct corral_http_request *request,
                              const char *rest, bool narrowed)
{
    size_t length = strcspn(rest, "?");
    struct corral_http_path path = *rest == '/' ? corral_http_path_read(&head->arena, rest, length)
                                                : (struct corral_http_path){"/", "/", NULL};

    if (strlen(head->method) > METHOD_MAX)
        return "has a method of more than 32 letters";
    if (strlen(path.normal) >= CORRAL_HTTP_PATH_MAX)
        return "has a path of 8 KiB or more";
    request->paths[0] = path.normal;
    if (!narrowed)
        return NULL;

    const char *flaw = check_narrowed(head, request) ?: path.hazard;
    if (flaw)
        return flaw;
    request->paths[1] = corral_text_is(path.loose, path.normal) ? NULL : path.loose;
    narrow(head, request, rest + length);
    return NULL;
}

int corral_http_request_examine(struct corral_http_head *head, enum corral_scrutiny scrutiny,
                                struct corral_http_request *ret_request, const char **ret_flaw)
{
    struct corral_http_request request = {
        .is_head = corral_text_is(head->method, "HEAD"),
        .connects = strcasecmp(head->method, "CONNECT") == 0,
        .upgrades = corral_http_head_count(head, "Upgrade") > 0,
    };
    const char *rest = "";
    int r = corral_http_body_expect(head, &request.body, ret_flaw);

    if (r < 0)
        return r;
    const char *flaw = find_authorities(head, &request, &rest) ?: check_connection(head);
    if (!flaw && scrutiny != CORRAL_SCRUTINY_HOSTS)
        flaw = find_paths(head, &request, rest, scrutiny == CORRAL_SCRUTINY_NARROWED);

    if (head->arena.failed)
        return -ENOMEM;
    if (flaw)
        return corral_http_flaw(ret_flaw, flaw);
    *ret_request = request;
    return 0;
}
