/*
 * Planning, the secrets' stage. It opens no vault, and a variable that is missing is left for the
 * session to refuse: a policy can be shown and asked about without its secrets.
 */
#include "policy/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/text.h"
#include "launch/draft.h"

static int compare_uses(const void *a, const void *b)
{
    return strcmp((*(Corral__SecretUse *const *)a)->name, (*(Corral__SecretUse *const *)b)->name);
}

static void spell(struct corral_draft *draft, Corral__SecretPolicy *policy)
{
    CORRAL_EACH_IN (use, policy->use, policy->n_use) {
        corral_secret_spell_hosts(draft->arena, &(*use)->hosts, &(*use)->n_hosts);
        if (corral_text_is((*use)->variable, (*use)->name))
            (*use)->variable = "";
    }
    if (policy->n_use > 1)
        qsort(policy->use, policy->n_use, sizeof(void *), compare_uses);

    CORRAL_EACH_IN (file, policy->files, policy->n_files)
        corral_secret_spell_hosts(draft->arena, &(*file)->hosts, &(*file)->n_hosts);
}

CORRAL_RARE int corral_draft_secrets(struct corral_draft *draft)
{
    struct corral_secret_plan *secrets = &draft->plan->secrets;
    Corral__SecretPolicy *policy = corral_message_copy(draft->arena, &draft->policy->secrets->base);

    if (!policy)
        return CORRAL_FAIL_MEMORY(draft->err);
    spell(draft, policy);
    if (!corral__secret_policy__get_packed_size(policy))
        return 0;

    secrets->effective = policy;
    if (!(secrets->values =
              corral_arena_alloc(draft->arena, policy->n_use + 1, sizeof(*secrets->values))))
        return CORRAL_FAIL_MEMORY(draft->err);
    for (size_t i = 0; i < policy->n_use; i++) {
        const char *value = corral_env_find(draft->ambient->env, policy->use[i]->name);

        if (policy->use[i]->n_hosts && value &&
            corral_safe_new(value, strlen(value), &secrets->values[i], draft->err) < 0)
            return corral_error_code(draft->err);
    }
    return 0;
}

void corral_secret_plan_forget_values(struct corral_secret_plan *secrets)
{
    if (secrets->values)
        CORRAL_EACH_IN (value, secrets->values, secrets->effective->n_use)
            corral_safe_free(value);
}
