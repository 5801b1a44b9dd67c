#include "analysis/tally_rows.h"

#include <inttypes.h>

#include "analysis/frames.h"
#include "bare/text.h"

static const char *kept_text(struct tally_rows *sums, const char *text)
{
    return strings_text(&sums->texts, strings_add(&sums->texts, text));
}

static void describe_stack(struct tally_rows *sums, const struct profile *profile,
                           const struct profile_part *part, uint64_t stack, struct tally_row *row)
{
    SCOPED_BUFFER(path);
    id_vec frames = {0};
    const struct frame_item *site = NULL;
    frames_of_stack(part->catalog, stack, &frames);
    VEC_EACH (id, frames) {
        const struct frame_item *frame = frame_at(part->catalog, *id);
        const struct known_function *function =
            &profile->functions.items[part->functions[frame->function]];
        buffer_print(&path, path.count ? ";%s" : "%s", function->name);
        site = site && function_is_runtime(function) ? site : frame;
    }
    row->stack = kept_text(sums, buffer_text(&path));
    path.count = 0;
    if (site)
        buffer_print(&path, "%s", profile->functions.items[part->functions[site->function]].name);
    if (site && site->file)
        buffer_print(&path, " (%s:%" PRIu64 ")",
                     text_base_name(catalog_text(part->catalog, site->file)), site->line);
    row->site = kept_text(sums, buffer_text(&path));
    VEC_FREE(frames);
}

void tally_rows_sum(struct tally_rows *sums, const struct profile *profile, enum tally_kind kind,
                    unsigned greatest)
{
    *sums = (struct tally_rows){0};
    SCOPED(map_free) struct map index = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
            const struct tally_item *tally = tally_at(part->catalog, id);
            if (tally->kind != kind || !part->filter->tracks[tally->track])
                continue;
            struct tally_row row = {part->tracks[tally->track].scope,
                                    part->functions[tally->function],
                                    kept_text(sums, catalog_text(part->catalog, tally->name)),
                                    kept_text(sums, catalog_text(part->catalog, tally->subject)),
                                    tally->subject ? 0 : tally->number};
            describe_stack(sums, profile, part, tally->stack, &row);
            uint64_t key = hash_bytes(&row, offsetof(struct tally_row, values)),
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
    strings_free(&sums->texts);
}
