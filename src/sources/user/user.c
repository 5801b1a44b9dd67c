// The agent's side of kymo/user.h.
#include "agent/events/annotations.h"
#include "agent/events/recording.h"
#include "agent/events/spans.h"
#include "agent/patching/module_image.h"
#include "agent/state.h"
#include "bare/bounds.h"
#include "sources/causal/delays.h"
#include "sources/causal/progress.h"
#include "sources/user/literals.h"

// A bit for each open region, innermost lowest: 1 if its beginning was not reported.
THREAD_FIELD(uint64_t, skipped_regions);

// Beyond the bound, only the recorder can tell which regions are long, so they get no name here.
static NOINLINE arena_ref intern_slowly(enum name_category category, const char *text,
                                        bool is_region)
{
    if (!is_region)
        return name_intern(category, text);
    arena_ref name = name_intern_within_bound(category, text);
    // emit_quickly reads the cycle counter and writes one record, and does nothing else.
    if (name && agent.options.use_cycle_counter && !causal_page && !HAS_NOTIFIER(slice_boundary))
        literal_remember(text, name);
    return name;
}

static ALWAYS_INLINE arena_ref intern_text(enum name_category category, const char *text,
                                           bool is_region)
{
    arena_ref name = name_find_recent(category, text, 0);
    return LIKELY(name) ? name : intern_slowly(category, text, is_region);
}

// Its first argument is its name; see recorder/events/late_regions.h.
static NOINLINE void emit_with_text(struct thread *thread, enum record_kind kind, const char *text,
                                    const struct kymo_annotation *annotations, size_t count)
{
    (void)CONSTANT_NAME(NAME_PLAIN, "name"); // so that it is not folded itself
    struct kymo_annotation all[MAX_ANNOTATIONS];
    all[0] = (struct kymo_annotation){.name = "name", .type = KYMO_STRING, .value.as_string = text};
    count = annotations ? MIN(count, MAX_ANNOTATIONS - 1) : 0;
    if (count)
        memcpy(all + 1, annotations, count * sizeof *all);
    emit_annotated(thread, kind, CONSTANT_NAME(NAME_USER, OTHER_REGIONS), all, count + 1);
}

static NOINLINE void count_as_progress(enum record_kind kind, enum name_category category,
                                       arena_ref name)
{
    if (kind == RECORD_BEGIN)
        progress_region_begin(name);
    else if (kind == RECORD_END)
        progress_region_end(name);
    else if (category == NAME_PROGRESS)
        progress_visit(POINT_THROUGHPUT, name);
}

static ALWAYS_INLINE void emit_named(struct thread *thread, enum record_kind kind,
                                     enum name_category category, const char *text,
                                     const struct kymo_annotation *annotations, size_t count)
{
    arena_ref name = text ? intern_text(category, text, kind <= RECORD_END) : 0;
    if (UNLIKELY(causal_page))
        count_as_progress(kind, category, name);
    if (HAS_NOTIFIER(slice_boundary) && kind <= RECORD_END)
        notify_slice_boundary_slowly(thread);
    if (UNLIKELY(text && !name)) {
        if (kind <= RECORD_END)
            emit_with_text(thread, kind, text, annotations, count);
    } else if (UNLIKELY(annotations && count)) {
        emit_annotated(thread, kind, name, annotations, count);
    } else {
        emit_bare(thread, kind, name, ticks_now());
    }
}

static const char *or_unnamed(const char *name)
{
    return name ? name : "(null)";
}

// A region is reported whole or not at all, whatever is stopped or started while it is open.
// Regions more than 64 deep count as reported.
static NOINLINE void begin_slowly(const char *name, const struct kymo_annotation *annotations,
                                  size_t count)
{
    struct thread *thread = thread_current();
    if (!thread)
        return;
    // In an experiment, a region is also progress.
    bool is_followed = causal_page ? thread_is_recording(thread) : calls_are_followed();
    *skipped_regions(thread) = *skipped_regions(thread) << 1 | !is_followed;
    if (is_followed)
        emit_named(thread, RECORD_BEGIN, NAME_USER, or_unnamed(name), annotations, count);
}

