// Files that are read again and again, tiny transfers, and storms of metadata calls.
#include <inttypes.h>
#include <math.h>

#include "analysis/findings/rules.h"
#include "analysis/summaries/attribution.h"
#include "analysis/summaries/io_times.h"
#include "analysis/summaries/window.h"
#include "bare/bounds.h"
#include "base/units.h"

// Reading a file twice, first for its size or header, is common and cheap.
#define LEAST_PASSES 3 // in one process
// A reread must reach one of these two: rereading a small file now and then costs nothing.
#define LEAST_REREAD_BYTES MIB
#define LEAST_REOPENS 50
// At a microsecond or a few each, fewer calls than these take no notable time.
#define LEAST_TINY_CALLS 1000
#define LEAST_METADATA_CALLS 5000
// Each candidate costs a pass over all stacks.
#define MOST_CANDIDATES 16
// The most that a function's work on the data is taken to cost. It may do other things too.
#define WORK_NS_PER_BYTE 200
#define WORK_NS_PER_CALL 1000
// Python is taken to need this many times as long for the same work.
#define PYTHON_SLOWNESS 10
// A call on a pipe may have waited for the other end.
#define STREAM_CALL_NS 5000

enum io_pattern { REREAD, TINY, METADATA };

struct candidate {
    enum io_pattern pattern;
    char *path;
    uint64_t calls, bytes, extent, writes;
    struct spent spent;
    const struct profile_part *part; // these two of the costliest process
    const struct file_item *item;
    uint32_t user_function;
    uint64_t votes;
    io_member_vec members;
};

struct scan {
    struct evidence *evidence;
    VEC(struct candidate) candidates;
    struct map index, votes;
};

static uint64_t candidate_key(enum io_pattern pattern, const char *path)
{
    return hash_bytes(path,
                      pattern == METADATA ? (size_t)(text_base_name(path) - path) : strlen(path)) +
           pattern;
}

static void add_candidate(struct scan *scan, const struct profile_part *part,
                          const struct file_item *item, enum io_pattern pattern, uint64_t calls,
                          uint64_t ns)
{
    const char *path = catalog_text(part->catalog, item->path);
    uint64_t key = candidate_key(pattern, path);
    if (!map_get(&scan->index, key)) {
        VEC_PUSH(scan->candidates,
                 {.pattern = pattern,
                  .path = text_copy_part(
                      path, pattern == METADATA ? MAX((size_t)(text_base_name(path) - path), 2) - 1
                                                : strlen(path))});
        map_put(&scan->index, key, scan->candidates.count);
    }
    struct candidate *candidate = &scan->candidates.items[map_get(&scan->index, key) - 1];
    VEC_PUSH(candidate->members, {.part = part, .item = item});
    candidate->calls += calls;
    candidate->bytes += pattern == METADATA
                            ? 0
                            : item->values[FILE_READ_BYTES] +
                                  (pattern == TINY ? item->values[FILE_WRITTEN_BYTES] : 0);
    candidate->writes += item->values[FILE_WRITES];
    candidate->extent = MAX(candidate->extent, item->values[FILE_READ_EXTENT]);
    candidate->spent.total_ns += ns;
    if (ns >= candidate->spent.most_ns) {
        candidate->spent.most_ns = ns;
        candidate->part = part;
        candidate->item = item;
    }
}

