/*
 * An open table. The keys are digests already.
 */
#include "workspace/kin.h"

#include <stdlib.h>

#include "base/fd.h"

static struct corral_family *cell_of(const struct corral_kin *kin, uint64_t inode)
{
    size_t at = inode % kin->capacity;

    while (kin->table[at].inode && kin->table[at].inode != inode)
        at = (at + 1) % kin->capacity;
    return &kin->table[at];
}

static int grow(struct corral_kin *kin)
{
    size_t capacity = kin->capacity * 2 ?: 64;
    struct corral_kin larger = {calloc(capacity, sizeof(*kin->table)), kin->count, capacity};

    if (!larger.table)
        return -ENOMEM;
    CORRAL_EACH_IN (family, kin->table, kin->capacity)
        if (family->inode)
            *cell_of(&larger, family->inode) = *family;
    free(kin->table);
    *kin = larger;
    return 0;
}

int corral_kin_await(struct corral_kin *kin, uint64_t inode)
{
    if (kin->count >= kin->capacity / 2 && grow(kin) < 0)
        return -ENOMEM;

    struct corral_family *family = cell_of(kin, inode);
    if (!family->inode) {
        *family = (struct corral_family){inode, .fd = -1};
        kin->count++;
    }
    family->awaited++;
    return 0;
}

struct corral_family *corral_kin_find(const struct corral_kin *kin, uint64_t inode)
{
    struct corral_family *family = inode && kin->count ? cell_of(kin, inode) : NULL;

    return family && family->awaited ? family : NULL;
}

void corral_family_greet(struct corral_family *family)
{
    if (--family->awaited == 0)
        corral_fd_close(&family->fd);
}

void corral_kin_free(struct corral_kin *kin)
{
    CORRAL_EACH_IN (family, kin->table, kin->capacity)
        if (family->inode)
            corral_fd_close(&family->fd);
    free(kin->table);
    *kin = (struct corral_kin){0};
}
