/*
 * The slave is opened through the master, so no name that a target could change is trusted.
 */
#include "terminal/pty.h"

#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/fd.h"

static int open_slave(int master_fd)
{
    return corral_check(ioctl(master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
}

int corral_pty_open(int root_fd, uid_t uid, struct corral_pty *ret_pty, struct corral_error *err)
{
    CORRAL_AUTO_CLOSE int slave_fd = -1;
    CORRAL_AUTO_CLOSE int master_fd =
        corral_fd_open(root_fd, "dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK,
                       RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
    int r = master_fd;

    if (r >= 0)
        r = corral_check(unlockpt(master_fd));
    if (r >= 0)
        r = slave_fd = open_slave(master_fd);
    if (r >= 0 && uid != geteuid())
        r = corral_check(fchown(slave_fd, uid, (gid_t)-1));
    if (r < 0)
        return CORRAL_FAIL_SYSTEM(err, -r, "cannot open a terminal in the sandbox");

    *ret_pty = (struct corral_pty){CORRAL_TAKE_FD(master_fd), CORRAL_TAKE_FD(slave_fd)};
    return 0;
}

int corral_pty_adopt(int *master_fd, struct corral_pty *ret_pty, struct corral_error *err)
{
    int slave_fd = open_slave(*master_fd);

    if (slave_fd < 0)
        return CORRAL_FAIL_SYSTEM(err, -slave_fd, "cannot use the sandbox's terminal");
    *ret_pty = (struct corral_pty){CORRAL_TAKE_FD(*master_fd), slave_fd};
    return 0;
}

int corral_pty_set_up(const struct corral_pty *pty, unsigned rows, unsigned columns,
                      struct corral_error *err)
{
    struct winsize size = {.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};
    struct termios modes;

    if (ioctl(pty->master_fd, TIOCSWINSZ, &size) == 0 && tcgetattr(pty->master_fd, &modes) == 0) {
        modes.c_iflag |= IUTF8;
        if (tcsetattr(pty->master_fd, TCSANOW, &modes) == 0)
            return 0;
    }
    return CORRAL_FAIL_SYSTEM(err, errno, "cannot set the terminal's size and modes");
}

void corral_pty_close(struct corral_pty *pty)
{
    corral_fd_close(&pty->master_fd);
    corral_fd_close(&pty->slave_fd);
}