static void classify_file(struct scan *scan, const struct profile_part *part,
                          const struct file_item *item)
{
    const uint64_t *values = item->values;
    bool is_storage = path_is_storage(catalog_text(part->catalog, item->path));
    uint64_t transfers = values[FILE_READS] + values[FILE_WRITES],
             transfer_ns = values[FILE_READ_TIME] + values[FILE_WRITE_TIME];
    uint64_t files =
        path_is_of_others(catalog_text(part->catalog, item->path)) ? MAX(values[FILE_OPENS], 1) : 1;
    // A scratch file holds something new each time that it is read.
    uint64_t distinct_bytes = MAX(values[FILE_READ_EXTENT], values[FILE_WRITTEN_BYTES]);
    if (is_storage && values[FILE_READ_EXTENT] &&
        values[FILE_READ_BYTES] / distinct_bytes >= LEAST_PASSES)
        add_candidate(scan, part, item, REREAD, values[FILE_OPENS],
                      values[FILE_READ_TIME] + values[FILE_METADATA_TIME]);
    else if (values[FILE_SIZES] >= LEAST_TINY_CALLS * files &&
             5 * values[FILE_SIZES] >= 4 * transfers)
        add_candidate(scan, part, item, TINY, transfers,
                      is_storage ? transfer_ns : MIN(transfer_ns, transfers * STREAM_CALL_NS));
    else if (is_storage && values[FILE_METADATA_TIME] > 2 * transfer_ns)
        add_candidate(scan, part, item, METADATA, values[FILE_OPENS] + values[FILE_OTHER_CALLS],
                      values[FILE_METADATA_TIME]);
}

static uint64_t most_work_ns(const struct candidate *candidate, bool is_python)
{
    return (candidate->bytes * WORK_NS_PER_BYTE + candidate->calls * WORK_NS_PER_CALL) *
           (is_python ? PYTHON_SLOWNESS : 1);
}

static bool could_be_notable(const struct scan *scan, const struct candidate *candidate)
{
    return candidate->pattern == REREAD
               ? (candidate->bytes >= LEAST_REREAD_BYTES || candidate->calls >= LEAST_REOPENS) &&
                     candidate->spent.total_ns + most_work_ns(candidate, true) >=
                         scan->evidence->notable_ns
               : (candidate->pattern == TINY || candidate->calls >= LEAST_METADATA_CALLS) &&
                     2 * candidate->spent.total_ns >= scan->evidence->notable_ns;
}

static int costliest_first(const void *a, const void *b)
{
    return ORDER_OF(((const struct candidate *)b)->spent.total_ns,
                    ((const struct candidate *)a)->spent.total_ns);
}

static void keep_likely(struct scan *scan)
{
    size_t kept = 0;
    VEC_SORT(scan->candidates, costliest_first);
    map_free(&scan->index);
    VEC_EACH (candidate, scan->candidates) {
        if (kept == MOST_CANDIDATES || !could_be_notable(scan, candidate)) {
            free(candidate->path);
            VEC_FREE(candidate->members);
            continue;
        }
        scan->candidates.items[kept++] = *candidate;
        map_put(&scan->index,
                candidate_key(candidate->pattern,
                              catalog_text(candidate->part->catalog, candidate->item->path)),
                kept);
    }
    scan->candidates.count = kept;
}

// Which Python function made a call shows only on the timeline.
static void take_call(struct attribution_replay *replay, const struct event *event)
{
    struct scan *scan = replay->context;
    struct cursor in = cursor_over(event->arguments);
    struct argument path;
    if (event->kind != EVENT_BEGIN || !argument_read(&in, &path) || path.type != ARGUMENT_NAME)
        return;
    for (enum io_pattern pattern = REREAD; pattern <= METADATA; pattern++) {
        uint64_t index = map_get(
            &scan->index, candidate_key(pattern, catalog_text(replay->part->catalog, path.value)));
        struct candidate *candidate = index ? &scan->candidates.items[index - 1] : NULL;
        if (!candidate || candidate->part != replay->part)
            continue;
        uint32_t user_function = user_function_at(replay, event->track, candidate->item->stack);
        uint64_t votes = map_get(&scan->votes, key_pair(index, user_function)) + 1;
        map_put(&scan->votes, key_pair(index, user_function), votes);
        candidate->user_function =
            votes > candidate->votes ? user_function : candidate->user_function;
        candidate->votes = MAX(candidate->votes, votes);
    }
}

