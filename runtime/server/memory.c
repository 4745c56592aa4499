/*
 * Kept packed, oldest first. A host may use an id again, so the latest match counts.
 */
#include "server/memory.h"

#include <stdlib.h>

static struct corral_memory *memory_of(struct corral_link *link)
{
    return CORRAL_OWNER(link, struct corral_memory, link);
}

static void keep_latest(struct corral_connection *connection, size_t count)
{
    CORRAL_LIST_EACH (link, &connection->memories) {
        if (connection->n_memories <= count &&
            connection->memory_bytes <= connection->server->quotas.result_bytes)
            break;
        connection->memory_bytes -= memory_of(link)->size;
        corral_list_remove(link);
        free(memory_of(link));
        connection->n_memories--;
    }
}

void corral_memory_add(struct corral_connection *connection, uint32_t execution,
                       const Corral__Result *result)
{
    size_t size = corral__result__get_packed_size(result);
    struct corral_memory *memory = malloc(sizeof(*memory) + size);

    if (!memory)
        return;
    *memory = (struct corral_memory){.execution = execution, .size = size};
    corral__result__pack(result, memory->packed);
    corral_list_insert_before(&connection->memories, &memory->link);
    connection->n_memories++;
    connection->memory_bytes += size;
    keep_latest(connection, connection->server->quotas.results);
}

const struct corral_memory *corral_memory_find(const struct corral_connection *connection,
                                               uint32_t execution)
{
    const struct corral_memory *found = NULL;

    CORRAL_LIST_EACH (link, &connection->memories)
        if (memory_of(link)->execution == execution)
            found = memory_of(link);
    return found;
}

void corral_memory_forget_all(struct corral_connection *connection)
{
    keep_latest(connection, 0);
}
