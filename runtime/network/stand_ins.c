/*
 * Numbers go round in order, so one that is forgotten is not given out again for a long time.
 */
#include "network/stand_ins.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct stand_in {
    struct corral_link link;
    uint16_t number;
    const char *name;
    char text[];
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct stand_in *)a)->name, ((const struct stand_in *)b)->name);
}

static int compare_numbers(const void *a, const void *b)
{
    return ((const struct stand_in *)a)->number - ((const struct stand_in *)b)->number;
}

struct corral_address corral_stand_in_address(int family, uint16_t number)
{
    uint8_t high = (uint8_t)(number >> 8), low = (uint8_t)number;

    return family == AF_INET
               ? (struct corral_address){{[10] = 0xff, 0xff, 198, 19, high, low}}
               : (struct corral_address){{0xfd, 0xc0, 0x44, 0xa1, 0x5e, 0xed, [14] = high, low}};
}

static struct stand_in *use(struct corral_stand_ins *stand_ins, struct stand_in **found)
{
    if (!found)
        return NULL;
    corral_list_remove(&(*found)->link);
    corral_list_insert_before(&stand_ins->by_use, &(*found)->link);
    return *found;
}

static void forget(struct corral_stand_ins *stand_ins, struct stand_in *entry)
{
    tdelete(entry, &stand_ins->by_name, compare_names);
    tdelete(entry, &stand_ins->by_number, compare_numbers);
    corral_list_remove(&entry->link);
    stand_ins->count--;
    free(entry);
}

uint16_t corral_stand_ins_assign(struct corral_stand_ins *stand_ins, const char *name)
{
    size_t size = strlen(name) + 1;
    struct stand_in *entry =
        use(stand_ins, tfind(&(struct stand_in){.name = name}, &stand_ins->by_name, compare_names));

    if (entry)
        return entry->number;
    if (stand_ins->count == CORRAL_STAND_INS_MAX)
        forget(stand_ins, CORRAL_OWNER(stand_ins->by_use.next, struct stand_in, link));
    if (!(entry = calloc(1, sizeof(*entry) + size)))
        return 0;

    entry->name = memcpy(entry->text, name, size);
    do
        entry->number = ++stand_ins->last_number;
    while (entry->number == 0 || tfind(entry, &stand_ins->by_number, compare_numbers));

    stand_ins->count++;
    if (tsearch(entry, &stand_ins->by_name, compare_names) &&
        use(stand_ins, tsearch(entry, &stand_ins->by_number, compare_numbers)))
        return stand_ins->last_number;
    forget(stand_ins, entry);
    return 0;
}

const char *corral_stand_ins_find(struct corral_stand_ins *stand_ins,
                                  const struct corral_address *address)
{
    struct stand_in key = {.number = (uint16_t)(address->bytes[14] << 8 | address->bytes[15])};
    struct corral_address expected =
        corral_stand_in_address(corral_address_is_v4(address) ? AF_INET : AF_INET6, key.number);
    const struct stand_in *entry =
        corral_address_equal(address, &expected)
            ? use(stand_ins, tfind(&key, &stand_ins->by_number, compare_numbers))
            : NULL;

    return entry ? entry->name : NULL;
}
