#include "export/html/sources.h"

#include <errno.h>
#include <sys/stat.h>

#include "analysis/summaries/window.h"
#include "bare/text.h"
#include "base/files.h"
#include "export/html/page.h"

// These keep the source to a few screens.
#define MOST_FILES 8
#define HOT_LINES 30
#define CONTEXT_LINES 3
// On each side of the line that kymo view is asked for.
#define SERVED_LINES 1000
// Of the time, for a line to count as hot.
#define LEAST_PERMILLE 5
// Callers of a hot line have as much time in all, so this keeps them from crowding others out.
#define WEIGHT_OF_OWN_TIME 32
// A larger file is generated, and not read by people.
#define MOST_FILE_BYTES (16 * MIB)

static struct line_cost *cost_at(struct line_costs *costs, uint32_t scope, const char *path,
                                 uint64_t line)
{
    uint32_t file = strings_add(&costs->files, path);
    uint64_t key = hash_word(key_pair(scope, file)) + line;
    if (!map_get(&costs->index, key)) {
        VEC_PUSH(costs->rows, {.scope = scope, .file = file, .line = line});
        map_put(&costs->index, key, costs->rows.count);
    }
    return &costs->rows.items[map_get(&costs->index, key) - 1];
}

struct summing {
    struct line_costs *costs;
    const struct profile *profile;
};

static void take_stack(void *context, const struct weighted_stack *stack)
{
    const struct summing *work = context;
    struct line_costs *costs = work->costs;
    uint64_t ns = stack->weight->cpu_ns + (stack->track->parked ? 0 : stack->weight->blocked_ns);
    bool is_blamed = false;
    costs->stacks++;
    costs->all_ns += ns;
    for (size_t i = stack->frames.count; i--;) {
        const struct frame_item *frame = frame_at(stack->part->catalog, stack->frames.items[i]);
        if (!frame->file || !frame->line)
            continue;
        struct line_cost *cost =
            cost_at(costs, stack->track->scope, catalog_text(stack->part->catalog, frame->file),
                    frame->line);
        cost->self_ns += i + 1 == stack->frames.count ? stack->weight->cpu_ns : 0;
        cost->total_ns += EXCHANGE(cost->last_stack, costs->stacks) != costs->stacks ? ns : 0;
        if (work->profile->functions.items[stack->functions.items[i]].is_own &&
            !EXCHANGE(is_blamed, true))
            cost->blamed_ns += ns;
    }
}

void line_costs_sum(struct line_costs *costs, const struct profile *profile)
{
    *costs = (struct line_costs){0};
    profile_each_stack(profile, take_stack, &(struct summing){.costs = costs, .profile = profile});
}

void line_costs_free(struct line_costs *costs)
{
    strings_free(&costs->files);
    VEC_FREE(costs->rows);
    map_free(&costs->index);
}

// A capture may come from anyone, and must not put just any file into a page that is passed on.
static bool is_source(const char *path, const char *text)
{
    static const char endings[] = " c cc cpp cxx c++ h hh hpp hxx inc inl ipp tcc cu cuh hip cl f "
                                  "f77 f90 f95 f03 f08 for py pyx rs go d zig jl s ";
    const char *dot = strrchr(path, '.');
    SCOPED_MEMORY char *spaced = text_format(" %s ", dot ? dot + 1 : "");
    return strcasestr(endings, spaced) ||
           (text_after(text, "#!") &&
            memmem(text, strcspn(text, "\n"), "python", strlen("python")));
}

// Gives NULL, or else why the file cannot be shown, which the caller frees.
static char *read_source(const char *path, struct buffer *content, struct stat *status)
{
    if (*path == '<' || text_after(path, "Cell In["))
        return text_copy("This code was not in a file, and a capture does not hold its text.");
    bool exists = stat(path, status) == 0;
    if (!exists && errno == ENOENT && *path != '/')
        return text_copy("The program has only this relative path, and there is no such file below "
                         "the folder that kymo ran in.");
    if (!exists && errno == ENOENT)
        return text_copy("There is no such file on the machine that made this page. The program "
                         "may have been built elsewhere.");
    if (exists && !S_ISREG(status->st_mode))
        return text_copy("That is not a regular file.");
    if (exists && (uint64_t)status->st_size >= MOST_FILE_BYTES)
        return text_copy("The file is too large to be shown.");
    if (!exists || !file_text(content, "%s", path))
        return text_format("The file cannot be read: %s.", strerror(errno));
    return is_source(path, buffer_text(content))
               ? NULL
               : text_copy("Its name is not that of a source file, so it is not put into a page.");
}

struct listing {
    const struct run *run;
    const char *path;
    const struct sources *sources;  // if only their lines are wanted
    const struct line_costs *costs; // with `sources`
    uint64_t first_line, last_line; // without
};

static void write_line(struct json_writer *json, const struct listing *listing,
                       const struct map *cost_rows, uint64_t line, const char *text)
{
    uint64_t row = map_get(cost_rows, line);
    json_begin_array(json, NULL);
    json_put_number(json, NULL, line);
    json_put_number(json, NULL, row ? listing->costs->rows.items[row - 1].self_ns : 0);
    json_put_number(json, NULL, row ? listing->costs->rows.items[row - 1].total_ns : 0);
    page_write_text(json, NULL, text);
    json_end_array(json);
}

