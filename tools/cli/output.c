/*
 * Everything that the program prints. Paths and arguments may come from a hostile workspace, so no
 * control character in them is printed raw.
 */
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "tools/cli/cli.h"

static void say_line(const char *label, const char *text)
{
    fprintf(stderr, "corral: %s", label);
    corral_text_print(stderr, text);
    fputc('\n', stderr);
}

void corral_cli_say(const char *message, const char *remedy)
{
    say_line("", message);
    if (remedy && *remedy)
        say_line("remedy: ", remedy);
    fflush(stderr);
}

void corral_cli_print(const char *format, ...)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    va_list args;

    va_start(args, format);
    corral_text_print(stdout, corral_arena_vprintf(&arena, format, args));
    va_end(args);
    putchar('\n');
}

int corral_cli_print_json(struct corral_cli *cli, const ProtobufCMessage *message, unsigned flags)
{
    const char *text = corral_json_write(&cli->arena, message, flags);

    if (!text)
        return CORRAL_FAIL_MEMORY(&cli->err);
    fputs(text, stdout);
    return 0;
}
