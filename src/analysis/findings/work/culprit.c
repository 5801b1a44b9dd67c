#include "analysis/findings/work/culprit.h"

#include <inttypes.h>

#include "bare/text.h"

// Of a longer command line, only the program and its first file are shown.
#define LONGEST_COMMAND 60

enum key { BY_FUNCTION, BY_LINE, BY_CALLEE, BY_CALLER, BY_CALL, BY_TRACK };

struct heaviest {
    uint64_t key;
    const struct work_row *row; // the first with that key
    double ns;
};

static uint64_t key_of(const struct work *work, const struct work_row *row, enum key by)
{
    switch (by) {
    case BY_FUNCTION:
        return row->place.function;
    case BY_LINE:
        return row->place.file ? row->place.line : 0;
    case BY_CALLEE:
        return row->place.callee;
    case BY_CALLER:
        return work_caller(work, row);
    case BY_CALL:
        return row->call;
    default:
        return row->track;
    }
}

// Among the rows of one function, or of all if that is 0. The key 0 never wins.
static struct heaviest find_heaviest(const struct work *work, const double *weights,
                                     uint32_t function, enum key by)
{
    SCOPED(map_free) struct map index = {0};
    VEC(struct heaviest) sums = {0};
    VEC_EACH (row, work->rows) {
        double ns = weights[row - work->rows.items];
        uint64_t key = key_of(work, row, by);
        if (ns == 0 || !key || (function && row->place.function != function))
            continue;
        if (!map_get(&index, key)) {
            VEC_PUSH(sums, {.key = key, .row = row});
            map_put(&index, key, sums.count);
        }
        sums.items[map_get(&index, key) - 1].ns += ns;
    }
    struct heaviest best = {0};
    VEC_EACH (sum, sums)
        best = sum->ns > best.ns ? *sum : best;
    VEC_FREE(sums);
    return best;
}

static uint32_t key_if_half(struct heaviest heaviest, double of_ns)
{
    return 2 * heaviest.ns > of_ns ? (uint32_t)heaviest.key : 0;
}

uint32_t heaviest_track(const struct work *work, const double *weights)
{
    return (uint32_t)find_heaviest(work, weights, 0, BY_TRACK).key;
}

struct culprit culprit_find(const struct work *work, const double *weights)
{
    struct heaviest top = find_heaviest(work, weights, 0, BY_FUNCTION);
    uint32_t function = (uint32_t)top.key;
    struct heaviest line = find_heaviest(work, weights, function, BY_LINE);
    struct culprit culprit = {
        .place = {.function = function,
                  .callee = key_if_half(find_heaviest(work, weights, function, BY_CALLEE), top.ns),
                  .file = line.row ? line.row->place.file : NULL,
                  .line = line.key},
        .caller = key_if_half(find_heaviest(work, weights, function, BY_CALLER), top.ns),
        .call = (uint32_t)find_heaviest(work, weights, function, BY_CALL).key,
        .track = (uint32_t)find_heaviest(work, weights, function, BY_TRACK).key,
        .ns = top.ns};
    for (size_t i = 0; i < work->rows.count; i++)
        culprit.all_ns += weights[i];
    return culprit;
}

bool culprit_has_row(const struct work *work, const struct culprit *culprit,
                     const struct work_row *row)
{
    uint32_t caller = work_caller(work, row);
    return row->place.function == culprit->place.function &&
           (!caller || !culprit->caller || caller == culprit->caller);
}

// C++ parameters would bury the sentence.
static void print_name(struct buffer *out, const char *before, const char *name)
{
    const char *last = strrchr(name, ')');
    size_t size = strlen(name);
    bool has_parameters = last && (!last[1] || text_equal(last + 1, " const"));
    for (size_t at = has_parameters ? (size_t)(last - name) : 0, depth = 0; at; at--) {
        depth += (size_t)((name[at] == ')') - (name[at] == '('));
        if (!depth) {
            // After a space, it is the place that tells two functions of one name apart.
            size = name[at - 1] == ' ' ? size : at;
            break;
        }
    }
    buffer_print(out, "%s%.*s", before, (int)size, name);
}

char *culprit_text(const struct work *work, const struct culprit *culprit)
{
    const struct known_function *functions = work->profile->functions.items;
    if (!culprit->place.function)
        return text_copy("code that was not sampled");
    const char *caller = culprit->caller ? functions[culprit->caller].name : NULL;
    // Everything is called from these.
    bool has_caller = caller && !text_equal(caller, "main") && !text_after(caller, "<module>") &&
                      !text_equal(caller, "MAIN__");
    SCOPED_BUFFER(text);
    print_name(&text, "", functions[culprit->place.function].name);
    if (has_caller)
        print_name(&text, " (called from ", caller);
    if (culprit->place.callee)
        print_name(&text, has_caller ? ", mostly inside " : " (mostly inside ",
                   functions[culprit->place.callee].name);
    return text_format("%s%s", buffer_text(&text), has_caller || culprit->place.callee ? ")" : "");
}

static char *command_text(const char *command)
{
    SCOPED_MEMORY char *words = text_copy(command);
    char *rest = NULL, *path = strtok_r(words, " ", &rest);
    const char *program = text_base_name(path ? path : words);
    if (strlen(command + (program - words)) <= LONGEST_COMMAND)
        return text_copy(command + (program - words));
    for (const char *word; (word = strtok_r(NULL, " ", &rest));)
        if (*word != '-' && strchr(word, '.') && !strstr(word, ".so"))
            return text_format("%s on %s", program, text_base_name(word));
    return text_copy(program);
}

char *track_text(const struct work *work, uint32_t id)
{
    const struct graph_track *track = work_track(work, id);
    const struct track_item *process = work_track(work, track->process)->item;
    const char *name = catalog_text(track->part->catalog, track->item->name);
    if (work->workers[id].rank_process)
        return text_format("rank %" PRIu64, process->rank);
    if (track_is_main_thread(track))
        return command_text(catalog_text(track->part->catalog, process->command));
    return text_format("thread %" PRIu64 " (%s)", track->item->tid, name);
}
