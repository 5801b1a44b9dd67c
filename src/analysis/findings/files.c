// Files that are read again and again, tiny transfers, and storms of metadata calls.
#include <inttypes.h>

#include "analysis/culprits.h"
#include "analysis/findings/findings.h"
#include "base/units.h"

#define LEAST_PASSES 3 // in one process
#define LEAST_REREAD_BYTES MIB
#define LEAST_REOPENS 50
#define LEAST_TINY_CALLS 1000
#define LEAST_METADATA_CALLS 5000
#define MOST_SUSPECTS 16
// The most that a function's work on the data is taken to cost. It may do other things too.
#define WORK_NS_PER_BYTE 200
#define WORK_NS_PER_CALL 1000
#define PYTHON_SLOWNESS 10
// A call on a pipe may have waited for the other end.
#define STREAM_CALL_NS 5000

enum fault { REREAD, TINY, METADATA };

struct suspect {
    enum fault fault;
    char *path;
    uint64_t calls, bytes, extent, writes;
    struct spent spent;
    const struct profile_part *part; // these two of the costliest process
    const struct file_item *item;
    uint32_t culprit;
    uint64_t votes;
};

struct inquiry {
    struct evidence *evidence;
    VEC(struct suspect) suspects;
    struct map index, votes;
};

static uint64_t suspect_key(enum fault fault, const char *path)
{
    return hash_bytes(path,
                      fault == METADATA ? (size_t)(text_base_name(path) - path) : strlen(path)) +
           fault;
}

static void add_suspect(struct inquiry *inquiry, const struct profile_part *part,
                        const struct file_item *item, enum fault fault, uint64_t calls, uint64_t ns)
{
    const char *path = catalog_text(part->catalog, item->path);
    uint64_t key = suspect_key(fault, path);
    if (!map_get(&inquiry->index, key)) {
        VEC_PUSH(
            inquiry->suspects,
            {fault, text_copy_part(path, fault == METADATA
                                             ? MAX((size_t)(text_base_name(path) - path), 2) - 1
                                             : strlen(path))});
        map_put(&inquiry->index, key, inquiry->suspects.count);
    }
    struct suspect *suspect = &inquiry->suspects.items[map_get(&inquiry->index, key) - 1];
    suspect->calls += calls;
    suspect->bytes += fault == METADATA
                          ? 0
                          : item->values[FILE_READ_BYTES] +
                                (fault == TINY ? item->values[FILE_WRITTEN_BYTES] : 0);
    suspect->writes += item->values[FILE_WRITES];
    suspect->extent = MAX(suspect->extent, item->values[FILE_READ_EXTENT]);
    suspect->spent.total_ns += ns;
    if (ns >= suspect->spent.most_ns) {
        suspect->spent.most_ns = ns;
        suspect->part = part;
        suspect->item = item;
    }
}

static void examine(struct inquiry *inquiry, const struct profile_part *part,
                    const struct file_item *item)
{
    const uint64_t *values = item->values;
    bool is_storage = path_is_storage(catalog_text(part->catalog, item->path));
    uint64_t transfers = values[FILE_READS] + values[FILE_WRITES],
             transfer_ns = values[FILE_READ_TIME] + values[FILE_WRITE_TIME];
    // A scratch file holds something new each time that it is read.
    uint64_t distinct_bytes = MAX(values[FILE_READ_EXTENT], values[FILE_WRITTEN_BYTES]);
    if (is_storage && values[FILE_READ_EXTENT] &&
        values[FILE_READ_BYTES] / distinct_bytes >= LEAST_PASSES)
        add_suspect(inquiry, part, item, REREAD, values[FILE_OPENS],
                    values[FILE_READ_TIME] + values[FILE_METADATA_TIME]);
    else if (values[FILE_SIZES] >= LEAST_TINY_CALLS && 5 * values[FILE_SIZES] >= 4 * transfers)
        add_suspect(inquiry, part, item, TINY, transfers,
                    is_storage ? transfer_ns : MIN(transfer_ns, transfers * STREAM_CALL_NS));
    else if (is_storage && values[FILE_METADATA_TIME] > 2 * transfer_ns)
        add_suspect(inquiry, part, item, METADATA, values[FILE_OPENS] + values[FILE_OTHER_CALLS],
                    values[FILE_METADATA_TIME]);
}

