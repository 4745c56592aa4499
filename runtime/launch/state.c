/*
 * What lies in the folder is trusted, so it must be this user's, and closed to the others.
 */
#include "launch/state.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/path.h"
#include "launch/account.h"
#include "launch/draft.h"

const char *corral_state_path(struct corral_arena *arena, const char *const *env)
{
    const char *base = corral_env_find(env, "XDG_STATE_HOME"), *home = corral_env_find(env, "HOME");

    if (base && base[0] == '/')
        return corral_path_join(arena, base, "corral");
    if (!home || home[0] != '/')
        home = corral_account_find(arena, geteuid()).home;
    return corral_path_join(arena, home && home[0] == '/' ? home : "/nonexistent",
                            ".local/state/corral");
}

int corral_state_open(const char *const *env, const char *name, bool create,
                      struct corral_error *err)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const char *path = corral_path_join(&arena, corral_state_path(&arena, env), name);
    struct stat status;

    int r = create ? corral_make_folders(&arena, path) : 0;
    CORRAL_AUTO_CLOSE int fd =
        r < 0 ? r : corral_fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0) {
        corral_error_fill_system(err, -fd, "cannot use %s", path);
        corral_error_advise(err, "set XDG_STATE_HOME to a folder that you can write");
        return fd;
    }
    if (fstat(fd, &status) < 0 || status.st_uid != geteuid() || status.st_mode & 077)
        return CORRAL_FAIL(err, USAGE, EPERM, "make it yours with mode 0700, or set XDG_STATE_HOME",
                           "%s is another user's, or is open to other users", path);
    return CORRAL_TAKE_FD(fd);
}