static NOINLINE void end_slowly(const char *name, const struct kymo_annotation *annotations,
                                size_t count)
{
    struct thread *thread = thread_current();
    if (!thread)
        return;
    bool skipped = *skipped_regions(thread) & 1;
    *skipped_regions(thread) >>= 1;
    if (!skipped)
        emit_named(thread, RECORD_END, NAME_USER, name, annotations, count);
}

// The common case calls nothing, and so saves no register. False if this is not it.
static ALWAYS_INLINE bool emit_quickly(enum record_kind kind, const char *text)
{
    struct thread_session *own = this_thread_session;
    struct lane *lane = &own->lane[0];
    struct thread *thread = LOAD(own->thread);
    arena_ref name = literal_name(text);
    if (UNLIKELY(!name || !thread || lane->owner_sp || *skipped_regions(thread) ||
                 (kind == RECORD_BEGIN && !calls_are_followed())))
        return false;
    lane->owner_sp = cpu_stack_pointer();
    SIGNAL_FENCE();
    int64_t left = lane->left;
    if (UNLIKELY(!left)) {
        lane->owner_sp = 0;
        return false;
    }
    struct block_tail *tail = lane->tail;
    record_store_bare((char *)tail + left, kind, name, cpu_cycles());
    lane_commit_at(lane, tail, left + (int64_t)RECORD_BYTES);
    return true;
}

static void user_begin(const char *name, const struct kymo_annotation *annotations, size_t count)
{
    if (count || !emit_quickly(RECORD_BEGIN, name))
        begin_slowly(name, annotations, count);
}

static void user_end(const char *name, const struct kymo_annotation *annotations, size_t count)
{
    if (count || !emit_quickly(RECORD_END, name))
        end_slowly(name, annotations, count);
}

static void user_instant(const char *name, const struct kymo_annotation *annotations, size_t count)
{
    struct thread *thread = thread_if_recording();
    if (thread)
        emit_named(thread, RECORD_INSTANT, NAME_USER, or_unnamed(name), annotations, count);
}

static void user_progress(const char *name)
{
    struct thread *thread = thread_if_recording();
    if (thread)
        emit_named(thread, RECORD_INSTANT, NAME_PROGRESS, or_unnamed(name), NULL, 0);
}

static void user_latency(const char *name, int is_end)
{
    if (!causal_page || !thread_if_recording())
        return;
    arena_ref ref = name_intern(NAME_PROGRESS, or_unnamed(name));
    is_end ? progress_visit(POINT_REQUESTS, ref) : progress_arrive(ref);
}

static void user_counter(const char *name, const double *value)
{
    struct thread *thread = thread_if_recording();
    if (thread)
        record_emit(thread, RECORD_COUNTER, intern_text(NAME_USER, or_unnamed(name), false), value,
                    sizeof *value);
}

static void user_link(uint64_t id, int is_end)
{
    struct thread *thread = thread_if_recording();
    if (!thread)
        return;
    struct arguments arguments = {0};
    ADD_ARGUMENT(&arguments, "link", is_end ? ARGUMENT_LINK_TO : ARGUMENT_LINK_FROM, id);
    emit(thread, RECORD_DETAIL, 0, &arguments);
}

static void user_set_recording(int on, int whole_process)
{
    recording_switch(on, whole_process);
}

__attribute__((visibility("default"))) const struct kymo_api kymo_api = {
    .size = sizeof kymo_api,
    .begin = user_begin,
    .end = user_end,
    .instant = user_instant,
    .counter = user_counter,
    .progress = user_progress,
    .link = user_link,
    .set_recording = user_set_recording,
    .latency = user_latency,
};

// A module that was built with kymo/user.h has a note that leads to its pointer to this table.
static void bind_api(const struct module *module)
{
    const struct kymo_api **slot = module_image_note_target(module, KYMO_NOTE_API_SLOT);
    if (slot)
        *slot = &kymo_api;
}
ON(module_load, bind_api, IN_EVERY_SESSION);
