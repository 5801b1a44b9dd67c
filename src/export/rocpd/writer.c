#include "export/rocpd/writer.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/units.h"
#include "export/omissions.h"
#include "export/rocpd/views.h"

static void prepare(struct rocpd_writer *writer, const char *sql, sqlite3_stmt **statement)
{
    struct database *database = &writer->database;
    database->has_failed = database->has_failed || sqlite3_prepare_v2(database->handle, sql, -1,
                                                                      statement, NULL) != SQLITE_OK;
}

static uint64_t add_with_id(struct rocpd_writer *writer, enum rocpd_table table,
                            const char *columns, const struct cell *cells, uint64_t id)
{
    sqlite3_stmt **insert = &writer->inserts[table];
    if (!*insert && !writer->database.has_failed) {
        SCOPED_BUFFER(sql);
        buffer_print(&sql, "insert into %s%s (id, %s) values (?, ?", rocpd_table_name(table),
                     writer->identity.suffix, columns);
        for (; (columns = strchr(columns, ',')); columns++)
            buffer_print(&sql, ", ?");
        buffer_print(&sql, ")");
        prepare(writer, buffer_text(&sql), insert);
    }
    struct cell row[24] = {ROCPD_NUMBER(id)};
    for (int i = 1; i < sqlite3_bind_parameter_count(*insert); i++)
        row[i] = cells[i];
    database_add_row(&writer->database, *insert, row);
    return id;
}

uint64_t rocpd_add(struct rocpd_writer *writer, enum rocpd_table table, const char *columns,
                   const struct cell *cells)
{
    return add_with_id(writer, table, columns, cells, ++writer->last_ids[table]);
}

uint64_t rocpd_recall(const struct rocpd_writer *writer, enum rocpd_table table, uint64_t key)
{
    return map_get(&writer->rows, key * ROCPD_TABLES + table);
}

uint64_t rocpd_remember(struct rocpd_writer *writer, enum rocpd_table table, uint64_t key,
                        uint64_t id)
{
    map_put(&writer->rows, key * ROCPD_TABLES + table, id);
    return id;
}

// A part's first string is the empty one.
uint64_t rocpd_string(struct rocpd_writer *writer, const char *text)
{
    uint32_t number = strings_find(&writer->strings, text);
    if (number || !*text)
        return writer->string_offset + number;
    // Strings must be unique as they are stored, and that is as UTF-8.
    SCOPED_BUFFER(sound);
    escape_as_utf8(&sound, text);
    uint64_t id = writer->string_offset + strings_add(&writer->strings, buffer_text(&sound));
    if (id > writer->last_ids[ROCPD_STRING])
        ROCPD_ADD(writer, ROCPD_STRING, "string", ROCPD_TEXT(buffer_text(&sound)));
    return id;
}

static uint32_t process_of(const struct rocpd_writer *writer, uint32_t id)
{
    const struct track_item *track = track_at(writer->catalog, id);
    uint32_t process = track->kind >= TRACK_THREAD ? (uint32_t)track->parent : id;
    return track_at(writer->catalog, process)->kind == TRACK_PROCESS ? process
                                                                     : writer->first_process;
}

// A track that was still there when its capture ended has no end of its own.
static uint64_t end_of(const struct rocpd_writer *writer, const struct track_item *track)
{
    return track->end_ns ? track->end_ns : writer->capture->end_ns;
}

uint64_t rocpd_process(struct rocpd_writer *writer, uint32_t track)
{
    track = process_of(writer, track);
    uint64_t id = rocpd_recall(writer, ROCPD_PROCESS, track);
    if (id)
        return id;
    // Queries of AMD's databases take a process's id for its pid, so that holds where it can.
    const struct track_item *process = track_at(writer->catalog, track);
    id = process->pid % INT32_MAX;
    if (!id || map_get(&writer->process_ids, id))
        id = INT32_MAX + ++writer->last_ids[ROCPD_PROCESS];
    map_put(&writer->process_ids, id, 1);
    SCOPED_MEMORY char *extra = process->ranks
                                    ? text_format("{\"rank\":%" PRIu64 ",\"ranks\":%" PRIu64 "}",
                                                  process->rank, process->ranks)
                                    : text_copy("{}");
    // AMD's converters take the command's first word, so there must be one.
    const char *command =
        catalog_text(writer->catalog, process->command ? process->command : process->name);
    add_with_id(
        writer, ROCPD_PROCESS, "nid, pid, init, fini, start, end, command, extdata",
        (const struct cell[]){{VALUE_NONE},
                              ROCPD_NUMBER(writer->node),
                              ROCPD_NUMBER(process->pid),
                              ROCPD_TIMES(writer, process->start_ns, end_of(writer, process)),
                              ROCPD_TIMES(writer, process->start_ns, end_of(writer, process)),
                              ROCPD_TEXT(command[strspn(command, " ")] ? command : "(unknown)"),
                              ROCPD_TEXT(extra)},
        id);
    return rocpd_remember(writer, ROCPD_PROCESS, track, id);
}

