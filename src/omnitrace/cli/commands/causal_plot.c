// omnitrace-causal-plot: prints and checks the predictions in experiments.json, and shows their
// curves.
#include <math.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "base/patterns.h"
#include "omnitrace/cli/flags.h"
#include "omnitrace/export/files.h"
#include "server/server.h"

// That of Omnitrace's own viewer.
#define DEFAULT_PORT "8051"
// The values of one --validate.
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

// The sums of the experiments on one location, progress point and speed-up.
struct point {
    uint32_t location, name;
    json_int_t speedup;
    double duration_ns, visits, count, periods, squares;
};

struct curves {
    const struct flags *flags;
    struct strings names;
    VEC(struct point) points;
    text_vec captures;
};

static struct point *point_at(struct curves *curves, struct point wanted, bool adds)
{
    VEC_EACH (point, curves->points)
        if (point->location == wanted.location && point->name == wanted.name &&
            point->speedup == wanted.speedup)
            return point;
    if (adds)
        VEC_PUSH(curves->points, wanted);
    return adds ? &VEC_LAST(curves->points) : NULL;
}

static void add_experiment(struct curves *curves, const json_t *experiment)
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
            curves,
            (struct point){
                .location = strings_add(&curves->names, location),
                .name =
                    strings_add(&curves->names, json_string_value(json_at(visited, "name", NULL))),
                .speedup = json_integer_value(json_at(experiment, "virtual_speedup", NULL))},
            true);
        point->duration_ns += ns;
        point->visits += visits;
        point->count++;
        point->periods += ns / visits;
        point->squares += pow(ns / visits, 2);
    }
}

static struct error *read_path(struct curves *curves, const char *path, bool is_named,
                               unsigned depth)
{
    struct stat status;
    if ((is_named ? stat : lstat)(path, &status) < 0)
        return error_errno("cannot read %s", path);
    bool enters =
        S_ISDIR(status.st_mode) && (is_named || flag_is_on(curves->flags, "-r") ||
                                    (depth == 1 && text_equal(text_base_name(path), "causal")));
    SCOPED(text_vec_free) text_vec entries = enters ? folder_list(path) : (text_vec){0};
    VEC_EACH (entry, entries)
        TRY(read_path(curves, *entry, false, depth + 1));
    SCOPED_JSON *root = text_ends_with(path, ".json") ? json_load_file(path, 0, NULL) : NULL;
    const json_t *records = json_at(json_object_iter_value(json_object_iter(root)), "causal",
                                    "records", NULL),
                 *record, *experiment;
    size_t i, j;
    json_array_foreach(records, i, record)
        json_array_foreach(json_at(record, "experiments", NULL), j, experiment)
            add_experiment(curves, experiment);
    SCOPED_MEMORY char *folder = path_folder(path);
    SCOPED(text_vec_free)
    text_vec neighbours = records && !curves->captures.count ? folder_list(folder) : (text_vec){0};
    VEC_EACH (neighbour, neighbours)
        if (text_ends_with(*neighbour, CAPTURE_SUFFIX))
            VEC_PUSH(curves->captures, text_copy(*neighbour));
    return records || enters || !is_named
               ? NULL
               : error_usage("%s holds no causal experiments in JSON", path);
}

