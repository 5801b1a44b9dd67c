#include "server/request.h"

#include <inttypes.h>

#include "bare/text.h"

#define DIGITS "0123456789"
// Any number of so many digits fits into 63 bits.
#define MOST_DIGITS 18

const char *request_parameter(const struct request *request, const char *name)
{
    VEC_EACH (parameter, request->parameters)
        if (text_equal(parameter->name, name))
            return parameter->value;
    return NULL;
}

struct error *request_check_names(const struct request *request, const char *known)
{
    SCOPED_MEMORY char *all = text_format(" %s ", known);
    VEC_EACH (parameter, request->parameters) {
        SCOPED_MEMORY char *spaced = text_format(" %s ", parameter->name);
        if (!*parameter->name || strchr(parameter->name, ' ') || !strstr(all, spaced))
            return error_usage("there is no parameter '%s'", parameter->name);
        if (request_parameter(request, parameter->name) != parameter->value)
            return error_usage("%s is given twice", parameter->name);
    }
    return NULL;
}

static bool consists_of(const char *text, const char *letters)
{
    return *text && !text[strspn(text, letters)];
}

static bool is_number(const char *text)
{
    return consists_of(text, DIGITS) && strlen(text) <= MOST_DIGITS;
}

struct error *request_number(const struct request *request, const char *name, uint64_t most,
                             uint64_t *value)
{
    const char *text = request_parameter(request, name);
    if (!text)
        return NULL;
    *value = strtoull(text, NULL, 10);
    if (!is_number(text) || *value > most)
        return error_usage("%s: '%s' is not a number from 0 to %" PRIu64, name, text, most);
    return NULL;
}

// Only numbers: the flags also take regular expressions, whose cost has no bound.
static struct error *read_ids(const struct request *request, const char *name, text_vec *ids)
{
    const char *list = request_parameter(request, name);
    SCOPED_MEMORY char *copy = list ? text_copy(list) : NULL;
    for (char *rest = copy; rest;) {
        const char *id = strsep(&rest, ",");
        if (!is_number(id))
            return error_usage("%s: '%s' is not a list of numbers, such as 12,15", name, list);
        VEC_PUSH(*ids, text_copy(id));
    }
    return NULL;
}

struct error *request_narrow(const struct request *request, struct narrowed *narrowed)
{
    *narrowed = (struct narrowed){.settings = *request->settings};
    struct settings *settings = &narrowed->settings;
    const char *from = request_parameter(request, "from"), *to = request_parameter(request, "to"),
               *rank = request_parameter(request, "rank");
    if (from)
        TRY(error_wrap(SETTINGS_PARSE(settings, from, from), "from"));
    if (to)
        TRY(error_wrap(SETTINGS_PARSE(settings, to, to), "to"));
    if ((to || settings->to) && settings->to <= settings->from)
        return error_usage("the selection must end later than it begins");
    if (rank && !consists_of(rank, DIGITS ",-"))
        return error_usage("rank: '%s' is not a list of ranks, such as 0-7,16", rank);
    if (rank)
        VEC_PUSH(narrowed->ranks, text_copy(rank));
    TRY(read_ids(request, "pid", &narrowed->pids));
    TRY(read_ids(request, "tid", &narrowed->tids));
    settings->rank = narrowed->ranks.count ? narrowed->ranks : settings->rank;
    settings->process = narrowed->pids.count ? narrowed->pids : settings->process;
    settings->thread = narrowed->tids.count ? narrowed->tids : settings->thread;
    return NULL;
}

void narrowed_free(struct narrowed *narrowed)
{
    text_vec_free(&narrowed->ranks);
    text_vec_free(&narrowed->pids);
    text_vec_free(&narrowed->tids);
}

void *request_kept(const struct request *request, void *(*open)(const struct run *),
                   void (*close)(void *))
{
    struct opening *opening = request->opening;
    if (!opening->kept) {
        opening->kept = open(request->run);
        opening->close_kept = close;
    }
    return opening->kept;
}
