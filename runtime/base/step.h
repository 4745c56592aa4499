/*
 * The steps of a launch at which a child can fail. A child reports only a step and an errno; the
 * supervisor supplies the words (launch/diagnosis.h).
 */
#pragma once

enum corral_step {
    CORRAL_STEP_NONE,
    CORRAL_STEP_CLONE,
    CORRAL_STEP_DESCRIPTORS,
    CORRAL_STEP_JOIN,
    CORRAL_STEP_PROC,
    CORRAL_STEP_ID_MAP,
    CORRAL_STEP_NESTING,
    CORRAL_STEP_NETWORK,
    CORRAL_STEP_HOSTNAME,
    CORRAL_STEP_ROOT,
    CORRAL_STEP_MOUNT,
    CORRAL_STEP_PIVOT,
    CORRAL_STEP_CAPABILITIES,
    CORRAL_STEP_LANDLOCK,
    CORRAL_STEP_SECCOMP,
    CORRAL_STEP_TRAMPOLINE,
    CORRAL_STEP_EVIDENCE,
    CORRAL_STEP_SPAWN,
    CORRAL_STEP_CWD,
    CORRAL_STEP_GATE,
    CORRAL_STEP_EXEC,
    CORRAL_STEP_COUNT,
};
