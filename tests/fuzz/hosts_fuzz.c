/*
 * Takes an input's lines as rules, such as "a*.a.test:443" (allow), "q…" (ask), "d…" (deny) and
 * "h/path" (an HTTP rule for the rule before), and what follows a NUL as an Inquiry. Checks that:
 *   - a host that is accepted comes to a form that is valid, and that stays as it is;
 *   - a ruling does not depend on the order of the rules, and is printable ASCII.
 */
#include <string.h>

#include "base/schema.h"
#include "base/text.h"
#include "policy/network.h"
#include "policy/policy.h"
#include "policy/rules.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_http(struct corral_arena *arena, Corral__NetworkRule *rule, char *path)
{
    Corral__HttpRule *http = corral_schema_new(arena, &corral__http_rule__descriptor);
    Corral__NetworkRule longer = *rule;
    struct corral_error err;

    REQUIRE(http);
    http->path = path;
    http->action = strlen(path) % (CORRAL_DENY + 1);
    CORRAL_APPEND(arena, longer.http, longer.n_http, http);
    if (corral_policy_check_network_rule(&longer, &err) == 0)
        *rule = longer;
}

static void add_rule(struct corral_arena *arena, Corral__NetworkPolicy *policy, const char *line)
{
    Corral__NetworkRule *rule = corral_schema_new(arena, &corral__network_rule__descriptor);
    struct corral_error err;
    uint16_t port;
    char *again;

    REQUIRE(rule);
    if (corral_network_split(arena, line + 1, &rule->host, &port, &err) < 0) {
        REQUIRE(*err.message && *err.remedy);
        return;
    }
    rule->action = line[0] == 'd' ? CORRAL_DENY : line[0] == 'q' ? CORRAL_ASK : CORRAL_ALLOW;
    if (port)
        CORRAL_APPEND(arena, rule->ports, rule->n_ports, port);
    REQUIRE(corral_policy_check_network_rule(rule, &err) == 0);
    REQUIRE(corral_network_split(arena, rule->host, &again, &port, &err) == 0);
    REQUIRE(corral_text_is(again, rule->host) && port == 0);
    CORRAL_APPEND(arena, policy->rules, policy->n_rules, rule);
}

static const char *judge(struct corral_arena *arena, const Corral__NetworkPolicy *policy,
                         const Corral__Inquiry *inquiry)
{
    struct corral_network_rules rules;
    struct corral_network_terms terms = {&rules};
    struct corral_network_ruling ruling;
    struct corral_error err;

    REQUIRE(corral_network_rules_make(arena, policy, NULL, 0, &rules, &err) == 0);

    int r = corral_network_judge(&terms, inquiry, arena, &ruling);
    REQUIRE(r == 0 || r == -EBADMSG);
    if (r < 0)
        return "";

    const Corral__Decision *decision = &ruling.decision;
    const char *text =
        corral_arena_printf(arena, "%d %d %zu %s %s %s %s", decision->action,
                            ruling.permit.narrowed, ruling.permit.n_addresses, decision->target,
                            decision->reason, decision->remedy, ruling.scope);
    REQUIRE(decision->action && *decision->reason);
    for (const char *at = text; *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    Corral__NetworkPolicy policy = CORRAL__NETWORK_POLICY__INIT, reversed = policy;
    char *text = corral_arena_strndup(&arena, (const char *)data, size), *line;
    size_t used = CORRAL_MIN(size, strlen(text) + 1);

    while ((line = strsep(&text, "\n")))
        if (line[0] == 'h' && policy.n_rules)
            add_http(&arena, policy.rules[policy.n_rules - 1], line + 1);
        else if (line[0])
            add_rule(&arena, &policy, line);
    for (size_t i = policy.n_rules; i-- > 0;)
        CORRAL_APPEND(&arena, reversed.rules, reversed.n_rules, policy.rules[i]);

    Corral__Inquiry *inquiry = corral__inquiry__unpack(NULL, size - used, data + used);
    if (inquiry)
        REQUIRE(corral_text_is(judge(&arena, &policy, inquiry), judge(&arena, &reversed, inquiry)));
    corral__inquiry__free_unpacked(inquiry, NULL);
    return 0;
}
