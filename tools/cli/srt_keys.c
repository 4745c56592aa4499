/*
 * Every key of srt's settings: its type, and why a policy has nothing like it, if that is so.
 */
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "tools/cli/srt.h"

enum type { ANY, FLAG, TEXT, NUMBER, OBJECT, LIST, TEXT_OR_OBJECT };

struct key {
    const char *name; /* "[]" stands for each entry of a list. */
    enum type type;
    bool required;
    /* The gap, unless the value is false, an empty list or the `usual` word. */
    Corral__ImportEffect effect;
    const char *reason, *usual;
};

#define KEY(name_, type_)                \
    {                                    \
        .name = (name_), .type = (type_) \
    }
#define NEEDED(name_, type_)                               \
    {                                                      \
        .name = (name_), .type = (type_), .required = true \
    }
#define LIST_OF(name_, type_) KEY(name_, LIST), KEY(name_ "[]", type_)
#define GAP(name_, type_, effect_, ...)                                                         \
    {                                                                                           \
        .name = (name_), .type = (type_), .effect = CORRAL_SRT_##effect_, .reason = __VA_ARGS__ \
    }
#define PATHS(name_) \
    LIST_OF(name_, TEXT_OR_OBJECT), NEEDED(name_ "[].path", TEXT), NEEDED(name_ "[].literal", FLAG)
#define REQUESTS(name_)                                                                         \
    LIST_OF(name_, TEXT_OR_OBJECT), NEEDED(name_ "[].path", TEXT), KEY(name_ "[].unless", ANY), \
        KEY(name_ "[].when", ANY), KEY(name_ "[].reason", ANY)
#define CREDENTIALS(name_, what)                                                           \
    LIST_OF(name_, OBJECT), NEEDED(name_ "[]." what, TEXT), NEEDED(name_ "[].mode", TEXT), \
        LIST_OF(name_ "[].injectHosts", TEXT)

static const char not_linux[] = "srt does not use it on Linux";
static const char no_helper[] = "Corral needs no such program";
static const char own_proxy[] = "a policy cannot name a proxy, so traffic would go around it; "
                                "Corral uses the HTTPS_PROXY and HTTP_PROXY that it is run with";
static const char no_filter[] = "it applies only to a library's filterRequest";
static const char only_listed[] = "a policy cannot allow writing everywhere; list it in allowWrite";

