// Adds rows to one part of a rocpd database, and the rows that they refer to when those are first
// needed. Ids are unique across the parts.
#pragma once
#include "analysis/summaries/filter.h"
#include "export/rocpd/schema.h"

#define ROCPD_NUMBER(value) ((struct cell){VALUE_COUNT, .number = (value)})
#define ROCPD_NUMBER_IF(value) \
    ((struct cell){(value) ? VALUE_COUNT : VALUE_NONE, .number = (value)})
#define ROCPD_TEXT(value) ((struct cell){VALUE_TEXT, .text = (value)})
// A table always takes the same columns. Gives the row's id.
#define ROCPD_ADD(writer, table, columns, ...) \
    rocpd_add(writer, table, columns, (const struct cell[]){{VALUE_NONE}, __VA_ARGS__})
// The columns nid and pid, of any track of the process.
#define ROCPD_OWNER(writer, track) \
    ROCPD_NUMBER((writer)->node), ROCPD_NUMBER(rocpd_process(writer, track))

enum rocpd_agent_kind { AGENT_CPU, AGENT_GPU };

struct rocpd_writer {
    struct database database;
    uint64_t last_ids[ROCPD_TABLES], last_stack_id;
    struct map process_ids;
    VEC(struct rocpd_identity) parts;

    // Of the part.
    struct rocpd_identity identity;
    sqlite3_stmt *inserts[ROCPD_TABLES], *insert_launch;
    struct strings strings;
    uint64_t string_offset;

    // Of the capture that is being added to it.
    const struct capture *capture;
    const struct catalog *catalog;
    const struct filter *filter;
    uint64_t node;
    uint32_t first_process; // it holds what belongs to the node
    struct map rows;        // that are made once, by table and key
    struct map first_threads;
};

// The file at `path` is empty or missing. A failure on the way stops all writing, and is given by
// rocpd_close. In between there must be at least one part.
void rocpd_open(struct rocpd_writer *writer, const char *path);
MUST_USE struct error *rocpd_close(struct rocpd_writer *writer);

struct rocpd_identity rocpd_identity_for(const struct capture *capture, const struct filter *filter,
                                         uint32_t process);
void rocpd_part_begin(struct rocpd_writer *writer, struct rocpd_identity identity);
void rocpd_part_end(struct rocpd_writer *writer);
// Adds the node, its gaps, and the processes and threads among `tracks`.
void rocpd_capture_begin(struct rocpd_writer *writer, const struct capture *capture,
                         const struct filter *filter, const bool *tracks);

// The first cell stands for the id.
uint64_t rocpd_add(struct rocpd_writer *writer, enum rocpd_table table, const char *columns,
                   const struct cell *cells);
// 0 until rocpd_remember has been told the row's id, which that gives back.
uint64_t rocpd_recall(const struct rocpd_writer *writer, enum rocpd_table table, uint64_t key);
uint64_t rocpd_remember(struct rocpd_writer *writer, enum rocpd_table table, uint64_t key,
                        uint64_t id);

// These give the ids of rows. A track may be any of its process.
uint64_t rocpd_string(struct rocpd_writer *writer, const char *text);
uint64_t rocpd_process(struct rocpd_writer *writer, uint32_t track);
// The first thread of its process, unless the track is a thread.
uint64_t rocpd_thread(struct rocpd_writer *writer, uint32_t track);
// `name` counts only the first time, and may be NULL.
uint64_t rocpd_agent(struct rocpd_writer *writer, enum rocpd_agent_kind kind, uint64_t number,
                     const char *name);
// A row of the timeline under a thread, or under the process if the track is no thread.
uint64_t rocpd_track(struct rocpd_writer *writer, uint32_t track, const char *name);

struct rocpd_event {
    const char *category;
    uint64_t stack_id, parent_stack_id; // without a stack id it gets a new one
    uint64_t work;                      // the id of a device's work
    const char *call_stack;             // JSON, or NULL
    struct bytes arguments;
};

uint64_t rocpd_add_event(struct rocpd_writer *writer, struct rocpd_event event);
// Times are on the capture's clock.
void rocpd_add_region(struct rocpd_writer *writer, uint32_t track, const char *name,
                      uint64_t start_ns, uint64_t end_ns, uint64_t event);
void rocpd_add_sample(struct rocpd_writer *writer, uint64_t row, uint64_t ns, uint64_t event);

static inline struct cell rocpd_time(const struct rocpd_writer *writer, uint64_t ns)
{
    return ROCPD_NUMBER(capture_run_ns(writer->capture, ns));
}

// A step of the clock's correction may not put the end before the start.
#define ROCPD_TIMES(writer, start_ns, end_ns) \
    rocpd_time(writer, start_ns),             \
        ROCPD_NUMBER(MAX(rocpd_time(writer, start_ns).number, rocpd_time(writer, end_ns).number))
