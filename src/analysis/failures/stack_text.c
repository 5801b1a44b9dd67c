#include "analysis/failures/stack_text.h"

#include <inttypes.h>

#include "analysis/summaries/attribution.h"
#include "analysis/summaries/frames.h"

// Of the frames inside the user's innermost function, and of those from there on.
#define MOST_LIBRARY_FRAMES 3
#define MOST_USER_FRAMES 8

static const struct known_function *function_of(const struct profile *profile,
                                                const struct profile_part *part, uint32_t frame)
{
    return &profile->functions.items[part->functions[frame_at(part->catalog, frame)->function]];
}

char *stack_text(const struct profile *profile, const struct profile_part *part, uint64_t stack)
{
    id_vec frames = {0};
    frames_of_stack(part->catalog, stack, &frames);
    id_vec_reverse(&frames);
    const struct known_function *users =
        &profile->functions.items[user_function_of_site(profile, part, stack)];
    size_t first_of_user = 0, end = frames.count, shown = 0;
    while (first_of_user < end && function_of(profile, part, frames.items[first_of_user]) != users)
        first_of_user++;
    while (end > first_of_user + 1 &&
           (function_of(profile, part, frames.items[end - 1])->relevance <= RELEVANCE_RUNTIME ||
            text_equal(function_of(profile, part, frames.items[end - 1])->name, "_start")))
        end--;
    SCOPED_BUFFER(text);
    for (size_t i = 0, repeats; i < end && shown < MOST_USER_FRAMES; i += repeats) {
        const struct frame_item *frame = frame_at(part->catalog, frames.items[i]);
        for (repeats = 1; i + repeats < end && frames.items[i + repeats] == frames.items[i];)
            repeats++;
        // The library call that the user made is kept, and so is the place of the fault.
        if (i >= MOST_LIBRARY_FRAMES - 1 && i + 1 < first_of_user) {
            buffer_print(&text, "%s", i == MOST_LIBRARY_FRAMES - 1 ? ", ..." : "");
            continue;
        }
        buffer_print(&text, "%s%s", i ? ", from " : "",
                     function_of(profile, part, frames.items[i])->name);
        if (frame->file && i >= first_of_user)
            buffer_print(&text, " (%s:%" PRIu64 ")",
                         text_base_name(catalog_text(part->catalog, frame->file)), frame->line);
        if (repeats > 1)
            buffer_print(&text, " %zu times", repeats);
        shown += i >= first_of_user;
        buffer_print(&text, "%s", shown == MOST_USER_FRAMES && i + repeats < end ? ", ..." : "");
    }
    VEC_FREE(frames);
    return text_copy(buffer_text(&text));
}
