/*
 * runtime/CMakeLists.txt supplies the paths.
 */
#include "launch/embedded.h"

#include "base/embed.h"

CORRAL_EMBED(corral_trampoline, CORRAL_TRAMPOLINE_FILE);
CORRAL_EMBED(corral_filter, CORRAL_FILTERS "/default.bpf");
CORRAL_EMBED(corral_nesting_filter, CORRAL_FILTERS "/nesting.bpf");
CORRAL_EMBED(corral_no_sockets_filter, CORRAL_FILTERS "/no_sockets.bpf");
CORRAL_EMBED(corral_no_binding_filter, CORRAL_FILTERS "/no_binding.bpf");
CORRAL_EMBED(corral_no_clone3_filter, CORRAL_FILTERS "/no_clone3.bpf");
CORRAL_EMBED(corral_explain_filter, CORRAL_FILTERS "/explain.bpf");
CORRAL_EMBED(corral_serve_filter, CORRAL_FILTERS "/serve.bpf");
CORRAL_EMBED(corral_sockets_filter, CORRAL_FILTERS "/sockets.bpf");
CORRAL_EMBED(corral_execs_filter, CORRAL_FILTERS "/execs.bpf");
CORRAL_EMBED(corral_no_execs_filter, CORRAL_FILTERS "/no_execs.bpf");
