/*
 * srt's hosts as rules. In Corral the rule for the narrowest hosts wins, and in srt any denial
 * does. So a grant that a wider denial covers is left out, or gets a denial as narrow as itself.
 */
#include <string.h>

#include "base/schema.h"
#include "base/text.h"
#include "policy/hosts.h"
#include "policy/network_rule.h"
#include "policy/policy.h"
#include "policy/rules.h"
#include "tools/cli/srt.h"

struct domain {
    const char *place;
    struct corral_hosts hosts;
    uint16_t port;    /* 0 is all. */
    const char *path; /* If it is for requests. */
    bool reads_only;
};

struct domains {
    struct domain *items;
    size_t count;
};

static int add_domain(struct corral_srt *srt, struct domains *list, const char *text,
                      struct domain domain)
{
    static const char *const localhost[] = {"127.0.0.1", "::1"};
    char *host;

    if (corral_network_split(srt->arena, text, &host, &domain.port, srt->err) < 0 ||
        corral_hosts_parse(srt->arena, host, &domain.hosts, srt->err) < 0)
        return corral_srt_blame(srt, domain.place);
    if (domain.hosts.kind != CORRAL_HOSTS_LOOPBACK) {
        CORRAL_APPEND(srt->arena, list->items, list->count, domain);
        return 0;
    }

    /* In a rule "localhost" is all of 127.0.0.0/8, and would lose to any one address in it. */
    CORRAL_EACH (address, localhost) {
        if (corral_hosts_parse(srt->arena, *address, &domain.hosts, srt->err) < 0)
            return corral_error_code(srt->err);
        CORRAL_APPEND(srt->arena, list->items, list->count, domain);
    }
    return 0;
}

static int read_domains(struct corral_srt *srt, const char *key, struct domains *list)
{
    CORRAL_SRT_EACH (item, srt, key) {
        const char *text = json_string_value(item.value);

        if (add_domain(srt, list, text, (struct domain){.place = item.place}) < 0)
            return corral_error_code(srt->err);
        if (strchr(text, '/') || (*text != '[' && strchr(text, ':') != strrchr(text, ':')))
            return corral_srt_invalid(srt, item.place, "this is not a domain",
                                      "give a name or one address, with IPv6 in brackets");
    }
    return 0;
}

/* A rule has a star only at its start, so "*-upload.example.com" becomes "*.example.com". */
static const char *widen(struct corral_srt *srt, const char *host)
{
    const char *star = strrchr(host, '*');

    return star ? corral_arena_printf(srt->arena, "*%s", star + strcspn(star, ".:")) : host;
}

/*
 * srt matches a request's path in any letter case, and lets a denial win at any depth. HTTP rules
 * do neither, so only a plain grant is carried over, and anything else closes its host.
 */
static int read_requests(struct corral_srt *srt, const char *key, struct domains *granted,
                         struct domains *denied)
{
    CORRAL_SRT_EACH (item, srt, key) {
        const char *text = json_string_value(json_object_get(item.value, "path") ?: item.value);
        const char *path = strchrnul(text, '/');
        const char *host = corral_arena_strndup(srt->arena, text, (size_t)(path - text));
        struct domain domain = {.place = item.place};
        bool carried = granted && json_is_string(item.value) && !strpbrk(path, "*?[") &&
                       corral_srt_get(srt, "network.tlsTerminate");

        if (carried) {
            domain.path = path;
            domain.reads_only = corral_text_is(key, "network.allowRead");
        } else {
            host = widen(srt, host);
            corral_srt_gap(
                srt, item.place, CORRAL_SRT_STRICTER,
                corral_arena_printf(srt->arena,
                                    "all of %s is denied, since only a plain grant under "
                                    "tlsTerminate has an HTTP rule like it",
                                    host));
        }
        if (add_domain(srt, carried ? granted : denied, host, domain) < 0)
            return corral_error_code(srt->err);
    }
    return 0;
}

static bool covers(const struct corral_hosts *wide, const struct corral_hosts *narrow)
{
    if (wide->kind == CORRAL_HOSTS_ALL || corral_text_is(wide->text, narrow->text))
        return true;
    return wide->kind == CORRAL_HOSTS_BELOW && narrow->kind != CORRAL_HOSTS_RANGE &&
           corral_hosts_cover_name(wide, narrow->text);
}

