/*
 * A circular list whose links live inside its members. A zeroed link is in no list, and a zeroed
 * head is an empty list. Neither may be moved while it is linked.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/macro.h"

struct corral_link {
    struct corral_link *next, *previous;
};

static inline bool corral_list_empty(const struct corral_link *head)
{
    return !head->next || head->next == head;
}

/* Before a head is the end of its list. */
static inline void corral_list_insert_before(struct corral_link *place, struct corral_link *link)
{
    if (!place->next)
        place->next = place->previous = place;
    *link = (struct corral_link){.next = place, .previous = place->previous};
    place->previous->next = link;
    place->previous = link;
}

static inline void corral_list_remove(struct corral_link *link)
{
    if (!link->next)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct corral_link){0};
}

/* Points `link` at each link in turn. The body may remove that link, and no other. */
#define CORRAL_LIST_EACH(link, head)                            \
    for (struct corral_link *link = (head)->next, *link##_next; \
         link && link != (head) && (link##_next = link->next, true); link = link##_next)
