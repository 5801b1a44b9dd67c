#include "analysis/diff/function_matching.h"

#include "bare/text.h"

struct candidate {
    uint64_t group; // a hash of its name without the place
    const char *bare_name, *path;
    uint64_t line, column;
    const struct known_function *function;
    const char **name; // where the new name of an old function goes
    bool is_new, is_matched;
};
typedef VEC(struct candidate) candidate_vec;
typedef VEC(struct candidate *) candidate_list;

static void list_functions(const struct profile *profile, struct known_function *renamed,
                           candidate_vec *all)
{
    SCOPED_MEMORY size_t *places = NEW_ARRAY(size_t, profile->functions.count);
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < function_count(part->catalog); id++) {
            const struct function_item *item = function_at(part->catalog, id);
            const char *name = catalog_text(part->catalog, function_bare_name(item));
            if (places[part->functions[id]])
                continue;
            VEC_PUSH(*all,
                     {.group = hash_bytes(name, strlen(name)),
                      .bare_name = name,
                      .path = catalog_text(part->catalog, item->file ? item->file : item->unit),
                      .line = item->line,
                      .column = item->column,
                      .function = &profile->functions.items[part->functions[id]],
                      .name = renamed ? &renamed[part->functions[id]].name : NULL,
                      .is_new = !renamed});
            places[part->functions[id]] = all->count;
        }
    }
}

static int file_order(const struct candidate *a, const struct candidate *b)
{
    return strcmp(text_base_name(a->path), text_base_name(b->path));
}

static int candidate_order(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->group != b->group)
        return ORDER_OF(a->group, b->group);
    int order = file_order(a, b);
    order = order ? order : strcmp(a->path, b->path);
    order = order ? order : ORDER_OF(a->line, b->line);
    return order ? order : ORDER_OF(a->column, b->column);
}

static void match(struct candidate *old, struct candidate *new)
{
    *old->name = new->function->name;
    old->is_matched = new->is_matched = true;
}

// The distance that most of them have moved by; of several, the shortest.
static int64_t common_shift(const candidate_list *old, const candidate_list *new)
{
    SCOPED(map_free) struct map votes = {0};
    int64_t best = 0;
    VEC_EACH (a, *old) {
        VEC_EACH (b, *new) {
            uint64_t shift = (*b)->line - (*a)->line, most = map_get(&votes, (uint64_t)best),
                     count = map_get(&votes, shift) + 1;
            map_put(&votes, shift, count);
            if (count > most ||
                (count == most && MIN(shift, -shift) < MIN((uint64_t)best, -(uint64_t)best)))
                best = (int64_t)shift;
        }
    }
    return best;
}

// Equally many are matched in their order. Otherwise some are new, gone, or were never seen.
static void match_among(struct candidate *first, struct candidate *end, bool by_lines)
{
    candidate_list old = {0}, new = {0};
    for (struct candidate *one = first; one < end; one++)
        if (!one->is_matched)
            VEC_PUSH(*(one->is_new ? &new : &old), one);
    if (old.count == new.count) {
        for (size_t i = 0; i < old.count; i++)
            match(old.items[i], new.items[i]);
    } else if (by_lines) {
        uint64_t shift = (uint64_t)common_shift(&old, &new);
        VEC_EACH (a, old)
            VEC_EACH (b, new)
                if (!(*a)->is_matched && !(*b)->is_matched && (*a)->line + shift == (*b)->line)
                    match(*a, *b);
    }
    VEC_FREE(old);
    VEC_FREE(new);
}

static void match_group(struct candidate *first, struct candidate *end, struct strings *names)
{
    for (struct candidate *start = first, *stop = first; start < end; start = stop) {
        while (stop < end && !file_order(start, stop))
            stop++;
        match_among(start, stop, true);
    }
    match_among(first, end, false); // their files were renamed
    for (struct candidate *one = first; one < end; one++) {
        const char *place = text_after(one->function->name, one->bare_name);
        if (one->is_new || one->is_matched || !place || !*place)
            continue;
        SCOPED_MEMORY char *name = text_format("%s (formerly %s", one->bare_name, place + 2);
        *one->name = strings_text(names, strings_add(names, name));
    }
}

void match_function_names(struct renamed_profile *renamed, const struct profile *old,
                          const struct profile *new)
{
    struct known_function *functions = NEW_ARRAY(struct known_function, old->functions.count);
    memcpy(functions, old->functions.items, old->functions.count * sizeof *functions);
    *renamed = (struct renamed_profile){.profile = *old, .functions = functions};
    renamed->profile.functions.items = functions;
    candidate_vec all = {0};
    list_functions(old, functions, &all);
    list_functions(new, NULL, &all);
    VEC_SORT(all, candidate_order);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        bool has_places = false;
        for (; end < all.count && all.items[end].group == all.items[first].group; end++)
            has_places |= !text_equal(all.items[end].bare_name, all.items[end].function->name);
        if (has_places)
            match_group(all.items + first, all.items + end, &renamed->names);
    }
    VEC_FREE(all);
}

void renamed_profile_free(struct renamed_profile *renamed)
{
    free(renamed->functions);
    strings_free(&renamed->names);
}
