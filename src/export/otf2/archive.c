#include "export/otf2/archive.h"

#include "base/escape.h"

// A definition must fit in a chunk: a string, or a list of all ranks.
#define LONGEST_STRING_BYTES (64 * KIB)
#define MOST_BYTES_PER_RANK 9

static OTF2_ErrorCode note_error(void *context, UNUSED const char *file, UNUSED uint64_t line,
                                 UNUSED const char *function, OTF2_ErrorCode code,
                                 UNUSED const char *format, UNUSED va_list arguments)
{
    struct otf2_archive *archive = context;
    if (code > OTF2_SUCCESS && !EXCHANGE(archive->has_failed, true))
        archive->error = error_new("%s", otf2.Error_GetDescription(code));
    return code;
}

static OTF2_FlushType always_flush(UNUSED void *context, UNUSED OTF2_FileType type,
                                   UNUSED OTF2_LocationRef location, UNUSED void *caller,
                                   UNUSED bool is_final)
{
    return OTF2_FLUSH;
}

// A writer that is refused a second chunk flushes its first. By default each would keep 128 MiB.
static void *allocate_chunk(UNUSED void *context, UNUSED OTF2_FileType type,
                            UNUSED OTF2_LocationRef location, void **chunk, uint64_t bytes)
{
    return *chunk ? NULL : (*chunk = alloc_resize(NULL, bytes, 1));
}

static void free_chunk(UNUSED void *context, UNUSED OTF2_FileType type,
                       UNUSED OTF2_LocationRef location, void **chunk, UNUSED bool is_final)
{
    free(EXCHANGE(*chunk, NULL));
}

static void define_clock(struct otf2_archive *archive, const struct run *run,
                         const struct filter *filters)
{
    archive->start_ns = UINT64_MAX;
    VEC_EACH (capture, *run) {
        const struct filter *filter = &filters[capture - run->items];
        archive->start_ns = MIN(archive->start_ns,
                                capture_run_ns(capture, MAX(capture->start_ns, filter->from_ns)));
        archive->end_ns =
            MAX(archive->end_ns, capture_run_ns(capture, MIN(capture->end_ns, filter->to_ns)));
    }
    archive->end_ns = MAX(archive->end_ns, archive->start_ns);
    const struct capture *first = run->items;
    OTF2_DEFINE(archive, ClockProperties, NS_PER_S, archive->start_ns,
                archive->end_ns - archive->start_ns,
                fact_value(&first->catalog, FACT_CALENDAR_NS) + archive->start_ns -
                    capture_run_ns(first, first->start_ns));
}

