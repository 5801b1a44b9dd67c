#include "binary/planner/probe_table.h"

#define EACH_TABLE(X) X(probes) X(scopes) X(extents) X(lines) X(text)

uint32_t probe_table_add_text(struct probe_table *probe_table, const char *text)
{
    if (!text || !*text)
        return 0;
    if (!probe_table->text.count)
        buffer_fixed(&probe_table->text, 0, 1);
    size_t offset = probe_table->text.count;
    buffer_append(&probe_table->text, text, strlen(text) + 1);
    return (uint32_t)offset;
}

const char *probe_table_text(const struct probe_table *probe_table, uint32_t offset)
{
    return offset < probe_table->text.count ? (const char *)probe_table->text.items + offset : "";
}

bool probe_table_scope_holds(const struct probe_table *probe_table, const struct probe_scope *scope,
                             uint64_t address)
{
    for (uint32_t i = 0; i < scope->extent_count; i++) {
        const struct extent *extent = &probe_table->extents.items[scope->first_extent + i];
        if (address >= extent->start && address < extent->end)
            return true;
    }
    return false;
}

void probe_table_append(struct probe_table *probe_table, const struct probe_table *part,
                        uint32_t first_unit)
{
    uint32_t first_scope = (uint32_t)probe_table->scopes.count,
             first_text = (uint32_t)probe_table->text.count;
    VEC_EACH (probe, part->probes)
        VEC_PUSH(probe_table->probes, {.scope = probe->scope + first_scope,
                                       .callee = probe->callee ? probe->callee + first_text : 0,
                                       .sp_offset = probe->sp_offset,
                                       .role = probe->role});
    VEC_EACH (source, part->scopes) {
        struct probe_scope scope = *source;
        scope.name += scope.name ? first_text : 0;
        scope.function += first_scope;
        scope.unit += first_unit;
        scope.first_extent += (uint32_t)probe_table->extents.count;
        VEC_PUSH(probe_table->scopes, scope);
    }
    VEC_EACH (extent, part->extents)
        VEC_PUSH(probe_table->extents, *extent);
    buffer_append(&probe_table->text, part->text.items, part->text.count);
    probe_table->counts.functions_patched += part->counts.functions_patched;
    probe_table->counts.regions_dropped += part->counts.regions_dropped;
}

void probe_table_encode(const struct probe_table *probe_table, struct buffer *out)
{
    buffer_append(out, &probe_table->counts, sizeof probe_table->counts);
#define ENCODE(table)                           \
    buffer_sized(out, probe_table->table.items, \
                 probe_table->table.count *VEC_ITEM_BYTES(probe_table->table));
    EACH_TABLE(ENCODE)
}

static void *copy_table(struct cursor *in, size_t item_bytes, size_t *count, size_t *capacity)
{
    struct bytes table = cursor_sized(in);
    *count = *capacity = table.size / item_bytes;
    return *count ? memcpy(alloc_resize(NULL, *count, item_bytes), table.data, *count * item_bytes)
                  : NULL;
}

bool probe_table_decode(struct probe_table *probe_table, struct cursor *in)
{
    *probe_table = (struct probe_table){0};
    struct bytes counts = cursor_bytes(in, sizeof probe_table->counts);
    if (counts.size)
        memcpy(&probe_table->counts, counts.data, counts.size);
#define DECODE(table)                                                                 \
    probe_table->table.items =                                                        \
        copy_table(in, VEC_ITEM_BYTES(probe_table->table), &probe_table->table.count, \
                   &probe_table->table.capacity);
    EACH_TABLE(DECODE)

    size_t scopes = probe_table->scopes.count;
    bool sound = !in->failed && (!probe_table->text.count || !VEC_LAST(probe_table->text));
    VEC_EACH (probe, probe_table->probes)
        sound &= probe->scope < scopes && probe->role < PROBE_ROLES;
    VEC_EACH (scope, probe_table->scopes)
        sound &= scope->function < scopes &&
                 (uint64_t)scope->first_extent + scope->extent_count <= probe_table->extents.count;
    VEC_EACH (line, probe_table->lines)
        sound &= line->scope < scopes;
    if (!sound)
        probe_table_free(probe_table);
    return sound;
}

void probe_table_free(struct probe_table *probe_table)
{
#define FREE(table) VEC_FREE(probe_table->table);
    EACH_TABLE(FREE)
    *probe_table = (struct probe_table){0};
}
