/*
 * corral-ferry, the network helper: see runtime/network/ferry.h. Only `corral` starts it.
 */
#include <stdio.h>

#include "network/deck.h"

int main(void)
{
    if (corral_option_get(CORRAL_FERRY_ORDERS_FD, SOL_SOCKET, SO_TYPE) == SOCK_SEQPACKET)
        corral_deck_run();

    fputs(CORRAL_FERRY_PROGRAM ": corral starts this for itself; see `corral run --help`\n",
          stderr);
    return 2;
}