void otf2_open(struct otf2_archive *archive, const struct otf2_files *files, const struct run *run,
               const struct filter *filters)
{
    static const OTF2_FlushCallbacks flushing = {.otf2_pre_flush = always_flush};
    static const OTF2_MemoryCallbacks memory = {.otf2_allocate = allocate_chunk,
                                                .otf2_free_all = free_chunk};
    *archive = (struct otf2_archive){.attributes = otf2.AttributeList_New()};
    otf2.Error_RegisterCallback(note_error, archive);
    uint64_t definition_bytes = OTF2_CHUNK_SIZE_MIN;
    VEC_EACH (capture, *run)
        definition_bytes += (uint64_t)MOST_BYTES_PER_RANK * track_count(&capture->catalog);
    archive->handle = otf2.Archive_Open(
        files->temporary_folder, files->name, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
        MIN(definition_bytes, OTF2_CHUNK_SIZE_MAX), OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    if (archive->has_failed)
        return;
    otf2.Archive_SetFlushCallbacks(archive->handle, &flushing, NULL);
    otf2.Archive_SetMemoryCallbacks(archive->handle, &memory, NULL);
    otf2.Archive_SetSerialCollectiveCallbacks(archive->handle);
    otf2.Archive_SetCreator(archive->handle, "kymo " KYMO_VERSION);
    otf2.Archive_SetDescription(archive->handle, fact_text(&run->items->catalog, FACT_COMMAND));
    otf2.Archive_OpenEvtFiles(archive->handle);
    otf2.Archive_OpenDefFiles(archive->handle);
    archive->definitions = otf2.Archive_GetGlobalDefWriter(archive->handle);
    if (archive->has_failed)
        return;
    define_clock(archive, run, filters);
    OTF2_DEFINE(archive, String, 0, "");
}

struct error *otf2_close(struct otf2_archive *archive)
{
    if (archive->definitions) {
        otf2.Archive_CloseEvtFiles(archive->handle);
        otf2.Archive_CloseDefFiles(archive->handle);
    }
    if (archive->handle)
        otf2.Archive_Close(archive->handle);
    otf2.AttributeList_Delete(archive->attributes);
    otf2.Error_RegisterCallback(NULL, NULL);
    strings_free(&archive->strings);
    map_free(&archive->attribute_ids);
    VEC_FREE(archive->locations);
    return archive->error;
}

OTF2_StringRef otf2_string(struct otf2_archive *archive, const char *text)
{
    size_t known = archive->strings.texts.count;
    uint32_t id = strings_add_part(&archive->strings, text, strnlen(text, LONGEST_STRING_BYTES));
    if (id > known) {
        SCOPED_BUFFER(sound);
        escape_as_utf8(&sound, strings_text(&archive->strings, id));
        OTF2_DEFINE(archive, String, id, buffer_text(&sound));
    }
    return id;
}

OTF2_SystemTreeNodeRef otf2_add_node(struct otf2_archive *archive, const char *name,
                                     const char *kind, OTF2_SystemTreeNodeRef parent,
                                     OTF2_SystemTreeDomain domain)
{
    OTF2_DEFINE(archive, SystemTreeNode, archive->node_count, otf2_string(archive, name),
                otf2_string(archive, kind), parent);
    OTF2_DEFINE(archive, SystemTreeNodeDomain, archive->node_count, domain);
    return archive->node_count++;
}

OTF2_LocationGroupRef otf2_add_group(struct otf2_archive *archive, const char *name,
                                     OTF2_SystemTreeNodeRef node, OTF2_LocationGroupRef creator)
{
    OTF2_DEFINE(archive, LocationGroup, archive->group_count, otf2_string(archive, name),
                creator == OTF2_UNDEFINED_LOCATION_GROUP ? OTF2_LOCATION_GROUP_TYPE_PROCESS
                                                         : OTF2_LOCATION_GROUP_TYPE_ACCELERATOR,
                node, creator);
    return archive->group_count++;
}

uint32_t otf2_add_location(struct otf2_archive *archive, const char *name, OTF2_LocationType type,
                           OTF2_LocationGroupRef group)
{
    VEC_PUSH(archive->locations, {.name = otf2_string(archive, name),
                                  .group = group,
                                  .type = type,
                                  .last_ns = archive->start_ns});
    return (uint32_t)archive->locations.count - 1;
}

struct otf2_stamp otf2_stamp(struct otf2_archive *archive, uint32_t location, uint64_t ns)
{
    struct otf2_location *at = &archive->locations.items[location];
    if (!at->writer && !archive->has_failed)
        at->writer = otf2.Archive_GetEvtWriter(archive->handle, location);
    at->last_ns = MAX(at->last_ns, MIN(capture_run_ns(archive->capture, ns), archive->end_ns));
    return (struct otf2_stamp){.writer = archive->has_failed ? NULL : at->writer,
                               .time = at->last_ns};
}

// Readers expect both files of a location, even if they are empty.
void otf2_end_location(struct otf2_archive *archive, uint32_t location)
{
    OTF2_EvtWriter *writer = otf2_stamp(archive, location, 0).writer;
    if (!writer)
        return;
    otf2.event.GetNumberOfEvents(writer, &archive->locations.items[location].event_count);
    otf2.Archive_CloseEvtWriter(archive->handle, writer);
    archive->locations.items[location].writer = NULL;
    OTF2_DefWriter *definitions = otf2.Archive_GetDefWriter(archive->handle, location);
    if (definitions)
        otf2.Archive_CloseDefWriter(archive->handle, definitions);
}

void otf2_define_locations(struct otf2_archive *archive)
{
    VEC_EACH (location, archive->locations)
        OTF2_DEFINE(archive, Location, (OTF2_LocationRef)(location - archive->locations.items),
                    location->name, location->type, location->event_count, location->group);
}

static OTF2_AttributeRef attribute_of(struct otf2_archive *archive, const char *name,
                                      OTF2_Type type)
{
    OTF2_StringRef string = otf2_string(archive, name);
    uint64_t key = key_pair(string, type), id = map_get(&archive->attribute_ids, key);
    if (!id) {
        map_put(&archive->attribute_ids, key, id = archive->attribute_ids.count + 1);
        OTF2_DEFINE(archive, Attribute, (OTF2_AttributeRef)id - 1, string, 0, type);
    }
    return (OTF2_AttributeRef)id - 1;
}

OTF2_AttributeList *otf2_attributes(struct otf2_archive *archive, struct bytes arguments)
{
    const struct catalog *catalog = &archive->capture->catalog;
    struct argument argument;
    for (struct cursor in = cursor_over(arguments); argument_read(&in, &argument);) {
        if (argument.type > ARGUMENT_AMOUNT)
            continue;
        bool is_text = argument.type == ARGUMENT_STRING || argument.type == ARGUMENT_NAME;
        OTF2_Type type = is_text                            ? OTF2_TYPE_STRING
                         : argument.type == ARGUMENT_INT    ? OTF2_TYPE_INT64
                         : argument.type == ARGUMENT_DOUBLE ? OTF2_TYPE_DOUBLE
                                                            : OTF2_TYPE_UINT64;
        OTF2_AttributeRef id = attribute_of(archive, catalog_text(catalog, argument.name), type);
        OTF2_AttributeValue value = {.uint64 = argument.value};
        if (argument.type == ARGUMENT_NAME) {
            value.stringRef = otf2_string(archive, catalog_text(catalog, argument.value));
        } else if (is_text) {
            SCOPED_MEMORY char *text =
                text_copy_part((const char *)argument.text.data, argument.text.size);
            value.stringRef = otf2_string(archive, text);
        }
        if (!otf2.AttributeList_TestAttributeByID(archive->attributes, id))
            otf2.AttributeList_AddAttribute(archive->attributes, id, type, value);
    }
    return archive->attributes;
}
