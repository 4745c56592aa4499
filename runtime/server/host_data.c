/*
 * The store checks the requests. A change goes on if its host leaves, but a question does not.
 */
#include "server/host_data.h"

#include "audit/data.h"
#include "server/job.h"

#define BODY(name) CORRAL__REQUEST__BODY_##name
#define STORE(job) \
    (&(struct corral_data){(job)->undo.state, &(job)->arena, &(job)->worker.progress, &(job)->err})

static int put(struct corral_job *job)
{
    job->reply = corral_reply_done();
    return corral_data_put(STORE(job), job->request->put_data);
}

static int get(struct corral_job *job)
{
    return corral_data_get(STORE(job), job->request->get_data, CORRAL_ANSWER(job, DATUM, datum));
}

static int remove_key(struct corral_job *job)
{
    return corral_data_remove(STORE(job), job->request->remove_data,
                              CORRAL_ANSWER(job, DATUM, datum));
}

static int list(struct corral_job *job)
{
    return corral_data_list(STORE(job), job->request->list_data,
                            CORRAL_ANSWER(job, DATA_KEYS, data_keys));
}

static int clear(struct corral_job *job)
{
    return corral_data_clear(STORE(job), job->request->clear_data,
                             CORRAL_ANSWER(job, DATA_KEYS, data_keys));
}

static const struct corral_job_kind kinds[] = {
    [BODY(PUT_DATA)] = {put, .queues = true},
    [BODY(GET_DATA)] = {get, .queues = true, .needs_host = true},
    [BODY(REMOVE_DATA)] = {remove_key, .queues = true},
    [BODY(LIST_DATA)] = {list, .queues = true, .needs_host = true},
    [BODY(CLEAR_DATA)] = {clear, .queues = true},
};

int corral_handle_host_data(struct corral_call *call)
{
    return corral_job_start(call, &kinds[call->request->body_case]);
}

void corral_host_data_state_quotas(Corral__Quotas *quotas)
{
    quotas->data_key_bytes = CORRAL_DATA_KEY_MAX;
    quotas->data_value_bytes = CORRAL_DATA_VALUE_MAX;
    quotas->data_space_keys = CORRAL_DATA_SPACE_KEYS_MAX;
    quotas->data_space_bytes = CORRAL_DATA_SPACE_BYTES_MAX;
    quotas->data_spaces = CORRAL_DATA_SPACES_MAX;
    quotas->data_bytes = CORRAL_DATA_BYTES_MAX;
    quotas->data_queue_bytes = 32 << 20;
}
