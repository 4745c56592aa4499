/*
 * Tests paths as text, above all that a shared prefix is not taken for a shared folder.
 */
#include "base/path.h"

#include "support.h"

Test(path, containment_is_by_whole_components)
{
    static const struct {
        const char *path, *folder;
        bool within, below;
    } cases[] = {
        {"/a/b", "/a", true, true}, {"/a", "/a", true, false},    {"/ab", "/a", false, false},
        {"/a", "/", true, true},    {"/a", "/a/b", false, false}, {"/", "/", true, false},
        {"/", "/a", false, false},
    };

    CORRAL_EACH (c, cases) {
        cr_expect_eq(corral_path_within(c->path, c->folder), c->within, "%s", c->path);
        cr_expect_eq(corral_path_below(c->path, c->folder), c->below, "%s", c->path);
    }
}

Test(path, contents_sort_straight_after_their_folder)
{
    static const char *const sorted[] = {"/",    "/a",   "/a/b", "/a/b/c", "/a/z",
                                         "/a\1", "/a b", "/a.b", "/ab",    "/a\xff"};

    CORRAL_EACH (a, sorted) {
        CORRAL_EACH (b, sorted) {
            int order = corral_path_compare(*a, *b);

            cr_expect((order < 0) == (a < b) && (order > 0) == (a > b), "%s, %s", *a, *b);
        }
    }
    cr_expect_eq(corral_path_compare_prefix("/a/b", 2, "/a"), 0);
    cr_expect_lt(corral_path_compare_prefix("/a/b", 2, "/a/b"), 0);
}

Test(path, splits_and_joins)
{
    static const struct {
        const char *path, *parent, *base;
    } cases[] = {{"/a/b/c", "/a/b", "c"}, {"/a", "/", "a"}, {"/", "/", ""}};
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    CORRAL_EACH (c, cases) {
        cr_expect_str_eq(corral_path_parent(&arena, c->path), c->parent);
        cr_expect_str_eq(corral_path_base(c->path), c->base);
        cr_expect_str_eq(corral_path_join(&arena, c->parent, c->base), c->path);
    }
    cr_expect_str_eq(corral_path_join(&arena, "/a", "/b"), "/b");
    cr_expect_eq(corral_path_parent_length("/", 1), 0);
}
