/*
 * Inquiries are answered after the run that made them, as the ferry answers them.
 */
#include "inspector_fixture.h"

#include "base/text.h"

static void inquire(void *context, Corral__Inquiry *inquiry)
{
    struct rig *rig = context;
    const char *kind = inquiry->method, *subject = inquiry->path;

    if (inquiry->kind == CORRAL__INQUIRY_KIND__INQUIRY_KIND_REFUSAL) {
        kind = "refusal:";
        subject = inquiry->reason;
    } else {
        cr_assert_not(rig->asked);
        rig->asked = true;
        rig->allows = !corral_text_after(inquiry->path, "/secret");
    }
    if (inquiry->kind == CORRAL__INQUIRY_KIND__INQUIRY_KIND_CLAIM) {
        kind = "claim";
        subject = inquiry->claimed;
        rig->allows = corral_text_is(subject, "friend.test");
    }

    const char *line = corral_arena_printf(&rig->arena, "%s %s\n", kind, subject);
    cr_assert_eq(corral_buffer_append(&rig->inquiries, line, strlen(line)), 0);
}

void rig_open(struct rig *rig, const char *host, bool narrowed, struct corral_authority *authority)
{
    rig_close(rig);
    rig->inspector = corral_inspector_new(&(struct corral_inspection){
        host, 443, narrowed, authority, &rig->up, &rig->down, inquire, rig});
    cr_assert(rig->inspector);
    rig_run(rig);
}

void rig_open_with_keys(struct rig *rig, const struct corral_key_set *keys)
{
    rig_close(rig);
    rig->inspector = corral_inspector_new(&(struct corral_inspection){
        "good.test", 80, false, NULL, &rig->up, &rig->down, inquire, rig, keys});
    cr_assert(rig->inspector);
}

void rig_close(struct rig *rig)
{
    corral_inspector_free(&rig->inspector);
    corral_buffer_free(&rig->up.in);
    corral_buffer_free(&rig->up.out);
    corral_buffer_free(&rig->down.in);
    corral_buffer_free(&rig->down.out);
    corral_buffer_free(&rig->inquiries);
    corral_arena_free(&rig->arena);
    *rig = (struct rig){0};
}

void rig_run(struct rig *rig)
{
    while (rig->result == 0 && (rig->result = corral_inspector_run(rig->inspector)) == 0 &&
           rig->asked && !rig->withholds_answer) {
        Corral__Permit permit = CORRAL__PERMIT__INIT;

        permit.allowed = rig->allows;
        permit.reason = "no rule allows it";
        rig->asked = false;
        corral_inspector_permit(rig->inspector, &permit);
    }
}

void rig_feed(struct rig *rig, struct corral_lane *lane, const void *data, size_t size)
{
    cr_assert_eq(corral_buffer_append(&lane->in, data, size), 0);
    rig_run(rig);
}

void rig_trickle(struct rig *rig, struct corral_lane *lane, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        rig_feed(rig, lane, (const char *)data + i, 1);
}

void rig_end(struct rig *rig, struct corral_lane *lane)
{
    lane->in_ended = true;
    rig_run(rig);
}

const char *rig_take(struct rig *rig, struct corral_buffer *buffer)
{
    size_t size = corral_buffer_size(buffer);

    if (size == 0)
        return "";
    const char *text = corral_arena_strndup(&rig->arena, (char *)corral_buffer_front(buffer), size);
    corral_buffer_consume(buffer, size);
    return text;
}
