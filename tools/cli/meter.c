/*
 * The text goes after the cursor, which then returns to where it was. So a last line of the
 * target's that has no newline is not wiped out.
 */
#include "tools/cli/meter.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "tools/cli/cli.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
#define ERASE_REST "\033[K"

void corral_meter_show(struct corral_meter *meter, const char *phase, uint64_t files,
                       uint64_t bytes)
{
    pid_t front = tcgetpgrp(STDERR_FILENO);

    if (!corral_cli_can_draw(STDERR_FILENO) || (front >= 0 && front != getpgrp()))
        return;
    fputs(SAVE_CURSOR WRAP_OFF "corral: ", stderr);
    corral_text_print(stderr, phase);
    fprintf(stderr, ": %" PRIu64 " files, %s" ERASE_REST WRAP_ON RESTORE_CURSOR, files,
            corral_text_size(bytes).text);
    fflush(stderr);
    meter->shown = true;
}

void corral_meter_clear(struct corral_meter *meter)
{
    if (!meter->shown)
        return;
    fputs(ERASE_REST, stderr);
    fflush(stderr);
    meter->shown = false;
}
