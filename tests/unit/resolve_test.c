/*
 * Tests path resolution on a real tree of folders and links.
 */
#include "launch/resolve.h"

#include <limits.h>

#include "support.h"

static struct corral_arena arena;
static const char *root;

static const char *at(const char *name)
{
    return corral_arena_printf(&arena, "%s/%s", root, name);
}

static void make_tree(void)
{
    root = scratch_enter();
    cr_assert(mkdir("a", 0755) == 0 && mkdir("a/b", 0755) == 0);
    make_file("a/file");

    const char *links[][2] = {{"a/b", "relative"},
                              {at("a"), "absolute"},
                              {"relative", "chain"},
                              {"gone", "dangling"},
                              {"loop", "loop"}};
    CORRAL_EACH (link, links)
        cr_assert_eq(symlink((*link)[0], (*link)[1]), 0);
}

TestSuite(resolve, .init = make_tree, .fini = scratch_remove);

Test(resolve, finds_where_a_path_leads)
{
    static const struct {
        const char *typed, *found;
        size_t n_links;
        int errnum;
    } cases[] = {
        {"a/file", "a/file"},
        {"a//./b/../b/", "a/b"},
        {"absolute/file", "a/file", 1},
        {"chain", "a/b", 2},
        {"relative/../file", "a/file", 1},
        {"gone/../relative", "a/b", 1},
        {"a/gone/x", "a/gone/x", 0, ENOENT},
        {"a/gone/./x/../y", "a/gone/y", 0, ENOENT},
        {"dangling/x", "gone/x", 1, ENOENT},
        {"a/file/x", "a/file/x", 0, ENOTDIR},
        {"loop", "loop", 40, ELOOP},
    };

    CORRAL_EACH (c, cases) {
        struct corral_resolved resolved = corral_resolve(&arena, at(c->typed));
        struct stat status = {0};

        cr_expect_str_eq(resolved.path, at(c->found), "%s gave %s", c->typed, resolved.path);
        cr_expect_eq(resolved.errnum, c->errnum, "%s gave %d", c->typed, resolved.errnum);
        cr_expect_eq(resolved.n_links, c->n_links, "%s", c->typed);
        cr_expect_eq(stat(c->found, &status) < 0, c->errnum != 0);
        cr_expect(corral_inode_same(resolved.inode, corral_inode_of(&status)), "%s", c->typed);
    }
}

Test(resolve, keeps_the_links_in_order)
{
    struct corral_resolved resolved = corral_resolve(&arena, at("chain"));

    cr_assert_eq(resolved.n_links, 2);
    cr_expect_str_eq(resolved.links[0].path, at("chain"));
    cr_expect_str_eq(resolved.links[0].target, "relative");
    cr_expect_str_eq(resolved.links[1].path, at("relative"));
    cr_expect_str_eq(resolved.links[1].target, "a/b");
}

Test(resolve, stops_at_the_root_and_at_the_length_limit)
{
    struct corral_resolved too_long =
        corral_resolve(&arena, at(corral_arena_printf(&arena, "%*s", PATH_MAX, "x")));

    cr_expect_str_eq(corral_resolve(&arena, "/../..").path, "/");
    cr_expect_eq(too_long.errnum, ENAMETOOLONG);
    cr_expect_eq(too_long.inode.mode, 0);
}
