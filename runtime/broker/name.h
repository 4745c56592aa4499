/*
 * A name in a folder of the writable copy, with its trailing slash, for the kernel to judge.
 */
#pragma once

#include <stdio.h>

#include "base/path.h"
#include "broker/call.h"

struct corral_name {
    int dir_fd; /* Or a negative errno. */
    char text[NAME_MAX + 2];
};

static inline void corral_name_close(struct corral_name *name)
{
    corral_fd_close(&name->dir_fd);
}

#define CORRAL_AUTO_NAME __attribute__((cleanup(corral_name_close)))

static inline struct corral_name corral_name_open(struct corral_broker *broker,
                                                  const struct corral_operand *operand)
{
    struct corral_name name = {corral_broker_open_parent(broker, operand->path), ""};

    snprintf(name.text, sizeof(name.text), "%.255s%s", corral_path_base(operand->path),
             operand->slash ? "/" : "");
    return name;
}