uint64_t rocpd_thread(struct rocpd_writer *writer, uint32_t track)
{
    if (track_at(writer->catalog, track)->kind != TRACK_THREAD) {
        uint32_t process = process_of(writer, track),
                 first = (uint32_t)map_get(&writer->first_threads, process);
        track = first ? first : process;
    }
    uint64_t id = rocpd_recall(writer, ROCPD_THREAD, track);
    if (id)
        return id;
    const struct track_item *thread = track_at(writer->catalog, track);
    return rocpd_remember(writer, ROCPD_THREAD, track,
                          ROCPD_ADD(writer, ROCPD_THREAD, "nid, pid, tid, name, start, end",
                                    ROCPD_OWNER(writer, track),
                                    ROCPD_NUMBER(thread->tid ? thread->tid : thread->pid),
                                    ROCPD_TEXT(catalog_text(writer->catalog, thread->name)),
                                    ROCPD_TIMES(writer, thread->start_ns, end_of(writer, thread))));
}

// All cores are one agent, the first.
uint64_t rocpd_agent(struct rocpd_writer *writer, enum rocpd_agent_kind kind, uint64_t number,
                     const char *name)
{
    uint64_t index = kind == AGENT_GPU ? number + 1 : 0,
             id = rocpd_recall(writer, ROCPD_AGENT, index);
    if (id)
        return id;
    SCOPED_MEMORY char *numbered = text_format("GPU %" PRIu64, number);
    name = name ? name : kind == AGENT_GPU ? numbered : "CPU";
    return rocpd_remember(
        writer, ROCPD_AGENT, index,
        ROCPD_ADD(writer, ROCPD_AGENT,
                  "nid, pid, type, absolute_index, logical_index, type_index, name, product_name, "
                  "user_name",
                  ROCPD_OWNER(writer, writer->first_process),
                  ROCPD_TEXT(kind == AGENT_GPU ? "GPU" : "CPU"), ROCPD_NUMBER(index),
                  ROCPD_NUMBER(index), ROCPD_NUMBER(number), ROCPD_TEXT(name), ROCPD_TEXT(name),
                  ROCPD_TEXT(name)));
}

uint64_t rocpd_track(struct rocpd_writer *writer, uint32_t track, const char *name)
{
    uint64_t name_id = rocpd_string(writer, name), key = key_pair(track, name_id),
             id = rocpd_recall(writer, ROCPD_TRACK, key);
    if (id)
        return id;
    uint64_t thread =
        track_at(writer->catalog, track)->kind == TRACK_THREAD ? rocpd_thread(writer, track) : 0;
    return rocpd_remember(writer, ROCPD_TRACK, key,
                          ROCPD_ADD(writer, ROCPD_TRACK, "nid, pid, tid, name_id",
                                    ROCPD_OWNER(writer, track), ROCPD_NUMBER_IF(thread),
                                    ROCPD_NUMBER(name_id)));
}

