#include "analysis/findings/work/stacks.h"

#include "analysis/python/startup.h"
#include "analysis/summaries/frames.h"
#include "bare/text.h"

static uint32_t function_of(const struct profile_part *part, uint32_t frame)
{
    return part->functions[frame_at(part->catalog, frame)->function];
}

static const struct known_function *known(const struct stack_reader *reader, uint32_t function)
{
    return &reader->work->profile->functions.items[function];
}

static void list_callers(const struct stack_reader *reader, const struct profile_part *part,
                         struct work_row *row)
{
    id_vec *callers = &reader->work->callers;
    enum relevance least = MIN(known(reader, row->place.function)->relevance, RELEVANCE_OWN);
    bool is_reached = false;
    row->first_caller = (uint32_t)callers->count;
    VEC_PUSH(*callers, row->place.function);
    for (size_t i = reader->frames.count; i--;) {
        uint32_t function = function_of(part, reader->frames.items[i]);
        if (is_reached && known(reader, function)->relevance >= least &&
            !strstr(known(reader, function)->name, "<locals>.<") &&
            function != VEC_LAST(*callers) &&
            !map_get(&reader->work->named_callers.index, function))
            VEC_PUSH(*callers, function);
        is_reached |= function == row->place.function;
    }
    row->caller_count = (uint32_t)callers->count - row->first_caller;
}

static bool is_openmp(const struct known_function *function)
{
    return text_after(function->module, "libgomp") || text_after(function->module, "libomp") ||
           text_after(function->module, "libiomp");
}

static bool is_libc(const struct known_function *function)
{
    return text_after(function->module, "libc.so") || text_after(function->module, "libc-") ||
           text_after(function->module, "libpthread");
}

static bool manages_threads(const struct known_function *function)
{
    return is_openmp(function) ||
           (is_libc(function) &&
            (strstr(function->name, "pthread_") || text_after(function->name, "sem_") != NULL));
}

static enum work_class class_of_mpi(const char *name)
{
    return call_begins_job(name) || call_ends_job(name) || strstr(name, ".init_process_group")
               ? CLASS_STARTUP
           : text_after(name, "MPI_File_") ? CLASS_IO
                                           : CLASS_MPI;
}

// By the calls of libraries on the stack. CLASS_COMPUTE if there are none of note.
static void classify_calls(const struct stack_reader *reader, const struct profile_part *part,
                           struct work_row *row)
{
    bool is_in_libc = true; // all below the frame at hand is
    for (size_t i = reader->frames.count; i--;) {
        uint32_t id = function_of(part, reader->frames.items[i]);
        const struct known_function *function = known(reader, id);
        enum work_class class = function_is_mpi(function)   ? class_of_mpi(function->name)
                                : !is_in_libc               ? CLASS_COMPUTE
                                : manages_threads(function) ? CLASS_RUNTIME
                                : function->source && text_equal(function->source, SOURCE_IO)
                                    ? CLASS_IO
                                    : CLASS_COMPUTE;
        if (class != CLASS_COMPUTE) {
            row->class = class;
            row->call = id;
        }
        row->in_openmp |= is_openmp(function);
        is_in_libc &= is_libc(function) || function->relevance == RELEVANCE_NONE;
    }
}

static enum work_class class_of_blocking(enum wait_kind kind, enum work_class by_calls,
                                         bool is_rank)
{
    if (by_calls == CLASS_STARTUP)
        return by_calls;
    if (kind == WAIT_STORAGE || (kind == WAIT_UNKNOWN && by_calls == CLASS_IO))
        return CLASS_IO;
    if (by_calls == CLASS_MPI)
        return by_calls;
    // A wait of unknown kind may be for another thread, but a rank's waits for ranks are known.
    return kind == WAIT_SLEEP || kind == WAIT_OUTSIDE || (kind == WAIT_UNKNOWN && is_rank)
               ? CLASS_SLEEP
               : CLASS_IDLE;
}

struct work_row stack_reader_row(struct stack_reader *reader, const struct activity *activity)
{
    const struct work *work = reader->work;
    const struct graph_track *track = work_track(work, activity->track);
    const struct profile_part *part = track->part;
    struct work_row row = {.track = activity->track,
                           .stack = activity->stack,
                           .function = activity->function,
                           .place = {.function = activity->user_function,
                                     .callee = activity->callee,
                                     .file = activity->file,
                                     .line = activity->line},
                           .uses_core = activity->kind == WORK_CPU};
    frames_of_stack(part->catalog, activity->stack, &reader->frames);
    VEC_EACH (frame, reader->frames)
        if (named_callers_apply(&work->named_callers, function_of(part, *frame), &row.place))
            break;
    classify_calls(reader, part, &row);
    row.call = activity->function ? part->functions[activity->function] : row.call;
    if (function_is_mpi(known(reader, row.call)))
        row.class = class_of_mpi(known(reader, row.call)->name);
    if (activity->kind != WORK_READY && stack_is_startup(work->profile, part, activity->stack)) {
        row.class = CLASS_STARTUP;
    } else if (activity->kind == WORK_DEVICE) {
        row.class = CLASS_DEVICE;
        row.place = (struct user_place){.function = row.call};
    } else if (activity_is_of_nccl(work->graph, activity)) {
        row.class = CLASS_NCCL;
        row.place.function = row.place.function ? row.place.function : row.call;
    } else if (activity->kind == WORK_BLOCKED) {
        row.class = class_of_blocking(activity->wait_kind, row.class,
                                      work->workers[activity->track].rank_process &&
                                          track_is_main_thread(track));
    } else if (activity->kind == WORK_TRANSFER && !function_is_mpi(known(reader, row.call))) {
        row.class = CLASS_RUNTIME;
    } else if (activity->kind == WORK_READY) {
        row.class = CLASS_READY;
    } else if (activity->kind == WORK_UNEXPLAINED) {
        // Time between samples that add up is no work. Without samples, it all may be.
        bool is_sampled =
            fact_value(part->catalog, FACT_SAMPLING_HZ) && !profile_unsampled_ns(part, track->id);
        row.class = activity->summed_wait ? CLASS_IDLE : is_sampled ? CLASS_READY : row.class;
    }
    list_callers(reader, part, &row);
    return row;
}
