/*
 * An option takes the place of the same limit in a policy file. The validator checks the ranges.
 */
#include "tools/cli/limit_options.h"

#include <stdlib.h>
#include <string.h>

#include "base/schema.h"

static int read_cpus(struct corral_cli *cli, const char *text, double *ret_cpus)
{
    char *rest;
    double cpus = strtod(text, &rest);

    if (*rest || text[strspn(text, "0123456789.")] || cpus <= 0)
        return corral_cli_bad_value(cli, CORRAL_OPTION_CPUS,
                                    "give a number above 0, such as 2 or 0.5");
    *ret_cpus = cpus;
    return 0;
}

static int read_cpu_time(struct corral_cli *cli, uint64_t *ret_ms)
{
    uint64_t us = 0;
    int r = corral_cli_duration(cli, CORRAL_OPTION_CPU_TIME, &us);

    if (r == 0)
        *ret_ms = (us + 999) / 1000;
    return r;
}

int corral_cli_limit_option(struct corral_cli *cli, Corral__Policy *policy,
                            const struct corral_option_use *use)
{
    Corral__Limits *limits = policy->limits =
        policy->limits ?: corral_schema_new(&cli->arena, &corral__limits__descriptor);

    if (!limits)
        return CORRAL_FAIL_MEMORY(&cli->err);
    switch (use->id) {
    case CORRAL_OPTION_MEMORY:
        return corral_cli_size(cli, use->id, &limits->memory_bytes);
    case CORRAL_OPTION_PIDS:
        return corral_cli_count(cli, use->id, &limits->pids);
    case CORRAL_OPTION_CPUS:
        return read_cpus(cli, use->value, &limits->cpus);
    case CORRAL_OPTION_CPU_TIME:
        return read_cpu_time(cli, &limits->cpu_time_ms);
    case CORRAL_OPTION_PRIVATE_SIZE:
        return corral_cli_size(cli, use->id, &limits->private_bytes);
    default:
        return corral_cli_size(cli, use->id, &limits->output_bytes);
    }
}
