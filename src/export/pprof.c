// A gzipped profile.proto, with samples, CPU time, blocked time and devices' time for each stack.
#include <libdeflate.h>

#include "analysis/gpu/launches.h"
#include "analysis/views/views.h"
#include "analysis/waits/devices.h"
#include "base/escape.h"
#include "export/exporters.h"
#include "export/perfetto/proto.h"

enum {
    PROFILE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE
};
enum {
    FIELD_ID = 1,
    TYPE_NAME = 1,
    TYPE_UNIT = 2,
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE,
    SAMPLE_LABEL,
    LABEL_KEY = 1,
    LABEL_TEXT
};
enum {
    MAPPING_FILE = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_FILES,
    MAPPING_HAS_LINES,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER
};
enum { FUNCTION_NAME = 2, FUNCTION_FILE = 4, FUNCTION_LINE };

struct encoding {
    const struct profile *profile;
    struct buffer out, sample;
    struct strings strings;
    struct map mappings, functions, locations;
    id_vec joined;
    size_t type_count;
};

static uint64_t string_of(struct encoding *work, const char *text)
{
    SCOPED_BUFFER(sound);
    escape_as_utf8(&sound, text ? text : "");
    return sound.count ? strings_add(&work->strings, buffer_text(&sound)) : 0;
}

static uint64_t mapping_of(struct encoding *work, const char *module)
{
    uint64_t name = string_of(work, module), id = map_get(&work->mappings, name);
    if (id)
        return id;
    map_put(&work->mappings, name, id = work->mappings.count + 1);
    PROTO_MESSAGE (&work->out, PROFILE_MAPPING) {
        proto_number(&work->out, FIELD_ID, id);
        proto_number(&work->out, MAPPING_FILE, name);
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_LINES; field++)
            proto_number(&work->out, field, 1);
    }
    return id;
}

static uint64_t location_of(struct encoding *work, uint32_t id, uint64_t line)
{
    const struct known_function *function = &work->profile->functions.items[id];
    struct buffer *out = &work->out;
    uint64_t location = map_get(&work->locations, key_pair(id, line));
    if (location)
        return location;
    if (!map_get(&work->functions, id))
        PROTO_MESSAGE (out, PROFILE_FUNCTION) {
            proto_number(out, FIELD_ID, id + 1);
            proto_number(out, FUNCTION_NAME, string_of(work, function->name));
            proto_number(out, FUNCTION_FILE, string_of(work, function->file));
            proto_number(out, FUNCTION_LINE, function->line);
        }
    map_put(&work->functions, id, 1);
    map_put(&work->locations, key_pair(id, line), location = work->locations.count + 1);
    uint64_t mapping = mapping_of(work, function->module);
    PROTO_MESSAGE (out, PROFILE_LOCATION) {
        proto_number(out, FIELD_ID, location);
        proto_number(out, LOCATION_MAPPING, mapping);
        PROTO_MESSAGE (out, LOCATION_LINE) {
            proto_number(out, LINE_FUNCTION, id + 1);
            proto_number(out, LINE_NUMBER, line);
        }
    }
    return location;
}

// The locations are in `work->sample`.
static void end_sample(struct encoding *work, const uint64_t *values, const char *key,
                       const char *label)
{
    struct buffer *sample = &work->sample;
    for (size_t i = 0; i < work->type_count; i++)
        proto_number(sample, SAMPLE_VALUE, values[i]);
    PROTO_MESSAGE (sample, SAMPLE_LABEL) {
        proto_number(sample, LABEL_KEY, string_of(work, key));
        proto_number(sample, LABEL_TEXT, string_of(work, label));
    }
    proto_bytes(&work->out, PROFILE_SAMPLE, buffer_bytes(sample));
}

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct encoding *work = context;
    const struct catalog *catalog = stack->part->catalog;
    struct buffer *sample = &work->sample;
    size_t native = stack_with_python(work->profile, stack, &work->joined);
    sample->count = 0;
    for (size_t i = 0; i < work->joined.count; i++) {
        uint32_t function = work->joined.items[work->joined.count - 1 - i];
        uint64_t line =
            i < native ? frame_at(catalog, stack->frames.items[stack->frames.count - 1 - i])->line
                       : work->profile->functions.items[function].line;
        proto_number(sample, SAMPLE_LOCATION, location_of(work, function, (uint32_t)line));
    }
    end_sample(
        work,
        (uint64_t[]){stack->weight->samples, stack->weight->cpu_ns, stack->weight->blocked_ns, 0},
        "thread", catalog_text(catalog, track_at(catalog, stack->weight->track)->name));
}

static void take_launch(void *context, const struct launched_work *launch)
{
    struct encoding *work = context;
    const struct catalog *catalog = launch->part->catalog;
    work->sample.count = 0;
    for (size_t i = launch->functions.count; i--;) {
        uint64_t line =
            i < launch->frames.count ? frame_at(catalog, launch->frames.items[i])->line : 0;
        proto_number(&work->sample, SAMPLE_LOCATION,
                     location_of(work, launch->functions.items[i], (uint32_t)line));
    }
    SCOPED_MEMORY char *device =
        device_label(work->profile, launch->part,
                     catalog_text(catalog, track_at(catalog, launch->work->track)->command));
    end_sample(work, (uint64_t[]){0, 0, 0, launch->work->durations.sum_ns}, "device", device);
}

static void write_gzipped(FILE *out, const struct buffer *content)
{
    struct libdeflate_compressor *packer = libdeflate_alloc_compressor(6);
    size_t room = libdeflate_gzip_compress_bound(packer, content->count);
    SCOPED_MEMORY char *packed = alloc_zeroed(room, 1);
    fwrite(packed, 1,
           libdeflate_gzip_compress(packer, content->items, content->count, packed, room), out);
    libdeflate_free_compressor(packer);
}

struct error *export_pprof(struct export_request *request)
{
    static const char *const types[][2] = {{"samples", "count"},
                                           {"cpu", "nanoseconds"},
                                           {"blocked", "nanoseconds"},
                                           {"gpu", "nanoseconds"}};
    struct encoding work = {0};
    struct buffer *out = &work.out;
    TRY(export_request_profile(request, &work.profile));
    work.type_count = COUNT_OF(types) - !profile_has_launches(work.profile);
    for (size_t i = 0; i < work.type_count; i++)
        PROTO_MESSAGE (out, PROFILE_TYPE) {
            proto_number(out, TYPE_NAME, string_of(&work, types[i][0]));
            proto_number(out, TYPE_UNIT, string_of(&work, types[i][1]));
        }
    proto_number(out, PROFILE_DEFAULT_TYPE, string_of(&work, "cpu"));
    proto_number(out, PROFILE_TIME,
                 fact_value(work.profile->parts.items->catalog, FACT_CALENDAR_NS));
    proto_number(out, PROFILE_DURATION, profile_wall_ns(work.profile));
    SCOPED_MEMORY char *filter = profile_filter_text(work.profile),
                       *comment = filter ? text_format("filter: %s", filter) : NULL;
    if (comment)
        proto_number(out, PROFILE_COMMENT, string_of(&work, comment));
    profile_each_stack(work.profile, take_stack, &work);
    profile_each_launch(work.profile, take_launch, &work);
    for (size_t id = 0; id <= work.strings.texts.count; id++)
        proto_text(out, PROFILE_STRING, strings_text(&work.strings, id));
    write_gzipped(request->out, out);
    buffer_free(out);
    buffer_free(&work.sample);
    strings_free(&work.strings);
    map_free(&work.mappings);
    map_free(&work.functions);
    map_free(&work.locations);
    VEC_FREE(work.joined);
    return NULL;
}
