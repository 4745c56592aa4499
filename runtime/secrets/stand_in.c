/*
 * The shape is drawn first, with BLANK wherever the value is secret. The blanks are then filled
 * from one alphabet, so that none says whether it hides a digit, a letter or a sign.
 */
#include "secrets/stand_in.h"

#include <sodium.h>
#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    BLANK = '\0',
    RANDOM_BITS_MIN = 64, /* A shape that leaves room for fewer is given up. */
    TOKEN_SIZE_MIN = 32,  /* In anything shorter, a dot may be part of a password. */
};

/* From narrow to wide. Letters and digits are base64 too, in both of its forms. */
static const struct alphabet {
    const char *letters;
    unsigned tenths_of_bit;
    bool numeric; /* Hyphens between such groups are a format's, as in a UUID. */
} alphabets[] = {
    {DIGITS, 33, true},       {DIGITS "abcdef", 40, true}, {DIGITS "ABCDEF", 40, true},
    {UPPER "234567", 50},     {DIGITS UPPER, 51},          {DIGITS LOWER, 51},
    {DIGITS LOWER UPPER, 59},
};
static const struct alphabet *const widest = &alphabets[CORRAL_COUNT(alphabets) - 1];

/* The first that fits is taken. */
static const struct issuer {
    const char *prefix;
    char separator; /* Between its fields. */
} issuers[] = {
    {"github_pat_", '_'},
    {"ghp_"},
    {"gho_"},
    {"ghu_"},
    {"ghs_"},
    {"ghr_"},
    {"glpat-"},
    {"gldt-"},
    {"glrt-"},
    {"npm_"},
    {"pypi-"},
    {"rubygems_"},
    {"dckr_pat_"},
    {"hf_"},
    {"sk-ant-api03-"},
    {"sk-ant-oat01-"},
    {"sk-ant-"},
    {"sk-proj-"},
    {"sk-svcacct-"},
    {"sk-or-v1-"},
    {"sk-"},
    {"sk_live_"},
    {"sk_test_"},
    {"rk_live_"},
    {"rk_test_"},
    {"whsec_"},
    {"AKIA"},
    {"ASIA"},
    {"AIza"},
    {"ya29."},
    {"GOCSPX-"},
    {"dop_v1_"},
    {"hvs."},
    {"SG."},
    {"xoxb-", '-'},
    {"xoxp-", '-'},
    {"xapp-", '-'},
    {"shpat_"},
    {"Bearer "},
    {"Basic "},
};

static void keep_each(const char *value, char *shape, const char *separators)
{
    for (const char *at = value; (at = strpbrk(at, separators)); at++)
        shape[at - value] = *at;
}

/* The lines of its armour, and the breaks between all its lines. */
static bool draw_pem(const char *value, char *shape)
{
    if (!corral_text_after(value, "-----BEGIN "))
        return false;

    for (const char *at = value; (at = strstr(at, "-----"));) {
        const char *label =
            corral_text_after(at, "-----BEGIN ") ?: corral_text_after(at, "-----END ");
        const char *end =
            label ? corral_text_after(label + strspn(label, UPPER DIGITS " "), "-----") : NULL;

        if (end)
            memcpy(shape + (at - value), at, (size_t)(end - at));
        at = end ?: at + 1;
    }
    keep_each(value, shape, "\r\n");
    return true;
}

/* Its header, which names only an algorithm and a public key, and its dots. */
static bool draw_jwt(const char *value, char *shape)
{
    const char *claims = corral_text_after(value + strspn(value, DIGITS LOWER UPPER "-_"), ".eyJ");

    if (!corral_text_after(value, "eyJ") || !claims)
        return false;
    memcpy(shape, value, (size_t)(claims - value));
    keep_each(value, shape, ".");
    return true;
}

static void draw_token(const char *value, size_t size, char *shape)
{
    CORRAL_EACH (issuer, issuers) {
        if (corral_text_after(value, issuer->prefix)) {
            memcpy(shape, issuer->prefix, strlen(issuer->prefix));
            keep_each(value, shape, (char[]){issuer->separator, '\0'});
            break;
        }
    }
    keep_each(value, shape, size < TOKEN_SIZE_MIN ? ":" : ":.");
    for (size_t i = size; size % 4 == 0 && i > size - 2 && value[i - 1] == '='; i--)
        shape[i - 1] = '=';
}

static bool fits(const struct alphabet *alphabet, const char *value, size_t size, const char *shape)
{
    for (size_t i = 0; i < size; i++)
        if (shape[i] == BLANK && !strchr(alphabet->letters, value[i]) &&
            !(alphabet->numeric && value[i] == '-'))
            return false;
    return true;
}

static bool has_room(const struct alphabet *alphabet, const char *shape, size_t size)
{
    size_t blanks = 0;

    for (size_t i = 0; i < size; i++)
        blanks += shape[i] == BLANK;
    return blanks * alphabet->tenths_of_bit >= (size_t)RANDOM_BITS_MIN * 10;
}

static const struct alphabet *draw(const char *value, size_t size, char *shape)
{
    const struct alphabet *alphabet = alphabets;

    if (!draw_pem(value, shape) && !draw_jwt(value, shape))
        draw_token(value, size, shape);
    while (alphabet < widest && !fits(alphabet, value, size, shape))
        alphabet++;
    if (alphabet->numeric)
        keep_each(value, shape, "-");

    if (has_room(alphabet, shape, size))
        return alphabet;
    if (!has_room(widest, shape, size))
        memset(shape, BLANK, size);
    return widest;
}

void corral_stand_in_make(const char *value, size_t size, char *stand_in)
{
    do {
        const struct alphabet *alphabet = draw(value, size, memset(stand_in, BLANK, size + 1));

        for (size_t i = 0; i < size; i++) {
            /* Strict decoders of base64 want zeros in the bits before its padding. */
            const char *letters =
                alphabet == widest && stand_in[i + 1] == '=' ? "AQgw" : alphabet->letters;

            if (stand_in[i] == BLANK)
                stand_in[i] = letters[randombytes_uniform((uint32_t)strlen(letters))];
        }
    } while (memcmp(stand_in, value, size) == 0);
}
