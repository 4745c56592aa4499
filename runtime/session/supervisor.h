/*
 * What all the sessions of one process share.
 */
#pragma once

#include "base/loop.h"
#include "launch/launcher.h"
#include "launch/libmount.h"

struct corral_supervisor {
    struct corral_loop loop;
    struct corral_libmount libmount;
    struct corral_launcher launcher;
};

/*
 * Also prepares the process: fills closed standard streams, so that no descriptor of ours can be
 * taken for one, and keeps SIGPIPE, SIGXFSZ and an ignored SIGCHLD from getting in the way.
 */
int corral_supervisor_init(struct corral_supervisor *supervisor, struct corral_error *err)
    CORRAL_MUST_CHECK;
void corral_supervisor_close(struct corral_supervisor *supervisor);