static bool matches(const char *source, const char *text)
{
    SCOPED(patterns_free) patterns pattern = {0};
    error_free(source
                   ? patterns_compile(&pattern, &(text_vec){.items = (char **)&source, .count = 1})
                   : NULL);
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
static double gain_of(struct curves *curves, const struct point *point, double *deviation)
{
    const struct point *baseline =
        point_at(curves, (struct point){.location = point->location, .name = point->name}, false);
    double period = baseline ? baseline->duration_ns / baseline->visits : NAN;
    *deviation =
        number_of(curves->flags, "-d", 0, 1) * 100 *
        sqrt(fmax(point->squares / point->count - pow(point->periods / point->count, 2), 0)) /
        period;
    return 100 * (1 - point->duration_ns / point->visits / period);
}

static void print_points(struct curves *curves)
{
    const struct flags *flags = curves->flags;
    size_t printed = 0;
    VEC_EACH (point, curves->points) {
        const char *location = strings_text(&curves->names, point->location),
                   *name = strings_text(&curves->names, point->name);
        double deviation, gain = gain_of(curves, point, &deviation), speedups = 0;
        VEC_EACH (other, curves->points)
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

static struct error *validate(struct curves *curves)
{
    const struct flags *flags = curves->flags;
    for (size_t at = 0; flag_value(flags, "-v", at); at += WORDS_PER_CHECK) {
        if (!flag_value(flags, "-v", at + WORDS_PER_CHECK - 1))
            return error_usage("--validate takes its values in groups of %d", WORDS_PER_CHECK);
        double gain = NAN, deviation, expected = number_of(flags, "-v", at + 3, 0);
        VEC_EACH (point, curves->points) {
            if ((double)point->speedup != number_of(flags, "-v", at + 2, 0) ||
                !matches(flag_value(flags, "-v", at),
                         strings_text(&curves->names, point->location)) ||
                !matches(flag_value(flags, "-v", at + 1),
                         strings_text(&curves->names, point->name)))
                continue;
            double found = gain_of(curves, point, &deviation);
            gain = fabs(gain - expected) > fabs(found - expected) ? gain : found;
        }
        if (!(fabs(gain - expected) <= number_of(flags, "-v", at + 4, 0)))
            return error_new("for %s at %s%%, the gain is %.1f%% and not %g%%",
                             flag_value(flags, "-v", at), flag_value(flags, "-v", at + 2), gain,
                             expected);
    }
    return NULL;
}

static void announce(const char *text)
{
    fputs(text, stdout);
    fflush(stdout);
}

static struct error *open_runs(capture_vec *captures, text_vec *paths)
{
    VEC_EACH (path, *paths)
        TRY(run_add(captures, *path));
    run_settle(captures);
    return NULL;
}

static struct error *serve(text_vec *paths, const char *port_text)
{
    SCOPED(settings_free) struct settings settings;
    settings_init(&settings);
    TRY(error_wrap(SETTINGS_PARSE(&settings, port, port_text), "--port"));
    TRY(server_check_settings(&settings));
    return server_run((struct run_opener){.open = open_runs, .paths = paths}, &settings, announce);
}

static struct error *show(struct omni_invocation *invocation, struct curves *curves)
{
    const struct flags *flags = curves->flags;
    for (size_t i = 0; !i || flag_value(flags, "-w", i); i++)
        TRY(read_path(curves, flag_value(flags, "-w", i) ? flag_value(flags, "-w", i) : ".", true,
                      0));
    VEC_SORT(curves->points, point_order);
    print_points(curves);
    TRY(validate(curves));
    if (flag_is_on(flags, "--cli") || flag_values(flags, "--validate"))
        return NULL;
    if (!curves->captures.count)
        return error_new(
            "the curves are drawn from kymo's captures, and none lies beside these results");
    if (flag_values(flags, "--ip") && !flag_lists(flags, "--ip", "127.0.0.1"))
        omni_warn(invocation, "--ip has no effect: the page is served at 127.0.0.1 only");
    return serve(&curves->captures,
                 flag_values(flags, "--port") ? flag_value(flags, "--port", 0) : DEFAULT_PORT);
}

struct error *omni_command_causal_plot(struct omni_invocation *invocation)
{
    SCOPED(flags_free) struct flags flags = {.known = {.tables = {plot_flags}}};
    TRY(flags_parse(&flags, invocation));
    struct curves curves = {.flags = &flags};
    struct error *error = flags.is_done ? NULL : show(invocation, &curves);
    strings_free(&curves.names);
    VEC_FREE(curves.points);
    text_vec_free(&curves.captures);
    return error;
}
