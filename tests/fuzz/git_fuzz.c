/*
 * Feeds each input to all that reads a file of git's, and checks that a quoted value reads back.
 */
#include <string.h>

#include "policy/git_config.h"
#include "policy/git_content.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const char *text = corral_arena_strndup(&arena, (const char *)data, size);
    struct corral_git_config config = {text};
    struct corral_git_links links;

    if (!corral_git_index_fault(20, data, size, &arena, &links))
        CORRAL_EACH_IN (link, links.items, links.count)
            REQUIRE(**link && **link != '/' && !strstr(*link, "/../"));
    for (enum corral_git_format format = 0; format <= CORRAL_GIT_APPLY_OPTIONS; format++)
        corral_git_text_fault(format, 20, text, strlen(text));
    corral_git_name_find(&(struct corral_git_folder){.roles = ~0U}, text);

    while (corral_git_config_next(&config, &arena)) {
        struct corral_git_config again = {
            corral_arena_printf(&arena, "key=%s", corral_git_config_quote(&arena, config.value))};

        REQUIRE(corral_git_config_next(&again, &arena) && strcmp(again.value, config.value) == 0);
    }
    return 0;
}
