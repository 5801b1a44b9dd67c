// omnitrace-causal-plot: prints and checks the predictions in experiments.json, and shows their
// curves.
#include <math.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "base/patterns.h"
#include "cli/compat/deliver.h"
#include "cli/compat/flags.h"
#include "cli/compat/record.h"

#define WORDS_PER_CHECK 5

// clang-format off
static const struct flag plot_flags[] = {
    HEADING("GENERAL"),
    FLAG("-w --path --workload", 1, MANY, "files or folders with results"),
    FLAG("-r --recursive", 0, TRUTH, "look in the folders below too"),
    FLAG("-c --cli", 0, TRUTH, "only print the predictions"),
    FLAG("-l --light", 0, TRUTH, "the page has a switch for that"),
    SETS("-V --verbose", 1, 1, VERBOSE),
    FLAG("--ip --ip-address", 1, 1, "the page is always at 127.0.0.1"),
    FLAG("--port --ip-port", 1, 1, "its port"),
    HEADING("FILTER"),
    FLAG("-e --experiments", 1, 1, "only these functions or lines"),
    FLAG("-p --progress-points", 1, 1, "only these points"),
    FLAG("-n --min-points", 1, 1, "only curves with this many speed-ups"),
    FLAG("-s --speedups", 0, MANY, "only these speed-ups"),
    FLAG("-d --stddev", 1, 1, "how many standard deviations are shown"),
    FLAG("-v --validate", WORDS_PER_CHECK, MANY, "check: experiment, point, speed-up, expected gain, tolerance"),
    {0},
};
// clang-format on

struct point {
    uint32_t location, name;
    json_int_t speedup;
    double duration_ns, visits, count, periods, squares;
};

struct results {
    const struct flags *flags;
    struct strings names;
    VEC(struct point) points;
    text_vec captures;
};

static struct point *point_at(struct results *results, struct point wanted, bool adds)
{
    VEC_EACH (point, results->points)
        if (point->location == wanted.location && point->name == wanted.name &&
            point->speedup == wanted.speedup)
            return point;
    if (adds)
        VEC_PUSH(results->points, wanted);
    return adds ? &VEC_LAST(results->points) : NULL;
}

static void add_experiment(struct results *results, const json_t *experiment)
{
    const json_t *info = json_at(experiment, "selection", "info", NULL), *visited;
    const char *file = json_string_value(json_at(info, "file", NULL)),
               *function = json_string_value(json_at(info, "dfunc", NULL));
    SCOPED_MEMORY char *location =
        json_integer_value(json_at(experiment, "selection", "symbol_address", NULL))
            ? text_copy(function ? function : "")
            : text_format("%s:%lld", file ? file : "",
                          json_integer_value(json_at(info, "line", NULL)));
    size_t i;
    json_array_foreach(json_at(experiment, "progress_points", NULL), i, visited)
    {
        double visits = fmax(json_number_value(json_at(visited, "delta", NULL)),
                             json_number_value(json_at(visited, "arrival", NULL))),
               ns = json_number_value(json_at(experiment, "duration", NULL));
        if (visits <= 0)
            continue;
        struct point *point = point_at(
            results,
            (struct point){
                strings_add(&results->names, location),
                strings_add(&results->names, json_string_value(json_at(visited, "name", NULL))),
                json_integer_value(json_at(experiment, "virtual_speedup", NULL))},
            true);
        *point = (struct point){point->location,
                                point->name,
                                point->speedup,
                                point->duration_ns + ns,
                                point->visits + visits,
                                point->count + 1,
                                point->periods + ns / visits,
                                point->squares + pow(ns / visits, 2)};
    }
}

static struct error *read_path(struct results *results, const char *path, bool is_named,
                               unsigned depth)
{
    struct stat status;
    if ((is_named ? stat : lstat)(path, &status) < 0)
        return error_errno("cannot read %s", path);
    bool enters =
        S_ISDIR(status.st_mode) && (is_named || flag_is_on(results->flags, "-r") ||
                                    (depth == 1 && text_equal(text_base_name(path), "causal")));
    SCOPED(text_vec_free) text_vec entries = enters ? folder_list(path) : (text_vec){0};
    VEC_EACH (entry, entries)
        TRY(read_path(results, *entry, false, depth + 1));
    SCOPED_JSON *root = text_ends_with(path, ".json") ? json_load_file(path, 0, NULL) : NULL;
    const json_t *records = json_at(json_object_iter_value(json_object_iter(root)), "causal",
                                    "records", NULL),
                 *record, *experiment;
    size_t i, j;
    json_array_foreach(records, i, record)
        json_array_foreach(json_at(record, "experiments", NULL), j, experiment)
            add_experiment(results, experiment);
    SCOPED_MEMORY char *folder = path_folder(path);
    SCOPED(text_vec_free)
    text_vec neighbours = records && !results->captures.count ? folder_list(folder) : (text_vec){0};
    VEC_EACH (neighbour, neighbours)
        if (text_ends_with(*neighbour, CAPTURE_SUFFIX))
            VEC_PUSH(results->captures, text_copy(*neighbour));
    return records || enters || !is_named
               ? NULL
               : error_usage("%s holds no causal experiments in JSON", path);
}