static uint64_t most_work_ns(const struct suspect *suspect, bool is_python)
{
    return (suspect->bytes * WORK_NS_PER_BYTE + suspect->calls * WORK_NS_PER_CALL) *
           (is_python ? PYTHON_SLOWNESS : 1);
}

static bool is_worth_a_look(const struct inquiry *inquiry, const struct suspect *suspect)
{
    return suspect->fault == REREAD
               ? (suspect->bytes >= LEAST_REREAD_BYTES || suspect->calls >= LEAST_REOPENS) &&
                     suspect->spent.total_ns + most_work_ns(suspect, true) >=
                         inquiry->evidence->notable_ns
               : (suspect->fault == TINY || suspect->calls >= LEAST_METADATA_CALLS) &&
                     2 * suspect->spent.total_ns >= inquiry->evidence->notable_ns;
}

static int costliest_first(const void *a, const void *b)
{
    return ORDER_OF(((const struct suspect *)b)->spent.total_ns,
                    ((const struct suspect *)a)->spent.total_ns);
}

static void keep_likely(struct inquiry *inquiry)
{
    size_t kept = 0;
    VEC_SORT(inquiry->suspects, costliest_first);
    map_free(&inquiry->index);
    VEC_EACH (suspect, inquiry->suspects) {
        if (kept == MOST_SUSPECTS || !is_worth_a_look(inquiry, suspect)) {
            free(suspect->path);
            continue;
        }
        inquiry->suspects.items[kept++] = *suspect;
        map_put(
            &inquiry->index,
            suspect_key(suspect->fault, catalog_text(suspect->part->catalog, suspect->item->path)),
            kept);
    }
    inquiry->suspects.count = kept;
}

// Which Python function made a call shows only on the timeline.
static void take_call(struct culprit_replay *replay, const struct event *event)
{
    struct inquiry *inquiry = replay->context;
    struct cursor in = cursor_over(event->arguments);
    struct argument path;
    if (event->kind != EVENT_BEGIN || !argument_read(&in, &path) || path.type != ARGUMENT_NAME)
        return;
    for (enum fault fault = REREAD; fault <= METADATA; fault++) {
        uint64_t index = map_get(
            &inquiry->index, suspect_key(fault, catalog_text(replay->part->catalog, path.value)));
        struct suspect *suspect = index ? &inquiry->suspects.items[index - 1] : NULL;
        if (!suspect || suspect->part != replay->part)
            continue;
        uint32_t culprit = culprit_at(replay, event->track, suspect->item->stack);
        uint64_t votes = map_get(&inquiry->votes, key_pair(index, culprit)) + 1;
        map_put(&inquiry->votes, key_pair(index, culprit), votes);
        suspect->culprit = votes > suspect->votes ? culprit : suspect->culprit;
        suspect->votes = MAX(suspect->votes, votes);
    }
}

static void find_culprits(struct inquiry *inquiry)
{
    const struct profile *profile = inquiry->evidence->profile;
    VEC_EACH (part, profile->parts) {
        bool has_any = false;
        VEC_EACH (suspect, inquiry->suspects) {
            has_any |= suspect->part == part;
            if (suspect->part == part)
                suspect->culprit = culprit_of_site(profile, part, suspect->item->stack);
        }
        if (has_any && fact_value(part->catalog, FACT_PYTHON))
            culprit_replay_run(&(struct culprit_replay){profile, part, take_call, inquiry});
    }
}

struct inclusion {
    uint32_t function;
    struct spent spent;
    struct map by_thread;
};

static void take_if_inside(void *context, const struct weighted_stack *stack)
{
    struct inclusion *inclusion = context;
    bool is_inside = false;
    VEC_EACH (function, stack->functions)
        is_inside |= *function == inclusion->function;
    for (const struct node_item *node = node_at(stack->part->catalog, stack->weight->node);
         node->function; node = node_at(stack->part->catalog, node->parent))
        is_inside |= stack->part->functions[node->function] == inclusion->function;
    if (!is_inside || !stack->weight->cpu_ns)
        return;
    uint64_t thread_ns =
        map_get(&inclusion->by_thread, (uintptr_t)stack->track) + stack->weight->cpu_ns;
    map_put(&inclusion->by_thread, (uintptr_t)stack->track, thread_ns);
    inclusion->spent = (struct spent){inclusion->spent.total_ns + stack->weight->cpu_ns,
                                      MAX(inclusion->spent.most_ns, thread_ns)};
}

