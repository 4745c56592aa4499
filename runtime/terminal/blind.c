/*
 * The aide may map no executable memory, so its patterns are interpreted.
 */
#include "terminal/blind.h"

#include <string.h>

#include "base/loop.h"

void corral_blind_lower(struct corral_blind *blind, const Corral__Masking *terms)
{
    struct corral_rulebook *rulebook = NULL;
    struct corral_error err;

    blind->down = true;
    corral_detector_free(&blind->detector);
    if ((terms->built_in ||
         corral_rulebook_new(terms->rules, terms->n_rules, &rulebook, &err) == 0) &&
        corral_detector_new(rulebook, &blind->detector, &err) == 0)
        corral_detector_interpret(blind->detector);
    corral_rulebook_unref(&rulebook);

    CORRAL_EACH_IN (value, terms->values, terms->n_values) {
        if (blind->detector &&
            corral_detector_know(blind->detector, "", value->data, value->len, &err) < 0)
            corral_detector_free(&blind->detector);
        explicit_bzero(value->data, value->len);
    }
}

void corral_blind_pass(struct corral_blind *blind, const void *data, size_t size,
                       enum corral_sequel sequel, struct corral_buffer *cleared)
{
    (void)!corral_redactor_pass(&blind->redactor, blind->detector, data, size, sequel, cleared);
    blind->pause_us = sequel == CORRAL_SEQUEL_MORE && corral_buffer_size(&blind->redactor.window)
                          ? corral_now_us() + CORRAL_CENSOR_PAUSE_US
                          : 0;
}