static bool matches(const char *source, const char *text)
{
    SCOPED(patterns_free) patterns pattern = {0};
    error_free(source ? patterns_compile(&pattern, &(text_vec){(char **)&source, 1}) : NULL);
    return !source || patterns_match(&pattern, text);
}

static double number_of(const struct flags *flags, const char *flag, size_t index, double otherwise)
{
    return flag_value(flags, flag, index) ? strtod(flag_value(flags, flag, index), NULL)
                                          : otherwise;
}

static int point_order(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return a->location != b->location ? ORDER_OF(a->location, b->location)
           : a->name != b->name       ? ORDER_OF(a->name, b->name)
                                      : ORDER_OF(a->speedup, b->speedup);
}

// NaN without a baseline.
static double gain_of(struct results *results, const struct point *point, double *deviation)
{
    const struct point *baseline =
        point_at(results, (struct point){point->location, point->name}, false);
    double period = baseline ? baseline->duration_ns / baseline->visits : NAN;
    *deviation =
        number_of(results->flags, "-d", 0, 1) * 100 *
        sqrt(fmax(point->squares / point->count - pow(point->periods / point->count, 2), 0)) /
        period;
    return 100 * (1 - point->duration_ns / point->visits / period);
}

static void print_points(struct results *results)
{
    const struct flags *flags = results->flags;
    size_t printed = 0;
    VEC_EACH (point, results->points) {
        const char *location = strings_text(&results->names, point->location),
                   *name = strings_text(&results->names, point->name);
        double deviation, gain = gain_of(results, point, &deviation), speedups = 0;
        VEC_EACH (other, results->points)
            speedups += other->location == point->location && other->name == point->name;
        SCOPED_MEMORY char *speedup = text_format("%lld", point->speedup),
                           *line = text_format("[%s][%s][%3s] speedup: %6.1f +/- %6.2f %%",
                                               location, name, speedup, gain, deviation);
        if (isnan(gain) || speedups < number_of(flags, "-n", 0, 0) ||
            !matches(flag_value(flags, "-e", 0), location) ||
            !matches(flag_value(flags, "-p", 0), name) ||
            (flag_value(flags, "-s", 0) && !flag_lists(flags, "-s", speedup)))
            continue;
        print_line(stdout, line);
        printed++;
    }
    if (!printed)
        puts("No experiment that matches has a baseline.");
    fflush(stdout);
}

static struct error *validate(struct results *results)
{
    const struct flags *flags = results->flags;
    for (size_t at = 0; flag_value(flags, "-v", at); at += WORDS_PER_CHECK) {
        if (!flag_value(flags, "-v", at + WORDS_PER_CHECK - 1))
            return error_usage("--validate takes its values in groups of %d", WORDS_PER_CHECK);
        double gain = NAN, deviation, expected = number_of(flags, "-v", at + 3, 0);
        VEC_EACH (point, results->points) {
            if ((double)point->speedup != number_of(flags, "-v", at + 2, 0) ||
                !matches(flag_value(flags, "-v", at),
                         strings_text(&results->names, point->location)) ||
                !matches(flag_value(flags, "-v", at + 1),
                         strings_text(&results->names, point->name)))
                continue;
            double found = gain_of(results, point, &deviation);
            gain = fabs(gain - expected) > fabs(found - expected) ? gain : found;
        }
        if (!(fabs(gain - expected) <= number_of(flags, "-v", at + 4, 0)))
            return error_new("for %s at %s%%, the gain is %.1f%% and not %g%%",
                             flag_value(flags, "-v", at), flag_value(flags, "-v", at + 2), gain,
                             expected);
    }
    return NULL;
}

static struct error *show(struct job *job, struct results *results)
{
    const struct flags *flags = results->flags;
    for (size_t i = 0; !i || flag_value(flags, "-w", i); i++)
        TRY(read_path(results, flag_value(flags, "-w", i) ? flag_value(flags, "-w", i) : ".", true,
                      0));
    VEC_SORT(results->points, point_order);
    print_points(results);
    TRY(validate(results));
    if (flag_is_on(flags, "--cli") || flag_values(flags, "--validate"))
        return NULL;
    if (!results->captures.count)
        return error_new(
            "the curves are drawn from kymo's captures, and none lies beside these results");
    if (flag_values(flags, "--ip") && !flag_lists(flags, "--ip", "127.0.0.1"))
        job_warn(job, "--ip has no effect: the page is served at 127.0.0.1 only");
    SCOPED_MEMORY char *port = text_format(
        "--port=%s", flag_values(flags, "--port") ? flag_value(flags, "--port", 0) : "8051");
    return record_invoke(job, command_view, FOR_VIEWING, &(text_vec){&port, 1}, &results->captures,
                         NULL);
}

struct error *compat_plot(struct job *job)
{
    SCOPED(flags_free) struct flags flags = {{plot_flags}};
    TRY(flags_parse(&flags, job));
    struct results results = {&flags};
    struct error *error = flags.is_done ? NULL : show(job, &results);
    strings_free(&results.names);
    VEC_FREE(results.points);
    text_vec_free(&results.captures);
    return error;
}