static const struct key keys[] = {
    KEY("", OBJECT),
    KEY("$schema", TEXT),
    GAP("default", TEXT, STRICTER, only_listed, .usual = "deny"),
    KEY("allowNestedUserNamespaces", FLAG),
    KEY("mandatoryDenySearchDepth", NUMBER),
    KEY("git", OBJECT),
    LIST_OF("git.safeDirectories", TEXT),
    GAP("enableWeakerNestedSandbox", FLAG, STRICTER,
        "the sandbox is not weakened; in a container, `corral doctor` says what it needs"),
    GAP("ignoreViolations", ANY, UNUSED, "it only filters reports, and --explain lists them all"),
    GAP("enableWeakerNetworkIsolation", FLAG, UNUSED, not_linux),
    GAP("allowAppleEvents", FLAG, UNUSED, not_linux),
    GAP("allowPty", FLAG, UNUSED, not_linux),
    GAP("windows", ANY, UNUSED, not_linux),
    GAP("bwrapPath", TEXT, UNUSED, no_helper),
    GAP("socatPath", TEXT, UNUSED, no_helper),
    GAP("javaAgentJarPath", TEXT, UNUSED, no_helper),
    GAP("ripgrep", ANY, UNUSED, no_helper),
    GAP("seccomp", ANY, UNUSED, no_helper),

    KEY("filesystem", OBJECT),
    PATHS("filesystem.allowRead"),
    PATHS("filesystem.denyRead"),
    PATHS("filesystem.allowWrite"),
    PATHS("filesystem.denyWrite"),
    GAP("filesystem.default", TEXT, STRICTER, only_listed, .usual = "deny"),
    GAP("filesystem.disabled", FLAG, STRICTER, "files are always confined, so the lists apply"),
    GAP("filesystem.allowGitConfig", FLAG, STRICTER, ".git/config stays read-only"),

    KEY("network", OBJECT),
    LIST_OF("network.allowedDomains", TEXT),
    LIST_OF("network.deniedDomains", TEXT),
    LIST_OF("network.deniedResolvedAddresses", TEXT),
    REQUESTS("network.allowRead"),
    REQUESTS("network.allowWrite"),
    REQUESTS("network.askRead"),
    REQUESTS("network.askWrite"),
    REQUESTS("network.denyRead"),
    REQUESTS("network.denyWrite"),
    KEY("network.strictAllowlist", FLAG), /* The policy asks about no host anyway. */
    GAP("network.default", TEXT, STRICTER, "a host that no rule allows is denied", .usual = "deny"),
    GAP("network.deniedDomainReasons", ANY, UNUSED, "a network rule has no reason to pass back"),
    GAP("network.allowLocalBinding", FLAG, UNUSED,
        "as under srt on Linux, the sandbox can always bind on a loopback of its own"),
    GAP("network.allowLocalPorts", LIST, UNUSED,
        "srt does not use it on Linux; to reach one, add --allow-host localhost:PORT"),
    GAP("network.allowUnixSockets", LIST, UNUSED,
        "srt does not use it on Linux, and keeps them closed; to open one, add --allow-socket "
        "PATH"),
    GAP("network.allowAllUnixSockets", FLAG, STRICTER,
        "the sandbox's own sockets work, but each of the host's needs --allow-socket PATH"),
    GAP("network.allowMachLookup", LIST, UNUSED, not_linux),
    GAP("network.httpProxyPort", NUMBER, WEAKER, own_proxy),
    GAP("network.socksProxyPort", NUMBER, WEAKER, own_proxy),
    GAP("network.parentProxy", ANY, WEAKER, own_proxy),
    GAP("network.mitmProxy", ANY, WEAKER, own_proxy),
    GAP("network.stripResponseHeaders", LIST, WEAKER, "Corral removes no header from a response"),
    GAP("network.refuseOpaqueTunnels", FLAG, WEAKER,
        "a host that has no HTTP rule can be sent any protocol"),
    GAP("network.requireHostMatch", FLAG, WEAKER,
        "Corral checks the Host inside TLS only where it intercepts"),
    GAP("network.allowPlaintextHeaderSet", FLAG, UNUSED, no_filter),
    GAP("network.ambiguousRequestTarget", TEXT, UNUSED, no_filter),
    GAP("network.tlsTerminate", OBJECT, DIFFERENT,
        "TLS is opened only to hosts that have HTTP rules or get a secret"),
    GAP("network.tlsTerminate.excludeDomains", LIST, DIFFERENT,
        "a host that has HTTP rules or gets a secret is intercepted even if it is listed"),
    GAP("network.tlsTerminate.extraCaCertPaths", LIST, STRICTER,
        "they are not trusted; run Corral with them in SSL_CERT_FILE"),
    GAP("network.tlsTerminate.caCertPath", TEXT, UNUSED, "each session has its own authority"),
    GAP("network.tlsTerminate.caKeyPath", TEXT, UNUSED, "each session has its own authority"),
    GAP("network.tlsTerminate.maxTunnels", NUMBER, DIFFERENT, "Corral's own limits apply"),
    GAP("network.tlsTerminate.handshakeTimeoutMs", NUMBER, DIFFERENT, "Corral's own limits apply"),

    KEY("credentials", OBJECT),
    CREDENTIALS("credentials.envVars", "name"),
    CREDENTIALS("credentials.files", "path"),
    GAP("credentials.allowPlaintextInject", FLAG, STRICTER,
        "a secret's value goes over plain HTTP only to the host's loopback"),
    GAP("credentials.sigv4", ANY, STRICTER, "Corral does not sign requests anew"),
};

void corral_srt_gap(struct corral_srt *srt, const char *place, Corral__ImportEffect effect,
                    const char *reason)
{
    Corral__ImportGap *gap = srt->answer.n_gaps ? srt->answer.gaps[srt->answer.n_gaps - 1] : NULL;

    /* One entry can become several rules. */
    if (gap && gap->key == place && corral_text_is(gap->reason, reason))
        return;
    gap = corral_schema_new(srt->arena, &corral__import_gap__descriptor);
    if (!gap)
        return;
    gap->key = (char *)place;
    gap->effect = effect;
    gap->reason = corral_text_repair(srt->arena, reason);
    CORRAL_APPEND(srt->arena, srt->answer.gaps, srt->answer.n_gaps, gap);
}

int corral_srt_blame(struct corral_srt *srt, const char *place)
{
    corral_error_locate(srt->err, "%s", *place ? place : "top level");
    return corral_error_code(srt->err);
}

int corral_srt_invalid(struct corral_srt *srt, const char *place, const char *cause,
                       const char *remedy)
{
    corral_error_fill(srt->err, CORRAL_ERROR_POLICY, EINVAL, remedy, "%s", cause);
    return corral_srt_blame(srt, place);
}

json_t *corral_srt_get(const struct corral_srt *srt, const char *key)
{
    json_t *value = srt->settings;

    for (const char *dot; (dot = strchr(key, '.')); key = dot + 1)
        value = json_object_getn(value, key, (size_t)(dot - key));
    return json_object_get(value, key);
}

