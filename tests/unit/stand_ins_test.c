/*
 * The table of stand-ins at its limit, which no test through a sandbox could reach quickly.
 */
#include "network/stand_ins.h"

#include <stdio.h>

#include "support.h"

TestSuite(stand_ins, .timeout = TIMEOUT_S);

static const char *name_of(struct corral_stand_ins *stand_ins, int family, uint16_t number)
{
    struct corral_address address = corral_stand_in_address(family, number);

    return corral_stand_ins_find(stand_ins, &address) ?: "";
}

Test(stand_ins, a_name_in_use_keeps_its_number_while_others_go_round)
{
    static struct corral_stand_ins stand_ins; /* It is never freed, as in the ferry. */
    uint16_t kept = corral_stand_ins_assign(&stand_ins, "kept.test");
    uint16_t unused = corral_stand_ins_assign(&stand_ins, "unused.test");
    bool sound = true;
    char name[32];

    for (unsigned i = 0; i < UINT16_MAX + 100; i++) {
        snprintf(name, sizeof(name), "n%u.test", i);
        uint16_t number = corral_stand_ins_assign(&stand_ins, name);

        sound = sound && number != 0 && number != kept && *name_of(&stand_ins, AF_INET, kept);
        if (i == CORRAL_STAND_INS_MAX)
            cr_expect_str_empty(name_of(&stand_ins, AF_INET, unused));
    }
    cr_expect(sound);
    cr_expect_eq(stand_ins.count, CORRAL_STAND_INS_MAX);
    cr_expect_str_eq(name_of(&stand_ins, AF_INET6, kept), "kept.test");
}
