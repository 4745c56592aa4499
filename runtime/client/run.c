/*
 * Running a command to its end in one call.
 */
#include "client/request.h"

/* The caller has no way to state a cap, and a hostile command must not fill the host's memory. */
enum { OUTPUT_MAX = 64 << 20 };

/* The caller is in here, so nobody can answer, whatever the spec says. */
static int see_out(struct corral_request *request, struct corral_failure *failure)
{
    int r;

    while ((r = corral_request_wait(request, CORRAL_EVENT_FINISHED, CORRAL_FOREVER, failure)) ==
           CORRAL_EVENT_ASKED)
        corral_client_consent(request->client,
                              (uint32_t)corral_record_number(&request->event, "question.id"),
                              CORRAL_CONSENT_NO, NULL);
    return r;
}

int corral_client_run(struct corral_client *client, const struct corral_spec *spec,
                      struct corral_request **ret_request, struct corral_failure *failure)
{
    struct corral_request *request = NULL;
    int r;

    if ((r = corral_client_execute(client, spec, &request, failure)) < 0 ||
        (r = see_out(request, failure)) < 0) {
        corral_request_free(request);
        return r;
    }
    *ret_request = request;
    return 0;
}

int corral_run(const char *policy, const char *const *argv, struct corral_request **ret_request,
               struct corral_failure *failure)
{
    struct corral_client *client;
    int r = corral_client_start(NULL, &client, failure);

    if (r < 0)
        return r;

    struct corral_spec *spec = corral_spec_new();
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, policy);
    corral_spec_set_list(spec, CORRAL_SPEC_ARGV, argv);
    corral_spec_set_number(spec, CORRAL_SPEC_MAX_OUTPUT_BYTES, OUTPUT_MAX);
    r = corral_client_run(client, spec, ret_request, failure);
    corral_spec_free(spec);

    if (r < 0) {
        corral_client_free(client);
        return r;
    }
    corral_client_disconnect(client);
    (*ret_request)->owns_client = true;
    return 0;
}