bool corral_srt_next(struct corral_srt *srt, const char *key, struct corral_srt_item *item)
{
    item->value = json_array_get(corral_srt_get(srt, key), item->next);
    item->place = corral_arena_printf(srt->arena, "%s[%zu]", key, item->next++);
    return item->value != NULL;
}

/* The key's own name if it is a member of `outer`, or else NULL. */
static const char *name_within(const struct key *key, const struct key *outer)
{
    const char *name = corral_text_after(key->name, outer->name);

    if (name && *outer->name)
        name = corral_text_after(name, ".");
    return name && *name && !strpbrk(name, ".[") ? name : NULL;
}

static int check_type(struct corral_srt *srt, enum type type, json_t *value, const char *place)
{
    static const struct {
        unsigned accepts;
        const char *wanted;
    } types[] = {
        [ANY] = {~0U, ""},
        [FLAG] = {CORRAL_BIT(JSON_TRUE) | CORRAL_BIT(JSON_FALSE), "true or false"},
        [TEXT] = {CORRAL_BIT(JSON_STRING), "text in double quotes"},
        [NUMBER] = {CORRAL_BIT(JSON_INTEGER), "a whole number"},
        [OBJECT] = {CORRAL_BIT(JSON_OBJECT), "an object in { }"},
        [LIST] = {CORRAL_BIT(JSON_ARRAY), "a list in [ ]"},
        [TEXT_OR_OBJECT] = {CORRAL_BIT(JSON_STRING) | CORRAL_BIT(JSON_OBJECT), "text or an object"},
    };

    if (!(types[type].accepts & CORRAL_BIT(json_typeof(value))))
        corral_json_mismatch(value, types[type].wanted, NULL, srt->err);
    else if (json_array_size(value) + json_object_size(value) > CORRAL_SRT_LIST_MAX)
        corral_error_fill(srt->err, CORRAL_ERROR_LIMIT, E2BIG, "remove or merge some of them",
                          "it has more entries than the limit of %d", CORRAL_SRT_LIST_MAX);
    else
        return 0;
    return corral_srt_blame(srt, place);
}

static bool says_nothing(const struct key *key, json_t *value)
{
    return json_is_false(value) || (json_is_array(value) && !json_array_size(value)) ||
           (key->usual && corral_text_is(json_string_value(value), key->usual));
}

static int check_value(struct corral_srt *srt, const struct key *key, json_t *value,
                       const char *place);

static int check_member(struct corral_srt *srt, const struct key *outer, const char *name,
                        json_t *value, const char *place)
{
    struct corral_guess guess = {.word = name};

    CORRAL_EACH (key, keys) {
        const char *known = name_within(key, outer);

        if (known && corral_text_is(known, name))
            return check_value(srt, key, value, place);
        if (known)
            corral_guess_offer(&guess, known);
    }
    corral_srt_gap(srt, place, CORRAL_SRT_WEAKER,
                   corral_arena_printf(srt->arena,
                                       "this key is unknown, and might be a restriction; the "
                                       "nearest known key is \"%s\"",
                                       guess.nearest));
    return 0;
}

static int check_object(struct corral_srt *srt, const struct key *outer, json_t *object,
                        const char *place)
{
    CORRAL_EACH (key, keys) {
        const char *name = name_within(key, outer);

        if (name && key->required && !json_object_get(object, name))
            return corral_srt_invalid(
                srt, place, corral_arena_printf(srt->arena, "\"%s\" is missing", name), "add it");
    }
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        int r =
            check_member(srt, outer, name, json_object_iter_value(at),
                         corral_arena_printf(srt->arena, "%s%s%s", place, *place ? "." : "", name));
        if (r < 0)
            return r;
    }
    return 0;
}

static int check_value(struct corral_srt *srt, const struct key *key, json_t *value,
                       const char *place)
{
    int r = check_type(srt, key->type, value, place);

    if (r == 0 && key->effect && !says_nothing(key, value))
        corral_srt_gap(srt, place, key->effect, key->reason);
    if (r < 0 || key->type == ANY)
        return r;
    if (json_is_object(value))
        return check_object(srt, key, value, place);

    /* A list that is translated has the row for its entries next. */
    for (size_t i = 0; !key->effect && i < json_array_size(value) && r == 0; i++)
        r = check_value(srt, key + 1, json_array_get(value, i),
                        corral_arena_printf(srt->arena, "%s[%zu]", place, i));
    return r;
}

int corral_srt_check_keys(struct corral_srt *srt)
{
    return check_value(srt, keys, srt->settings, "");
}