static struct spent spent_with_work(const struct evidence *evidence, const struct suspect *suspect)
{
    struct inclusion inclusion = {suspect->culprit};
    profile_each_stack(evidence->profile, take_if_inside, &inclusion);
    map_free(&inclusion.by_thread);
    uint64_t most_ns = suspect->spent.total_ns +
                       most_work_ns(suspect, evidence_function(evidence, suspect->culprit)->kind ==
                                                 FUNCTION_PYTHON);
    double share =
        inclusion.spent.total_ns > most_ns ? (double)most_ns / (double)inclusion.spent.total_ns : 1;
    return (struct spent){
        MAX(suspect->spent.total_ns, (uint64_t)(share * (double)inclusion.spent.total_ns)),
        MAX(suspect->spent.most_ns, (uint64_t)(share * (double)inclusion.spent.most_ns))};
}

static void judge(struct evidence *evidence, const struct suspect *suspect)
{
    struct spent spent = spent_with_work(evidence, suspect);
    struct finding finding = {.cost_ns = evidence_wall_share(evidence, spent),
                              .function = suspect->culprit};
    const char *culprit = evidence_name(evidence, suspect->culprit);
    struct short_text time = format_ns((double)spent.total_ns);
    if (finding.cost_ns < evidence->notable_ns)
        return;
    if (suspect->fault == REREAD) {
        finding.kind = "file_reread";
        finding.message = text_format("%s reads %s again and again: %" PRIu64
                                      " times, %s in all. With its work on the data, that took %s.",
                                      culprit, suspect->path, suspect->bytes / suspect->extent,
                                      format_bytes((double)suspect->bytes).text, time.text);
        finding.advice = "Read and parse it once, and keep the result.";
    } else if (suspect->fault == TINY) {
        bool writes = 2 * suspect->writes > suspect->calls;
        finding.kind = writes ? "tiny_writes" : "tiny_reads";
        finding.message = text_format(
            "%s %s %s in %" PRIu64 " calls of %s each, which took %s.", culprit,
            writes ? "writes" : "reads", suspect->path, suspect->calls,
            format_bytes((double)suspect->bytes / (double)MAX(suspect->calls, 1)).text, time.text);
        finding.advice = "Buffer the data, and move 64 kB or more at a time.";
    } else {
        finding.kind = "metadata_storm";
        finding.message = text_format("%s opens or looks at files in %s with %" PRIu64
                                      " calls, which took %s and moved little data.",
                                      culprit, suspect->path, suspect->calls, time.text);
        finding.advice =
            "Keep the answers or the open files, or pack many small files into a few large ones.";
    }
    finding.subject = text_copy(suspect->path);
    evidence_report(evidence, finding);
}

void rule_files(struct evidence *evidence)
{
    struct inquiry inquiry = {evidence};
    VEC_EACH (part, evidence->profile->parts)
        for (uint32_t id = 1; id < file_count(part->catalog); id++)
            if (part->filter->tracks[file_at(part->catalog, id)->track])
                examine(&inquiry, part, file_at(part->catalog, id));
    keep_likely(&inquiry);
    find_culprits(&inquiry);
    // A function that has many such files is told of once.
    SCOPED(map_free) struct map told = {0};
    VEC_EACH (suspect, inquiry.suspects) {
        size_t before = evidence->findings.count;
        if (!map_get(&told, key_pair(suspect->fault, suspect->culprit)))
            judge(evidence, suspect);
        if (evidence->findings.count > before)
            map_put(&told, key_pair(suspect->fault, suspect->culprit), 1);
        free(suspect->path);
    }
    VEC_FREE(inquiry.suspects);
    map_free(&inquiry.index);
    map_free(&inquiry.votes);
}
