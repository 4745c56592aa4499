/*
 * Takes the secrets out of the text of records. Each becomes "[redacted]", as does all of a text
 * that the detector cannot clear, and all text if the detector is NULL.
 *
 * What is clean is returned as it is, with nothing allocated. Ask the arena whether it has failed.
 */
#pragma once

#include "secrets/detector.h"

/* The value of an option such as --password goes too, whatever it looks like. */
char *corral_expurgate_text(struct corral_detector *detector, struct corral_arena *arena,
                            const char *text);

/* Changes the array, and not the words. */
void corral_expurgate_command(struct corral_detector *detector, struct corral_arena *arena,
                              char **words, size_t count);

/* Changes the message itself, which then points to copies of whatever had a secret in it. */
void corral_expurgate_message(struct corral_detector *detector, struct corral_arena *arena,
                              ProtobufCMessage *message);

void corral_expurgate_error(struct corral_detector *detector, struct corral_error *err);
