/*
 * The cut comes after the masking, since half a secret might not be known for one.
 */
#include "session/ration.h"

#include <stdlib.h>

#include "session/excess.h"
#include "session/execution.h"

struct cutter {
    struct corral_censor base;
    struct corral_ration *ration;
    struct corral_censor *mask; /* Or NULL. */
};

void corral_ration_attach(struct corral_ration *ration, struct corral_execution *execution)
{
    ration->execution = execution;
    execution->chronicle.put_off = ration->bytes > 0;
}

void corral_ration_overdraw(struct corral_ration *ration)
{
    ration->overdrawn = true;
    corral_governor_end(ration->execution, CORRAL_LIMIT(OUTPUT));
}

static int cut(struct cutter *cutter, const void *data, size_t size)
{
    struct corral_ration *ration = cutter->ration;
    size_t kept = CORRAL_MIN(size, ration->bytes - ration->used);

    ration->used += kept;
    if (kept < size)
        corral_ration_overdraw(ration);
    return kept ? corral_buffer_append(&cutter->base.cleared, data, kept) : 0;
}

static int pass(struct corral_censor *censor, const void *data, size_t size,
                enum corral_sequel sequel)
{
    struct cutter *cutter = CORRAL_OWNER(censor, struct cutter, base);
    struct corral_censor *mask = cutter->mask;

    if (!mask)
        return cut(cutter, data, size);

    int r = mask->pass(mask, data, size, sequel);
    if (r < 0 || (size = corral_buffer_size(&mask->cleared)) == 0)
        return r;
    r = cut(cutter, corral_buffer_front(&mask->cleared), size);
    corral_buffer_consume(&mask->cleared, size);
    return r;
}

static void free_cutter(struct corral_censor *censor)
{
    struct cutter *cutter = CORRAL_OWNER(censor, struct cutter, base);

    corral_censor_free(&cutter->mask);
    corral_buffer_free(&censor->cleared);
    free(cutter);
}

int corral_ration_censor(struct corral_ration *ration, struct corral_veil *veil,
                         struct corral_censor **ret_censor)
{
    struct corral_censor *censor = veil ? corral_veil_censor(veil) : NULL;

    if (veil && !censor)
        return -ENOMEM;
    if (ration && ration->bytes) {
        struct cutter *cutter = malloc(sizeof(*cutter));

        if (!cutter) {
            corral_censor_free(&censor);
            return -ENOMEM;
        }
        *cutter = (struct cutter){{pass, free_cutter}, ration, censor};
        censor = &cutter->base;
    }
    *ret_censor = censor;
    return 0;
}

bool corral_ration_settle(struct corral_ration *ration)
{
    if (!ration->bytes || !ration->execution)
        return false;
    if (ration->overdrawn)
        corral_excess_record(ration->execution->session->plan,
                             (struct corral_excess){CORRAL_LIMIT(OUTPUT), true},
                             &ration->execution->result);
    corral_chronicle_end(ration->execution);
    return true;
}