static void find_user_functions(struct scan *scan)
{
    const struct profile *profile = scan->evidence->profile;
    VEC_EACH (part, profile->parts) {
        bool has_any = false;
        VEC_EACH (candidate, scan->candidates) {
            has_any |= candidate->part == part;
            if (candidate->part == part)
                candidate->user_function =
                    user_function_of_site(profile, part, candidate->item->stack);
        }
        if (has_any && fact_value(part->catalog, FACT_PYTHON))
            attribution_replay_run(&(struct attribution_replay){
                .profile = profile, .part = part, .take = take_call, .context = scan});
    }
}

struct inclusion {
    uint32_t function;
    struct spent spent;
    struct map by_thread, processes;
};

static void take_if_inside(void *context, const struct weighted_stack *stack)
{
    struct inclusion *inclusion = context;
    const struct catalog *catalog = stack->part->catalog;
    if (!map_get(&inclusion->processes,
                 (uintptr_t)track_at(catalog, track_at(catalog, stack->weight->track)->parent)))
        return;
    bool is_inside = false;
    VEC_EACH (function, stack->functions)
        is_inside |= *function == inclusion->function;
    for (const struct node_total *node = part_node(stack->part, stack->weight->node);
         node->function; node = part_node(stack->part, node->parent))
        is_inside |= stack->part->functions[node->function] == inclusion->function;
    if (!is_inside || !stack->weight->cpu_ns)
        return;
    uint64_t thread_ns =
        map_get(&inclusion->by_thread, (uintptr_t)stack->track) + stack->weight->cpu_ns;
    map_put(&inclusion->by_thread, (uintptr_t)stack->track, thread_ns);
    inclusion->spent = (struct spent){.total_ns = inclusion->spent.total_ns + stack->weight->cpu_ns,
                                      .most_ns = MAX(inclusion->spent.most_ns, thread_ns)};
}

// The wall time of the calls and of the user function's work on their data. What threads and
// processes do side by side counts once.
static uint64_t cost_of(const struct evidence *evidence, const struct candidate *candidate)
{
    struct inclusion inclusion = {.function = candidate->user_function};
    VEC_EACH (member, candidate->members)
        map_put(&inclusion.processes,
                (uintptr_t)track_at(member->part->catalog, member->item->track), 1);
    profile_each_stack(evidence->profile, take_if_inside, &inclusion);
    map_free(&inclusion.by_thread);
    map_free(&inclusion.processes);
    uint64_t most_ns =
        candidate->spent.total_ns +
        most_work_ns(candidate, evidence_function(evidence, candidate->user_function)->kind ==
                                    FUNCTION_PYTHON);
    double share =
        inclusion.spent.total_ns > most_ns ? (double)most_ns / (double)inclusion.spent.total_ns : 1;
    unsigned calls = candidate->pattern == TINY       ? IO_TRANSFERS
                     : candidate->pattern == METADATA ? IO_METADATA
                                                      : IO_TRANSFERS | IO_METADATA;
    uint64_t work_ns = (uint64_t)(share * fmin((double)inclusion.spent.most_ns *
                                                   io_turns(&candidate->members, calls),
                                               (double)inclusion.spent.total_ns));
    return MAX(MIN(io_covered_ns(evidence->profile, &candidate->members, calls),
                   candidate->spent.total_ns),
               work_ns);
}

// With the other files that its user function treats alike, such as one for each rank.
static uint64_t cost_with_others(const struct scan *scan, const struct candidate *candidate)
{
    struct candidate all = {.pattern = candidate->pattern,
                            .user_function = candidate->user_function};
    VEC_EACH (other, scan->candidates) {
        if (other->pattern != all.pattern || other->user_function != all.user_function)
            continue;
        all.calls += other->calls;
        all.bytes += other->bytes;
        all.spent.total_ns += other->spent.total_ns;
        VEC_EACH (member, other->members)
            VEC_PUSH(all.members, *member);
    }
    uint64_t ns = cost_of(scan->evidence, &all);
    VEC_FREE(all.members);
    return ns;
}

