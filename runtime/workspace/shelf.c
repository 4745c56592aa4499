/*
 * Records are replaced whole, so reading one needs no lock.
 */
#include "workspace/shelf.h"

#include "base/fd.h"
#include "base/message.h"

int corral_shelf_open(struct corral_shelf *shelf, struct corral_undo *undo, const char *folder,
                      const char *workspace)
{
    struct corral_names names = {0};
    const char *root;

    *shelf = (struct corral_shelf){undo, -1};
    if (*workspace && corral_site_resolve(undo, workspace, false, &root) < 0)
        return corral_error_code(undo->err);
    if (*workspace)
        shelf->selected = corral_place_at(&shelf->arena, root);

    const char *path = corral_arena_printf(&shelf->arena, "%s/store/%s", undo->state, folder);
    int r = shelf->fd = corral_disk_folder(AT_FDCWD, path, false);
    if (r >= 0)
        r = corral_disk_list(shelf->fd, &shelf->arena, &names);
    if (r < 0 && r != -ENOENT)
        return CORRAL_FAIL_SYSTEM(undo->err, -r, "cannot read %s", path);

    CORRAL_EACH_IN (name, names.items, names.count)
        if (corral_is_id(*name))
            CORRAL_APPEND(&shelf->arena, shelf->ids.items, shelf->ids.count, *name);
    return corral_arena_check(&shelf->arena, undo->err);
}

void corral_shelf_close(struct corral_shelf *shelf)
{
    corral_fd_close(&shelf->fd);
    corral_arena_free(&shelf->arena);
}

bool corral_shelf_selects(const struct corral_shelf *shelf, const char *workspace)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const Corral__Place *place = shelf->selected ? corral_place_at(&arena, workspace) : NULL;

    return !shelf->selected || (place && corral_places_overlap(place, shelf->selected));
}

int corral_shelf_transaction(const struct corral_shelf *shelf, const char *id,
                             struct corral_arena *arena, Corral__StoredTransaction **ret_stored)
{
    CORRAL_AUTO_CLOSE int fd = corral_txn_folder(shelf->undo->state, id);
    Corral__StoredTransaction *stored = NULL;
    int r = fd < 0 ? fd : corral_txn_read(fd, arena, &stored);

    if (!stored || !corral_shelf_selects(shelf, stored->transaction->workspace))
        return corral_txn_explain(shelf->undo->err, r ?: -ENOENT, shelf->undo->state, id);
    *ret_stored = stored;
    return 0;
}

Corral__Error *corral_undo_failure(const struct corral_undo *undo)
{
    Corral__Error record = corral_error_record(undo->err);

    return corral_message_copy(undo->arena, &record.base);
}