static void write_file(struct json_writer *json, const struct listing *listing)
{
    SCOPED_BUFFER(content);
    struct stat status = {0};
    SCOPED_MEMORY char *reason = read_source(listing->path, &content, &status);
    json_begin_object(json, NULL);
    json_put_text(json, "path", listing->path);
    if (reason)
        json_put_text(json, "missing", reason);
    else if ((uint64_t)status.st_mtime * NS_PER_S >
             fact_value(&listing->run->items->catalog, FACT_CALENDAR_NS))
        json_put_flag(json, "isNewer", true);
    SCOPED(map_free) struct map cost_rows = {0};
    uint32_t file = listing->sources ? strings_find(&listing->sources->files, listing->path) : 0;
    for (size_t i = 0; file && i < listing->costs->rows.count; i++)
        if (sources_file_of(listing->sources, listing->costs, &listing->costs->rows.items[i]) ==
            file)
            map_put(&cost_rows, listing->costs->rows.items[i].line, i + 1);
    json_begin_array(json, "lines");
    uint64_t line = 0;
    for (char *rest = reason ? NULL : buffer_text(&content); rest && *rest;) {
        const char *text = strsep(&rest, "\n");
        line++;
        if (file ? map_get(&listing->sources->shown, key_pair(file, line))
                 : listing->first_line <= line && line <= listing->last_line)
            write_line(json, listing, &cost_rows, line, text);
    }
    json_end_array(json);
    json_put_number(json, "length", line);
    json_end_object(json);
}

void sources_add(struct sources *sources, const char *path, uint64_t line)
{
    uint32_t file = strings_add(&sources->files, path);
    line = MIN(line, UINT32_MAX);
    for (uint64_t near = excess(line, CONTEXT_LINES); near <= line + CONTEXT_LINES; near++)
        map_put(&sources->shown, key_pair(file, near), 1);
}

uint32_t sources_file_of(const struct sources *sources, const struct line_costs *costs,
                         const struct line_cost *cost)
{
    uint32_t file = strings_find(&sources->files, strings_text(&costs->files, cost->file));
    return file && map_get(&sources->shown, key_pair(file, cost->line)) ? file : 0;
}

static uint64_t heat_of(const struct line_cost *cost)
{
    return WEIGHT_OF_OWN_TIME * MAX(cost->self_ns, cost->blamed_ns) + cost->total_ns;
}

static int hottest_first(const void *a, const void *b)
{
    return ORDER_OF(heat_of(b), heat_of(a));
}

// A library's missing files are no news, and would take the places of those that are there.
static void add_hot_lines(struct sources *sources, struct line_costs *costs)
{
    size_t hot = 0;
    VEC_SORT(costs->rows, hottest_first);
    VEC_EACH (cost, costs->rows) {
        const char *path = strings_text(&costs->files, cost->file);
        if (hot == HOT_LINES)
            return;
        if (1000 * cost->total_ns <= LEAST_PERMILLE * costs->all_ns ||
            (!strings_find(&sources->files, path) &&
             (sources->files.texts.count >= MOST_FILES ||
              (!cost->blamed_ns && stat(path, &(struct stat){0}) < 0))))
            continue;
        sources_add(sources, path, cost->line);
        hot++;
    }
}

void page_write_sources(struct json_writer *json, struct sources *sources,
                        const struct profile *profile)
{
    SCOPED(line_costs_free) struct line_costs costs;
    line_costs_sum(&costs, profile);
    add_hot_lines(sources, &costs);
    json_break_line(json);
    json_begin_array(json, "sources");
    VEC_EACH (path, sources->files.texts)
        write_file(json,
                   &(struct listing){
                       .run = &profile->run, .path = *path, .sources = sources, .costs = &costs});
    json_end_array(json);
}

void sources_free(struct sources *sources)
{
    strings_free(&sources->files);
    map_free(&sources->shown);
}

static bool has_code_from(const struct catalog *catalog, const char *path)
{
    uint32_t file = *path ? strings_find(&catalog->strings, path) : 0;
    for (uint32_t id = 1; file && id < function_count(catalog); id++)
        if (function_at(catalog, id)->file == file)
            return true;
    for (uint32_t id = 1; file && id < frame_count(catalog); id++)
        if (frame_at(catalog, id)->file == file)
            return true;
    return false;
}

struct error *page_write_source(FILE *out, const struct run *run, const char *path, uint64_t line)
{
    VEC_EACH (capture, *run) {
        if (!has_code_from(&capture->catalog, path))
            continue;
        write_file(&(struct json_writer){.out = out},
                   &(struct listing){.run = run,
                                     .path = path,
                                     .first_line = excess(line, SERVED_LINES),
                                     .last_line = line + SERVED_LINES});
        return NULL;
    }
    return error_usage("no code of this run is from %s", path);
}
