/*
 * Changes in a git folder, for a target that may commit. Private to this room.
 *
 * The user's git may read the folder at any moment, and the supervisor may be killed at any. So
 * nothing is mended afterwards: a file whose content matters gets its name only as a checked copy,
 * which no descriptor or link of the target's can reach.
 *   test_a_descriptor_cannot_change_a_file_after_its_check
 *   test_killing_corral_leaves_nothing_unchecked
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "policy/git_names.h"

struct corral_file_call;

/*
 * The mode bit of a lock file that a target has made. One without it may be held by the user's git,
 * which would rename whatever the target put there (test_the_users_lock_cannot_be_taken_over).
 */
enum { CORRAL_GIT_LOCK_MARK = S_ISVTX, CORRAL_GIT_LOCK_MODE = S_ISVTX | S_IRUSR | S_IWUSR };

/*
 * Keeps every other broker from a target's lock file until the call is done. Otherwise one could
 * remove it after the mark was seen, and the user's git could take the name
 * (test_a_lock_is_changed_by_one_call_at_a_time).
 */
struct corral_git_hold {
    bool is_held;
    int fd;
};

void corral_git_hold_release(struct corral_git_hold *hold);

#define CORRAL_AUTO_GIT_HOLD __attribute__((cleanup(corral_git_hold_release)))

enum { CORRAL_GIT_DRAFTS_MAX = 16, CORRAL_GIT_CHECKED_MAX = 256 << 20 };

/* Files that the target has open for writing, and that are checked once it has closed them. */
struct corral_git_drafts {
    pthread_mutex_t lock;
    struct corral_git_draft *items[CORRAL_GIT_DRAFTS_MAX];
    atomic_size_t count;
};

/* Returns 0 if the path's name is NULL or allows one of the acts, or else a negative errno. */
int corral_git_permit(struct corral_file_call *call, const char *path,
                      const struct corral_git_name *name, unsigned acts,
                      struct corral_git_hold *hold);

/* Whether the call, a rename of that name, would change nothing but to remove it, and has. */
bool corral_git_drop_idle(struct corral_file_call *call, const struct corral_git_name *name);

/* These take the place of an open for writing and of a rename, where the name has a format. */
int corral_git_open(struct corral_file_call *call, int flags);
int corral_git_replace(struct corral_file_call *call, int from_dir_fd, int to_dir_fd,
                       unsigned flags);

/* Before any call is served, so that no target misses a file that has been closed. */
void corral_git_publish(struct corral_file_call *call);

void corral_git_drafts_free(struct corral_git_drafts *drafts);
