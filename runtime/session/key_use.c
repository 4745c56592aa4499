/*
 * The part of customs that knows the keyring. A key's id is its place there, which never changes.
 */
#include <string.h>

#include "session/session.h"

/* The inquiry is well formed. */
static const char *host_of(const Corral__Inquiry *inquiry, struct corral_arena *arena,
                           bool *ret_is_loopback)
{
    struct corral_address address;

    *ret_is_loopback = false;
    if (*inquiry->name)
        return inquiry->name;
    memcpy(address.bytes, inquiry->addresses[0].data, sizeof(address.bytes));
    *ret_is_loopback = corral_address_is_loopback(&address);
    return corral_arena_strdup(arena, corral_address_format(&address).text);
}

/* A host that may have had the value may echo it, long after the key is retired. */
static bool was_for(const struct corral_key *key, const char *host, uint32_t port)
{
    struct corral_key in_use = *key;

    in_use.retired = false;
    return corral_key_is_for(&in_use, host, port);
}

static void hand_over(struct corral_crossing *crossing, const struct corral_key *key, uint32_t id)
{
    Corral__FerryKey order = CORRAL__FERRY_KEY__INIT;

    if (crossing->handed_over[id / 8] & 1 << id % 8)
        return;
    crossing->handed_over[id / 8] |= (uint8_t)(1 << id % 8);
    order.id = id;
    order.value = (ProtobufCBinaryData){key->value.size, key->value.data};
    order.stand_in = (ProtobufCBinaryData){key->value.size, (uint8_t *)key->stand_in};
    corral_ferry_link_order(&crossing->ferry, CORRAL_FERRY_ORDER(KEY, key, &order), -1);
}

void corral_customs_add_keys(struct corral_session *session, const Corral__Inquiry *inquiry,
                             struct corral_arena *arena, Corral__Permit *permit)
{
    struct corral_keyring *keyring = corral_session_keyring(session);
    bool is_loopback;

    if (inquiry->op != CORRAL__NETWORK_OP__NETWORK_OP_CONNECT)
        return;

    const char *host = host_of(inquiry, arena, &is_loopback);
    CORRAL_HOLD_KEYRING(keyring);
    for (uint32_t id = 0; id < keyring->n_keys; id++) {
        if (was_for(keyring->keys[id], host, inquiry->port)) {
            hand_over(&session->crossing, keyring->keys[id], id);
            CORRAL_APPEND(arena, permit->keys, permit->n_keys, id);
        }
    }
}

static const char *why_withheld(const struct corral_key *key, const Corral__Inquiry *inquiry,
                                bool is_loopback)
{
    if (key->retired)
        return "the secret has been removed or replaced";
    if (!corral_key_is_for(key, inquiry->claimed, inquiry->port))
        return "the request names a host that is not one of the secret's";
    if (!inquiry->over_tls && !is_loopback)
        return "a secret is not sent over plain HTTP, except to the host's loopback";
    return NULL;
}

bool corral_customs_judge_use(struct corral_session *session, const Corral__Inquiry *inquiry,
                              struct corral_arena *arena, struct corral_network_ruling *ruling)
{
    struct corral_keyring *keyring = corral_session_keyring(session);
    Corral__Decision *decision = &ruling->decision;
    bool is_loopback;
    const char *host = host_of(inquiry, arena, &is_loopback);

    CORRAL_HOLD_KEYRING(keyring);
    const struct corral_key *key = NULL;
    bool is_stale = false;
    CORRAL_EACH_IN (id, inquiry->keys, inquiry->n_keys) {
        if (*id >= keyring->n_keys)
            return false;
        is_stale |= key && key->retired;
        key = keyring->keys[*id];
    }
    if (!key || !was_for(key, host, inquiry->port))
        return false;
    if (decision->action == CORRAL_DENY)
        return true;

    const char *objection = is_stale ? "another secret in the request has just been removed"
                                     : why_withheld(key, inquiry, is_loopback);
    decision->domain = "secret";
    decision->op = "use";
    decision->rule = corral_arena_strdup(arena, key->secret->name);
    decision->origin = "secret";
    ruling->scope = decision->target =
        corral_arena_printf(arena, "%s for %s", decision->rule, ruling->scope);
    decision->action = objection ? CORRAL_DENY : key->secret->ask ? CORRAL_ASK : CORRAL_ALLOW;
    decision->reason = objection ? (char *)objection
                                 : "the use of this secret needs approval, which was not given";
    decision->remedy = "";
    ruling->permit.withheld = objection && !is_stale;
    return true;
}
