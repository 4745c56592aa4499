/*
 * From an entry back to a file. Everything goes through descriptors, and no link is followed.
 * Errors do not name the file.
 */
#pragma once

#include "workspace/listing.h"

/*
 * Makes a name that does not exist, with the entry's kind and content, and returns a descriptor for
 * corral_rebuild_metadata(). A folder is empty. Only its owner can use the new file. After a
 * failure the name may be there.
 */
int corral_rebuild(struct corral_codec *codec, const struct corral_entry *entry, int dir_fd,
                   const char *name, struct corral_error *err) CORRAL_MUST_CHECK;

/*
 * Sets whichever of owner, attributes, mode and time differ. An O_PATH descriptor will do. What
 * only another user could set is left as it is.
 */
int corral_rebuild_metadata(int fd, const struct corral_entry *entry, struct corral_error *err)
    CORRAL_MUST_CHECK;
