#include "secrets/keyring.h"

struct corral_keyring *corral_keyring_hold(struct corral_keyring *keyring)
{
    pthread_mutex_lock(&keyring->mutex);
    return keyring;
}

void corral_keyring_let_go(struct corral_keyring **keyring)
{
    pthread_mutex_unlock(&(*keyring)->mutex);
}
