/*
 * Tests secrets/keyring.h, and the shapes of secrets/stand_in.h.
 */
#include "secrets/keyring.h"

#include <regex.h>

#include "secrets/stand_in.h"
#include "support.h"

static struct corral_keyring keyring;
static struct corral_arena arena;
static struct corral_error err;

static void clean_up(void)
{
    corral_keyring_free(&keyring);
    corral_arena_free(&arena);
}

TestSuite(keyring, .fini = clean_up, .timeout = TIMEOUT_S);

/* In a mould, {N:TEXT} stands for N bytes of TEXT over and over. */
static const char *cast(const char *mould)
{
    char text[512] = "", *end = text, *filling;

    for (const char *at = mould; *at; at++) {
        if (*at != '{') {
            *end++ = *at;
            continue;
        }
        size_t count = strtoul(at + 1, &filling, 10), length = strcspn(++filling, "}");
        for (size_t i = 0; i < count; i++)
            *end++ = filling[i % length];
        at = filling + length;
    }
    return corral_arena_strdup(&arena, text);
}

static struct corral_key *add(char *name, const char *value, char **hosts, size_t n_hosts)
{
    Corral__Secret secret = CORRAL__SECRET__INIT;
    struct corral_key *key;

    secret.name = name;
    secret.hosts = hosts;
    secret.n_hosts = n_hosts;
    ASSERT_OK(corral_keyring_add(&keyring, &secret, value, strlen(value), &key, &err));
    return key;
}

#define ANY "[0-9A-Za-z]"
#define HEX "[0-9a-f]"

Test(keyring, a_stand_in_has_the_shape_of_its_value)
{
    static const struct {
        const char *mould, *shape;
    } cases[] = {
        {"ghp_{36:aB3}", "^ghp_" ANY "{36}$"},
        {"github_pat_{22:aB3}_{59:x7Z}", "^github_pat_" ANY "{22}_" ANY "{59}$"},
        {"sk-proj-{40:aZ-_9}", "^sk-proj-" ANY "{40}$"},
        {"AKIA{16:QZ27}", "^AKIA[A-Z2-7]{16}$"},
        {"xoxb-{11:12}-{24:aZ9}", "^xoxb-" ANY "{11}-" ANY "{24}$"},
        {"{40:0af}", "^" HEX "{40}$"},
        {"{24:019}", "^[0-9]{24}$"},
        {"{8:a1}-{4:b2}-{4:c3}-{4:d4}-{12:e5}", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$"},
        {"{42:aZ+/9}==", "^" ANY "{41}[AQgw]==$"},
        {"eyJhbGc.eyJ{20:aZ-}.{30:Z_9}", "^eyJhbGc\\.eyJ" ANY "{20}\\." ANY "{30}$"},
        {"-----BEGIN A KEY-----\n{64:aZ+}\n{8:bY/}\n-----END A KEY-----\n",
         "^-----BEGIN A KEY-----\n" ANY "{64}\n" ANY "{8}\n-----END A KEY-----\n$"},
        {"user:{20:aZ9}", "^" ANY "{4}:" ANY "{20}$"},
        /* The signs in a password are part of the secret. */
        {"one-two three.$'x\"", "^" ANY "{18}$"},
        /* These leave too little room for chance. */
        {"sk-{5:1}", "^" ANY "{8}$"},
        {"{8:-}", "^" ANY "{8}$"},
    };

    CORRAL_EACH (c, cases) {
        const char *value = cast(c->mould);
        char first[512], second[512];
        regex_t shape;

        corral_stand_in_make(value, strlen(value), first);
        corral_stand_in_make(value, strlen(value), second);
        cr_assert_eq(regcomp(&shape, c->shape, REG_EXTENDED | REG_NOSUB), 0);
        cr_expect_eq(regexec(&shape, first, 0, NULL, 0), 0, "%s gave %s", c->mould, first);
        cr_expect_str_neq(first, value);
        cr_expect_str_neq(first, second);
        regfree(&shape);
    }
}

Test(keyring, a_stand_in_does_not_say_where_the_digits_are)
{
    const char *value = cast("{200:1}{200:aZ}");
    char stand_in[512];

    corral_stand_in_make(value, strlen(value), stand_in);
    cr_expect_lt(strspn(stand_in, "0123456789"), 100);
    cr_expect_not_null(strpbrk(stand_in + 200, "0123456789"));
}

Test(keyring, a_key_is_for_its_own_hosts_only)
{
    char *hosts[] = {"API.Example.com.", "*.example.org:8443", "localhost:81", "[2001:db8::1]:443"};
    struct corral_key *key = add("T", "long enough", hosts, CORRAL_COUNT(hosts));
    static const struct {
        const char *host;
        uint32_t port;
        bool is_for;
    } cases[] = {
        {"api.example.com", 443, true},
        {"a.api.example.com", 443},
        {"example.com", 443},
        {"api.example.com.example.net", 443},
        {"a.example.org", 8443, true},
        {"a.example.org", 443},
        {"example.org", 8443},
        {"anexample.org", 8443},
        {"localhost", 81, true},
        {"127.0.0.1", 81, true},
        {"::1", 81, true},
        {"localhost", 82},
        {"2001:db8::1", 443, true},
        {"2001:db8::2", 443},
    };

    CORRAL_EACH (c, cases)
        cr_expect_eq(corral_key_is_for(key, c->host, c->port), c->is_for, "%s:%u", c->host,
                     c->port);
    corral_keyring_retire(&keyring, key);
    cr_expect_not(corral_key_is_for(key, "api.example.com", 443));
    cr_expect_null(corral_keyring_find(&keyring, "T"));
}

Test(keyring, the_longest_value_in_a_text_gets_its_stand_in)
{
    const char *inner = add("INNER", "the inner", NULL, 0)->stand_in,
               *outer = add("OUTER", "the inner and more", NULL, 0)->stand_in;

    cr_expect_str_eq(
        corral_keyring_disguise(&keyring, &arena, "the inner,the inner and more,the inner"),
        corral_arena_printf(&arena, "%s,%s,%s", inner, outer, inner));
    cr_expect_null(corral_keyring_disguise(&keyring, &arena, "the inne"));
}
