#include "analysis/summaries/tally_rows.h"

#include <inttypes.h>

#include "analysis/summaries/attribution.h"
#include "analysis/summaries/frames.h"
#include "bare/text.h"

static const char *kept_text(struct stack_texts *texts, const char *text)
{
    return strings_text(&texts->strings, strings_add(&texts->strings, text));
}

static struct stack_text describe_stack(struct stack_texts *texts, const struct profile_part *part,
                                        uint64_t stack)
{
    const struct known_function *functions = texts->profile->functions.items;
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(place);
    id_vec frames = {0};
    frames_of_stack(part->catalog, stack, &frames);
    VEC_EACH (id, frames) {
        const struct frame_item *frame = frame_at(part->catalog, *id);
        const struct known_function *function = &functions[part->functions[frame->function]];
        buffer_print(&path, path.count ? ";%s" : "%s", function->name);
    }
    VEC_FREE(frames);
    struct user_place site = user_place_of_stack(texts->profile, part, stack, 0);
    if (site.function)
        buffer_print(&place, "%s", functions[site.function].name);
    if (site.file)
        buffer_print(&place, " (%s:%" PRIu64 ")", text_base_name(site.file), site.line);
    return (struct stack_text){.site = kept_text(texts, buffer_text(&place)),
                               .stack = kept_text(texts, buffer_text(&path)),
                               .function = site.function,
                               .file = site.file,
                               .line = site.line};
}

struct stack_text stack_texts_find(struct stack_texts *texts, const struct profile_part *part,
                                   uint64_t stack)
{
    uint64_t key = key_pair((uint64_t)(part - texts->profile->parts.items), stack),
             place = map_get(&texts->index, key);
    if (!place) {
        VEC_PUSH(texts->known, describe_stack(texts, part, stack));
        map_put(&texts->index, key, place = texts->known.count);
    }
    return texts->known.items[place - 1];
}

void stack_texts_free(struct stack_texts *texts)
{
    strings_free(&texts->strings);
    map_free(&texts->index);
    VEC_FREE(texts->known);
}

void tally_rows_sum(struct tally_rows *sums, const struct profile *profile, enum tally_kind kind,
                    unsigned greatest)
{
    *sums = (struct tally_rows){.texts.profile = profile};
    SCOPED(map_free) struct map index = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
            const struct tally_item *tally = tally_at(part->catalog, id);
            if (tally->kind != kind || !part->filter->tracks[tally->track])
                continue;
            struct tally_row row = {
                .scope = part->tracks[tally->track].scope,
                .function = part->functions[tally->function],
                .name = kept_text(&sums->texts, catalog_text(part->catalog, tally->name)),
                .subject = kept_text(&sums->texts, catalog_text(part->catalog, tally->subject)),
                .number = tally->subject ? 0 : tally->number};
            row.text = stack_texts_find(&sums->texts, part, tally->stack);
            uint64_t key = hash_bytes(&row, offsetof(struct tally_row, text.function)),
                     place = map_get(&index, key);
            if (!place) {
                VEC_PUSH(sums->rows, row);
                map_put(&index, key, place = sums->rows.count);
            }
            uint64_t *values = sums->rows.items[place - 1].values;
            for (unsigned i = 0; i < TALLY_VALUES; i++)
                values[i] = greatest >> i & 1 ? MAX(values[i], tally->values[i])
                                              : values[i] + tally->values[i];
        }
    }
}

void tally_rows_free(struct tally_rows *sums)
{
    VEC_FREE(sums->rows);
    stack_texts_free(&sums->texts);
}
