#include "binary/catalogue.h"

#define EACH_TABLE(X) X(probes) X(subjects) X(spans) X(lines) X(text)

uint32_t catalogue_add_text(struct catalogue *catalogue, const char *text)
{
    if (!text || !*text)
        return 0;
    if (!catalogue->text.count)
        buffer_fixed(&catalogue->text, 0, 1);
    size_t offset = catalogue->text.count;
    buffer_append(&catalogue->text, text, strlen(text) + 1);
    return (uint32_t)offset;
}

const char *catalogue_text(const struct catalogue *catalogue, uint32_t offset)
{
    return offset < catalogue->text.count ? (const char *)catalogue->text.items + offset : "";
}

bool catalogue_subject_holds(const struct catalogue *catalogue, const struct subject *subject,
                             uint64_t address)
{
    for (uint32_t i = 0; i < subject->span_count; i++) {
        const struct span *span = &catalogue->spans.items[subject->first_span + i];
        if (address >= span->start && address < span->end)
            return true;
    }
    return false;
}

void catalogue_append(struct catalogue *catalogue, const struct catalogue *part,
                      uint32_t first_unit)
{
    uint32_t first_subject = (uint32_t)catalogue->subjects.count,
             first_text = (uint32_t)catalogue->text.count;
    VEC_EACH (probe, part->probes)
        VEC_PUSH(catalogue->probes,
                 {probe->subject + first_subject, probe->callee ? probe->callee + first_text : 0,
                  probe->sp_offset, probe->role});
    VEC_EACH (source, part->subjects) {
        struct subject subject = *source;
        subject.name += subject.name ? first_text : 0;
        subject.function += first_subject;
        subject.unit += first_unit;
        subject.first_span += (uint32_t)catalogue->spans.count;
        VEC_PUSH(catalogue->subjects, subject);
    }
    VEC_EACH (span, part->spans)
        VEC_PUSH(catalogue->spans, *span);
    buffer_append(&catalogue->text, part->text.items, part->text.count);
    catalogue->counts.functions_patched += part->counts.functions_patched;
    catalogue->counts.regions_dropped += part->counts.regions_dropped;
}

void catalogue_encode(const struct catalogue *catalogue, struct buffer *out)
{
    buffer_append(out, &catalogue->counts, sizeof catalogue->counts);
#define ENCODE(table)                         \
    buffer_sized(out, catalogue->table.items, \
                 catalogue->table.count *VEC_ITEM_BYTES(catalogue->table));
    EACH_TABLE(ENCODE)
}

static void *copy_table(struct cursor *in, size_t item_bytes, size_t *count, size_t *capacity)
{
    struct bytes table = cursor_sized(in);
    *count = *capacity = table.size / item_bytes;
    return *count ? memcpy(alloc_resize(NULL, *count, item_bytes), table.data, *count * item_bytes)
                  : NULL;
}

bool catalogue_decode(struct catalogue *catalogue, struct cursor *in)
{
    *catalogue = (struct catalogue){0};
    struct bytes counts = cursor_bytes(in, sizeof catalogue->counts);
    if (counts.size)
        memcpy(&catalogue->counts, counts.data, counts.size);
#define DECODE(table)                                                         \
    catalogue->table.items = copy_table(in, VEC_ITEM_BYTES(catalogue->table), \
                                        &catalogue->table.count, &catalogue->table.capacity);
    EACH_TABLE(DECODE)

    size_t subjects = catalogue->subjects.count;
    bool sound = !in->failed && (!catalogue->text.count || !VEC_LAST(catalogue->text));
    VEC_EACH (probe, catalogue->probes)
        sound &= probe->subject < subjects && probe->role < PROBE_ROLES;
    VEC_EACH (subject, catalogue->subjects)
        sound &= subject->function < subjects &&
                 (uint64_t)subject->first_span + subject->span_count <= catalogue->spans.count;
    VEC_EACH (line, catalogue->lines)
        sound &= line->subject < subjects;
    if (!sound)
        catalogue_free(catalogue);
    return sound;
}

void catalogue_free(struct catalogue *catalogue)
{
#define FREE(table) VEC_FREE(catalogue->table);
    EACH_TABLE(FREE)
    *catalogue = (struct catalogue){0};
}
