/*
 * Requests about host data. The supervisor judges the names and the sizes.
 */
#include "client/request.h"

static Corral__DataKey key_in(const char *space, const char *key)
{
    Corral__DataKey body = CORRAL__DATA_KEY__INIT;

    body.space = (char *)(space ?: "");
    body.key = (char *)(key ?: "");
    return body;
}

int corral_client_put_data(struct corral_client *client, const char *space, const char *key,
                           const void *value, size_t size, struct corral_request **ret_request,
                           struct corral_failure *failure)
{
    Corral__PutData body = CORRAL__PUT_DATA__INIT;

    body.space = (char *)(space ?: "");
    body.key = (char *)(key ?: "");
    body.value = (ProtobufCBinaryData){size, (uint8_t *)value};
    return corral_request_make(client, CORRAL_MESSAGE(PUT_DATA, put_data, &body), ret_request,
                               failure);
}

int corral_client_get_data(struct corral_client *client, const char *space, const char *key,
                           struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__DataKey body = key_in(space, key);

    return corral_request_make(client, CORRAL_MESSAGE(GET_DATA, get_data, &body), ret_request,
                               failure);
}

int corral_client_remove_data(struct corral_client *client, const char *space, const char *key,
                              struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__DataKey body = key_in(space, key);

    return corral_request_make(client, CORRAL_MESSAGE(REMOVE_DATA, remove_data, &body), ret_request,
                               failure);
}

int corral_client_list_data(struct corral_client *client, const char *space, const char *after,
                            struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__ListData body = CORRAL__LIST_DATA__INIT;

    body.space = (char *)(space ?: "");
    body.after = (char *)(after ?: "");
    return corral_request_make(client, CORRAL_MESSAGE(LIST_DATA, list_data, &body), ret_request,
                               failure);
}

int corral_client_clear_data(struct corral_client *client, const char *space,
                             struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__ClearData body = CORRAL__CLEAR_DATA__INIT;

    body.space = (char *)(space ?: "");
    return corral_request_make(client, CORRAL_MESSAGE(CLEAR_DATA, clear_data, &body), ret_request,
                               failure);
}
