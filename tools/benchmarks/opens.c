/*
 * Times opening and closing one file for writing: corral-opens FILE COUNT. Prints nanoseconds each.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/loop.h"

static void open_and_close(const char *path, unsigned long count)
{
    while (count-- > 0) {
        int fd = open(path, O_WRONLY | O_CLOEXEC);

        if (fd < 0)
            err(1, "cannot open %s", path);
        close(fd);
    }
}

int main(int argc, char **argv)
{
    unsigned long count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;

    if (count == 0)
        errx(2, "usage: corral-opens FILE COUNT");
    open_and_close(argv[1], count / 10 + 1);

    uint64_t start = corral_now_us();
    open_and_close(argv[1], count);
    printf("%lu\n", (unsigned long)((corral_now_us() - start) * 1000 / count));
    return 0;
}