static void add_argument(struct rocpd_writer *writer, uint64_t event, uint64_t position,
                         const struct argument *argument)
{
    static const char *const types[] = {
        [ARGUMENT_INT] = "int64_t",   [ARGUMENT_UINT] = "uint64_t",  [ARGUMENT_DOUBLE] = "double",
        [ARGUMENT_POINTER] = "void*", [ARGUMENT_BOOL] = "bool",      [ARGUMENT_STRING] = "string",
        [ARGUMENT_NAME] = "string",   [ARGUMENT_AMOUNT] = "uint64_t"};
    uint64_t type = argument->type, value = argument->value;
    SCOPED_MEMORY char *text =
        type == ARGUMENT_STRING
            ? text_copy_part((const char *)argument->text.data, argument->text.size)
        : type == ARGUMENT_NAME    ? text_copy(catalog_text(writer->catalog, value))
        : type == ARGUMENT_DOUBLE  ? text_copy(format_double(double_from_bits(value)).text)
        : type == ARGUMENT_BOOL    ? text_copy(value ? "true" : "false")
        : type == ARGUMENT_INT     ? text_format("%" PRId64, (int64_t)value)
        : type == ARGUMENT_POINTER ? text_format("0x%" PRIx64, value)
                                   : text_format("%" PRIu64, value);
    ROCPD_ADD(writer, ROCPD_ARGUMENT, "event_id, position, type, name, value", ROCPD_NUMBER(event),
              ROCPD_NUMBER(position), ROCPD_TEXT(types[type]),
              ROCPD_TEXT(catalog_text(writer->catalog, argument->name)), ROCPD_TEXT(text));
}

uint64_t rocpd_add_event(struct rocpd_writer *writer, struct rocpd_event event)
{
    uint64_t stack_id = event.stack_id ? event.stack_id : ++writer->last_stack_id, position = 0;
    uint64_t id = ROCPD_ADD(
        writer, ROCPD_EVENT, "category_id, stack_id, parent_stack_id, correlation_id, call_stack",
        ROCPD_NUMBER(rocpd_string(writer, event.category)), ROCPD_NUMBER(stack_id),
        ROCPD_NUMBER(event.parent_stack_id), ROCPD_NUMBER(event.work),
        ROCPD_TEXT(event.call_stack ? event.call_stack : "{}"));
    struct argument argument;
    for (struct cursor in = cursor_over(event.arguments); argument_read(&in, &argument);) {
        if (argument.type <= ARGUMENT_AMOUNT)
            add_argument(writer, id, position++, &argument);
        else if (argument.type == ARGUMENT_SUBMITS && argument.value)
            database_add_row(&writer->database, writer->insert_launch,
                             (const struct cell[]){ROCPD_NUMBER(argument.value),
                                                   ROCPD_NUMBER(stack_id),
                                                   ROCPD_NUMBER(event.parent_stack_id)});
    }
    return id;
}

void rocpd_add_region(struct rocpd_writer *writer, uint32_t track, const char *name,
                      uint64_t start_ns, uint64_t end_ns, uint64_t event)
{
    ROCPD_ADD(writer, ROCPD_REGION, "nid, pid, tid, start, end, name_id, event_id",
              ROCPD_OWNER(writer, track), ROCPD_NUMBER(rocpd_thread(writer, track)),
              ROCPD_TIMES(writer, start_ns, end_ns), ROCPD_NUMBER(rocpd_string(writer, name)),
              ROCPD_NUMBER(event));
}

void rocpd_add_sample(struct rocpd_writer *writer, uint64_t row, uint64_t ns, uint64_t event)
{
    ROCPD_ADD(writer, ROCPD_SAMPLE, "track_id, timestamp, event_id", ROCPD_NUMBER(row),
              rocpd_time(writer, ns), ROCPD_NUMBER(event));
}

// As a row of the metadata, since a region would count in every summary.
static void add_gap(void *context, struct stretch gap, const char *name)
{
    struct rocpd_writer *writer = context;
    SCOPED_MEMORY char *sql = text_format(
        "insert into rocpd_metadata%s (tag, value) values ('gap', '{\"nid\":%" PRIu64
        ",\"start\":%" PRIu64 ",\"end\":%" PRIu64 ",\"name\":\"%s\"}')",
        writer->identity.suffix, writer->node, capture_run_ns(writer->capture, gap.start_ns),
        capture_run_ns(writer->capture, gap.end_ns), name);
    database_execute(&writer->database, sql);
}

