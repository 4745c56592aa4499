/*
 * A call that fails here costs only speed.
 */
#include "network/escort.h"

#include "network/endpoint.h"

void corral_escort_follow(struct corral_escort *escort, const void *transfer, int socket_fd)
{
    if (!escort->transfer && sched_getaffinity(0, sizeof(escort->allowed), &escort->allowed) == 0) {
        escort->transfer = transfer;
        escort->cpu = -1;
    }
    if (escort->transfer != transfer)
        return;

    int cpu = corral_option_get(socket_fd, SOL_SOCKET, SO_INCOMING_CPU);
    cpu_set_t one;

    if (cpu < 0 || cpu == escort->cpu || !CPU_ISSET((size_t)cpu, &escort->allowed))
        return;
    CPU_ZERO(&one);
    CPU_SET((size_t)cpu, &one);
    sched_setaffinity(0, sizeof(one), &one);
    escort->cpu = cpu;
}

void corral_escort_leave(struct corral_escort *escort, const void *transfer)
{
    if (escort->transfer != transfer)
        return;
    sched_setaffinity(0, sizeof(escort->allowed), &escort->allowed);
    escort->transfer = NULL;
}
