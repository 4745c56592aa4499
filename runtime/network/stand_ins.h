/*
 * The addresses that stand for names inside the sandbox: 198.19.0.0/16, which is set aside for
 * benchmarks, and fdc0:44a1:5eed::/112. A name has the same number in both. Since no two names
 * share an address, the address that a target connects to says which name it meant.
 */
#pragma once

#include <stdint.h>

#include "base/list.h"
#include "policy/address.h"

/* Beyond this, the name that has gone unused for longest is forgotten. */
enum { CORRAL_STAND_INS_MAX = 16384 };

/* Starts zeroed. */
struct corral_stand_ins {
    void *by_name, *by_number; /* Trees of tsearch(). */
    struct corral_link by_use;
    size_t count;
    uint16_t last_number;
};

/* Number 0 is the sandbox itself. */
struct corral_address corral_stand_in_address(int family, uint16_t number);

/* The name's number, which it is given if it has none. 0 if memory has run out. */
uint16_t corral_stand_ins_assign(struct corral_stand_ins *stand_ins, const char *name);

/* NULL if the address stands for nothing. The name lasts until the next one is assigned. */
const char *corral_stand_ins_find(struct corral_stand_ins *stand_ins,
                                  const struct corral_address *address);