void rocpd_capture_begin(struct rocpd_writer *writer, const struct capture *capture,
                         const struct filter *filter, const bool *tracks)
{
    const struct catalog *catalog = writer->catalog = &capture->catalog;
    writer->capture = capture;
    writer->filter = filter;
    writer->first_process = 0;
    map_free(&writer->rows);
    map_free(&writer->first_threads);

    // Several captures can be of one host, but a part's nodes must differ.
    const char *host = fact_text(catalog, FACT_HOST);
    SCOPED_MEMORY char *machine =
        text_format("%s-%" PRIu64, host, writer->last_ids[ROCPD_NODE] + 1);
    writer->node = ROCPD_ADD(writer, ROCPD_NODE, "hash, machine_id, system_name, hostname",
                             ROCPD_NUMBER(hash_bytes(machine, strlen(machine)) >> 1),
                             ROCPD_TEXT(machine), ROCPD_TEXT("Linux"), ROCPD_TEXT(host));
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        if (track->kind == TRACK_THREAD && !map_get(&writer->first_threads, track->parent))
            map_put(&writer->first_threads, track->parent, id);
        if (tracks[id] && track->kind == TRACK_PROCESS) {
            writer->first_process = writer->first_process ? writer->first_process : id;
            rocpd_process(writer, id);
        } else if (tracks[id] && track->kind == TRACK_THREAD) {
            rocpd_thread(writer, id);
        }
    }
    if (writer->first_process)
        rocpd_agent(writer, AGENT_CPU, 0, NULL);
    capture_each_gap(capture, filter, add_gap, writer);
}

// Processes and ranges must differ, since AMD's tools open several databases at once.
struct rocpd_identity rocpd_identity_for(const struct capture *capture, const struct filter *filter,
                                         uint32_t process)
{
    const char *host = fact_text(&capture->catalog, FACT_HOST);
    const uint64_t facts[] = {hash_bytes(host, strlen(host)),
                              hash_bytes(capture->path, strlen(capture->path)),
                              fact_value(&capture->catalog, FACT_CALENDAR_NS),
                              process,
                              filter->from_ns,
                              filter->to_ns};
    return rocpd_identity_of(hash_bytes(facts, sizeof facts));
}

// A launch and its work come in any order, and far apart, so SQLite holds the launches.
void rocpd_part_begin(struct rocpd_writer *writer, struct rocpd_identity identity)
{
    // A command line may name one capture twice.
    VEC_EACH (earlier, writer->parts)
        if (text_equal(earlier->guid, identity.guid))
            identity = rocpd_identity_of(hash_bytes(identity.guid, sizeof identity.guid));
    writer->identity = identity;
    VEC_PUSH(writer->parts, identity);
    rocpd_create_tables(&writer->database, &identity);
    database_execute(&writer->database,
                     "create temporary table if not exists launches (work "
                     "integer primary key, stack, parent); delete from launches");
    prepare(writer, "insert or ignore into launches values (?, ?, ?)", &writer->insert_launch);
    writer->string_offset = ROCPD_ADD(writer, ROCPD_STRING, "string", ROCPD_TEXT(""));
}

static void free_part(struct rocpd_writer *writer)
{
    for (size_t i = 0; i < ROCPD_TABLES; i++)
        sqlite3_finalize(EXCHANGE(writer->inserts[i], NULL));
    sqlite3_finalize(EXCHANGE(writer->insert_launch, NULL));
    strings_free(&writer->strings);
    writer->strings = (struct strings){0};
}

// AMD's tools draw an arrow between the events that have one stack id.
void rocpd_part_end(struct rocpd_writer *writer)
{
    SCOPED_MEMORY char *sql = text_format(
        "update rocpd_event%s set (stack_id, parent_stack_id) = (select stack, parent from "
        "launches where work = correlation_id) where correlation_id in (select work from launches)",
        writer->identity.suffix);
    if (writer->inserts[ROCPD_KERNEL] || writer->inserts[ROCPD_COPY])
        database_execute(&writer->database, sql);
    if (!writer->database.has_failed)
        free_part(writer);
}

void rocpd_open(struct rocpd_writer *writer, const char *path)
{
    *writer = (struct rocpd_writer){0};
    database_open(&writer->database, path);
    database_execute(&writer->database, "begin");
}

struct error *rocpd_close(struct rocpd_writer *writer)
{
    rocpd_unite_parts(&writer->database, writer->parts.items, writer->parts.count);
    rocpd_create_views(&writer->database);
    database_execute(&writer->database, "commit");
    struct error *error = database_error(&writer->database);
    VEC_FREE(writer->parts);
    free_part(writer);
    map_free(&writer->process_ids);
    map_free(&writer->rows);
    map_free(&writer->first_threads);
    database_close(&writer->database);
    return error;
}
