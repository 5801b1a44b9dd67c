#include "cli/shared_sums.h"

#include <inttypes.h>

#include "analysis/summaries/filter.h"
#include "base/files.h"
#include "base/parallel.h"
#include "base/units.h"
#include "capture/epochs/summed_range.h"

// A script may run kymo on only one of its ranks, which then goes on alone after this long.
#define PATIENCE_NS (10 * NS_PER_S)

// One capture to be summed.
struct task {
    char *path;
    uint64_t number, readable_end;
    struct summed_range range;
};

typedef VEC(struct task) task_vec;

static void tasks_free(task_vec *tasks)
{
    VEC_EACH (task, *tasks) {
        free(task->path);
        buffer_free(&task->range.coded);
    }
    VEC_FREE(*tasks);
}

static task_vec read_share(const struct rank_tree *tree, struct bytes plan)
{
    task_vec tasks = {0};
    struct cursor in = cursor_over(plan);
    size_t count = cursor_varint(&in), first = rank_tree_share(tree, tree->rank, count);
    for (size_t i = 0; i < rank_tree_share(tree, tree->rank + 1, count) && !in.failed; i++) {
        const char *path = cursor_string(&in);
        struct task task = {.number = cursor_varint(&in)};
        task.readable_end = cursor_varint(&in);
        task.range.from_ns = cursor_varint(&in);
        task.range.to_ns = cursor_varint(&in);
        if (i >= first && !in.failed) {
            task.path = text_copy(path);
            VEC_PUSH(tasks, task);
        }
    }
    return tasks;
}

static void do_task(void *context, size_t index)
{
    struct task *task = &((task_vec *)context)->items[index];
    struct capture capture;
    struct error *error = capture_open(&capture, task->path);
    if (!error && capture.readable_end == task->readable_end)
        summed_range_make(&task->range, &capture);
    error_free(error);
    capture_close(&capture);
}

// Gives the results of this rank and those below it.
static struct buffer sum_and_gather(struct rank_tree *tree, struct bytes plan)
{
    SCOPED(tasks_free) task_vec tasks = read_share(tree, plan);
    parallel_for(tasks.count, do_task, &tasks);
    struct buffer results = {0};
    VEC_EACH (task, tasks) {
        buffer_varint(&results, task->number);
        buffer_sized(&results, task->range.coded.items, task->range.coded.count);
    }
    error_free(rank_tree_gather(tree, &results, NULL));
    return results;
}

bool shared_sums_begin(struct rank_tree *tree, const text_vec *runs)
{
    *tree = (struct rank_tree){0};
    struct rank_info rank_info;
    if (!runs->count || !rank_info_find(&rank_info) || rank_info.ranks < 2)
        return false;
    SCOPED(text_vec_free) text_vec files = {0};
    uint64_t key = 0;
    VEC_EACH (run, *runs) {
        error_free(run_list_files(*run, &files));
        key = hash_word(key) ^ hash_bytes(*run, strlen(*run));
    }
    if (files.count < 2)
        return false;
    SCOPED_MEMORY char *prefix = text_format("%s/.sums-%016" PRIx64, runs->items[0], key);
    SCOPED_BUFFER(plan);
    struct error *error = rank_tree_open(tree, &rank_info, prefix, PATIENCE_NS);
    if (!error && !tree->rank)
        return false;
    error = error ? error : rank_tree_broadcast(tree, &plan, NULL);
    if (!error) {
        struct buffer results = sum_and_gather(tree, buffer_bytes(&plan));
        buffer_free(&results);
    }
    bool has_helped = !error;
    error_free(error);
    rank_tree_close(tree);
    return has_helped;
}

// The captures of a bundle have their totals, and a rank would have to open them all.
static bool is_worth_sharing(const struct capture *capture)
{
    return capture->first_chunk == CAPTURE_HEADER_BYTES && !capture->being_recorded;
}

static void write_plan(struct buffer *plan, const capture_vec *captures)
{
    size_t count = 0;
    VEC_EACH (capture, *captures)
        count += is_worth_sharing(capture);
    buffer_varint(plan, count);
    VEC_EACH (capture, *captures) {
        if (!is_worth_sharing(capture))
            continue;
        buffer_append(plan, capture->path, strlen(capture->path) + 1);
        buffer_varint(plan, (uint64_t)(capture - captures->items));
        buffer_varint(plan, capture->readable_end);
        buffer_varint(plan, capture->summed.from_ns);
        buffer_varint(plan, capture->summed.to_ns);
    }
}

void shared_sums_collect(struct rank_tree *tree, capture_vec *captures,
                         const struct settings *settings)
{
    if (!tree->ranks)
        return;
    const struct run run = run_of(captures);
    struct filter *filters;
    SCOPED_BUFFER(plan);
    // The report meets a filter's error again, and tells it.
    struct error *error = filters_make(&filters, &run, settings);
    for (size_t i = 0; !error && i < run.count; i++)
        captures->items[i].summed =
            (struct summed_range){.from_ns = filters[i].from_ns, .to_ns = filters[i].to_ns};
    write_plan(&plan, error ? &(capture_vec){0} : captures);
    filters_free(filters, run.count);
    error_free(error);

    error_free(rank_tree_broadcast(tree, &plan, NULL));
    SCOPED(buffer_free) struct buffer results = sum_and_gather(tree, buffer_bytes(&plan));
    for (struct cursor in = cursor_over(buffer_bytes(&results)); cursor_left(&in);) {
        uint64_t number = cursor_varint(&in);
        struct bytes coded = cursor_sized(&in);
        if (number < captures->count)
            buffer_append(&captures->items[number].summed.coded, coded.data, coded.size);
    }
    rank_tree_close(tree);
}