// I/O that nobody waits for costs nothing.
static uint64_t most_gain_ns(const struct evidence *evidence, const struct candidate *candidate)
{
    const struct work *work = &evidence->work;
    double all_ns = 0;
    VEC_EACH (row, work->rows)
        all_ns += row->place.function == candidate->user_function ? row->all_ns : 0;
    // If it was not sampled, nothing is known against it.
    return work->path && all_ns > 0 && !profile_cuts_tallies(evidence->profile)
               ? whole_ns(evidence_path_ns_inside(evidence, candidate->user_function)) +
                     work->path->unexplained_ns
               : UINT64_MAX;
}

static void report_if_notable(const struct scan *scan, const struct candidate *candidate)
{
    struct evidence *evidence = scan->evidence;
    struct finding finding = {.cost_ns = cost_with_others(scan, candidate),
                              .function = candidate->user_function};
    finding.cost_ns = MIN(finding.cost_ns, most_gain_ns(evidence, candidate));
    if (finding.cost_ns < evidence->notable_ns)
        return;
    const char *user_function = evidence_name(evidence, candidate->user_function);
    struct short_text time = format_ns((double)MIN(cost_of(evidence, candidate), finding.cost_ns));
    if (candidate->pattern == REREAD) {
        finding.kind = FINDING_FILE_REREAD;
        finding.message =
            text_format("%s reads %s again and again: %" PRIu64
                        " times, %s in all. With its work on the data, that took %s.",
                        user_function, candidate->path, candidate->bytes / candidate->extent,
                        format_bytes((double)candidate->bytes).text, time.text);
        finding.advice = "Read and parse it once, and keep the result.";
    } else if (candidate->pattern == TINY) {
        bool writes = 2 * candidate->writes > candidate->calls;
        finding.kind = writes ? FINDING_TINY_WRITES : FINDING_TINY_READS;
        finding.message = text_format(
            "%s %s %s in %" PRIu64 " calls of %s each, which took %s.", user_function,
            writes ? "writes" : "reads", candidate->path, candidate->calls,
            format_bytes((double)candidate->bytes / (double)MAX(candidate->calls, 1)).text,
            time.text);
        finding.advice = "Buffer the data, and move 64 kB or more at a time.";
    } else {
        finding.kind = FINDING_METADATA_STORM;
        finding.message = text_format("%s opens or looks at files in %s with %" PRIu64
                                      " calls, which took %s and moved little data.",
                                      user_function, candidate->path, candidate->calls, time.text);
        finding.advice =
            "Keep the answers or the open files, or pack many small files into a few large ones.";
    }
    finding.subject = text_copy(candidate->path);
    struct user_place site =
        user_place_of_stack(evidence->profile, candidate->part, candidate->item->stack, 0);
    if (site.function == finding.function) {
        finding.file = site.file;
        finding.line = site.line;
    }
    evidence_report(evidence, finding);
}

void rule_files(struct evidence *evidence)
{
    struct scan scan = {.evidence = evidence};
    VEC_EACH (part, evidence->profile->parts)
        for (uint32_t id = 1; id < file_count(part->catalog); id++)
            if (part->filter->tracks[file_at(part->catalog, id)->track])
                classify_file(&scan, part, file_at(part->catalog, id));
    keep_likely(&scan);
    find_user_functions(&scan);
    // A function that has many such files is reported once.
    SCOPED(map_free) struct map reported = {0};
    VEC_EACH (candidate, scan.candidates) {
        size_t before = evidence->findings.count;
        if (!map_get(&reported, key_pair(candidate->pattern, candidate->user_function)))
            report_if_notable(&scan, candidate);
        if (evidence->findings.count > before)
            map_put(&reported, key_pair(candidate->pattern, candidate->user_function), 1);
    }
    VEC_EACH (candidate, scan.candidates) {
        free(candidate->path);
        VEC_FREE(candidate->members);
    }
    VEC_FREE(scan.candidates);
    map_free(&scan.index);
    map_free(&scan.votes);
}