static int add_rule(struct corral_srt *srt, const struct domain *domain, Corral__Action action)
{
    Corral__NetworkRule *rule = corral_schema_new(srt->arena, &corral__network_rule__descriptor);
    Corral__HttpRule *http = corral_schema_new(srt->arena, &corral__http_rule__descriptor);

    if (!rule || !http)
        return CORRAL_FAIL_MEMORY(srt->err);
    rule->host = domain->hosts.text;
    rule->action = action;
    if (domain->port)
        CORRAL_APPEND(srt->arena, rule->ports, rule->n_ports, domain->port);
    if (action == CORRAL_ALLOW) /* srt's proxies carry TCP alone. */
        CORRAL_APPEND(srt->arena, rule->ops, rule->n_ops, CORRAL_CONNECT);
    if (domain->path) {
        rule->intercept = true;
        http->path = *domain->path ? (char *)domain->path : "/";
        CORRAL_APPEND(srt->arena, rule->http, rule->n_http, http);
    }
    if (domain->reads_only) {
        CORRAL_APPEND(srt->arena, http->methods, http->n_methods, "GET");
        CORRAL_APPEND(srt->arena, http->methods, http->n_methods, "HEAD");
        corral_srt_gap(srt, domain->place, CORRAL_SRT_WEAKER,
                       "an HTTP rule lets a GET or HEAD carry a body, which srt counts as a write");
    }
    CORRAL_APPEND(srt->arena, srt->network.rules, srt->network.n_rules, rule);
    if (corral_policy_check_network_rule(rule, srt->err) < 0)
        return corral_srt_blame(srt, domain->place);
    return 0;
}

/* Grants the domain, less what the first `count` of `stronger` cover. */
static int grant(struct corral_srt *srt, const struct domain *domain,
                 const struct domains *stronger, size_t count)
{
    if (domain->hosts.kind == CORRAL_HOSTS_ALL)
        return corral_srt_invalid(srt, domain->place, "srt does not allow every host",
                                  "name the hosts");

    CORRAL_EACH_IN (other, stronger->items, count)
        if (covers(&other->hosts, &domain->hosts) &&
            (!other->port || other->port == domain->port)) {
            corral_srt_gap(srt, domain->place, CORRAL_SRT_UNUSED,
                           corral_arena_printf(srt->arena, "%s covers it, and wins", other->place));
            return 0;
        }
    CORRAL_EACH_IN (other, stronger->items, count) {
        struct domain closed = {.place = other->place, .hosts = domain->hosts, .port = other->port};

        if (covers(&other->hosts, &domain->hosts) && !domain->port &&
            !corral_text_is(other->hosts.text, domain->hosts.text) &&
            add_rule(srt, &closed, CORRAL_DENY) < 0)
            return corral_error_code(srt->err);
    }
    return add_rule(srt, domain, CORRAL_ALLOW);
}

static int deny_addresses(struct corral_srt *srt)
{
    CORRAL_SRT_EACH (item, srt, "network.deniedResolvedAddresses") {
        struct domain range = {.place = item.place};

        if (corral_hosts_parse(srt->arena, json_string_value(item.value), &range.hosts, srt->err) <
            0)
            return corral_srt_blame(srt, item.place);
        if (range.hosts.kind != CORRAL_HOSTS_RANGE)
            return corral_srt_invalid(srt, item.place, "this is not an address or a range",
                                      "write one such as 10.0.0.0/8");
        if (add_rule(srt, &range, CORRAL_DENY) < 0)
            return corral_error_code(srt->err);
    }
    return 0;
}

static int read_lists(struct corral_srt *srt, struct domains *allowed, struct domains *requests,
                      struct domains *denied)
{
    static const char *const restrictions[] = {"network.askRead", "network.askWrite",
                                               "network.denyRead", "network.denyWrite"};

    CORRAL_EACH (key, restrictions)
        if (read_requests(srt, *key, NULL, denied) < 0)
            return corral_error_code(srt->err);
    return read_requests(srt, "network.allowRead", requests, denied)
               ?: read_requests(srt, "network.allowWrite", requests, denied)
               ?: read_domains(srt, "network.deniedDomains", denied)
               ?: read_domains(srt, "network.allowedDomains", allowed);
}

int corral_srt_network(struct corral_srt *srt)
{
    struct domains allowed = {0}, requests = {0}, stronger = {0};
    int r = read_lists(srt, &allowed, &requests, &stronger);
    size_t n_denied = stronger.count;

    CORRAL_EACH_IN (domain, stronger.items, n_denied)
        r = r ?: add_rule(srt, domain, CORRAL_DENY);
    /* A host with rules for its requests is held to them, whatever allowedDomains says. */
    CORRAL_EACH_IN (domain, requests.items, requests.count) {
        r = r ?: grant(srt, domain, &stronger, n_denied);
        CORRAL_APPEND(srt->arena, stronger.items, stronger.count, *domain);
    }
    CORRAL_EACH_IN (domain, allowed.items, allowed.count)
        r = r ?: grant(srt, domain, &stronger, stronger.count);

    if (allowed.count)
        corral_srt_gap(srt, "network.allowedDomains", CORRAL_SRT_STRICTER,
                       "a name that leads to a private address also needs --allow-host RANGE");
    return r ?: deny_addresses(srt);
}
