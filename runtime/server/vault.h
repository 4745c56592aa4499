/*
 * Stored secrets, and the key that opens them for all of the server's connections.
 */
#pragma once

#include "server/dispatch.h"

/* PutSecret, RemoveSecret and ListSecrets with no session, UnlockVault and SetVaultKey. */
int corral_handle_vault(struct corral_call *call);
