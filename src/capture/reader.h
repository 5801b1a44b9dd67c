// Opens captures and runs. A run changes only while it is opened; all analyses and exporters get it
// as a `struct run`, which is constant, so any number of threads can read it.
#pragma once
#include "base/error.h"
#include "capture/detail/calendar.h"
#include "capture/epochs/index.h"
#include "capture/facts.h"
#include "capture/merger.h"

struct clock_correction {
    uint64_t from_ns; // by the capture's own clock
    int64_t ns;
};

struct summed_range {
    uint64_t from_ns, to_ns;
    struct buffer coded; // see epochs/summed_range.h
};

struct capture {
    char *path;
    int fd;
    bool owns_fd;
    struct catalog catalog;
    uint64_t first_chunk, readable_end; // offsets in the file
    uint64_t start_ns, end_ns;
    bool complete;       // it has its end mark
    bool being_recorded; // its recorder still holds it
    bool ends_in_damage;
    epoch_vec epochs;          // none in version 1, and from a flight recorder
    number_vec catalog_chunks; // their offsets in the file
    struct buffer draft;       // of a last epoch that was still open, with these two parts:
    struct bytes draft_totals, draft_edges;
    struct summed_range summed;               // by another process, if any
    struct map event_bytes;                   // by track, unpacked
    struct damage *damage;                    // which only a replay can find
    uint64_t calendar_shift_ns;               // from its clock to the run's, by the calendar alone
    uint64_t shift_ns;                        // the same, after clocks_align
    VEC(struct clock_correction) corrections; // on top of that, where its clock drifts
    const stretch_vec *read_stretches; // in a copy whose replays hand on only these; else NULL
};

// The offset in the file, of one in the capture.
static inline uint64_t capture_offset(const struct capture *capture, uint64_t offset)
{
    return capture->first_chunk - CAPTURE_HEADER_BYTES + offset;
}

// Reads the catalog and the index. What is damaged or missing at the end becomes a note in it.
MUST_USE struct error *capture_open(struct capture *capture, const char *path);
void capture_close(struct capture *capture);
// The capture is complete before its summary and exports are made, so their CPU time is kept in an
// extended attribute, if the file system has those. It is FACT_MEASURED_RESULTS_NS when next
// opened.
void capture_store_results_cost(const struct capture *capture, uint64_t cpu_ns);

// Adds to the chunks that are known to be damaged, which are the keys of `offsets`. Thread-safe.
void capture_report_damage(const struct capture *capture, const struct map *offsets);
// Reads every chunk to find those. A report reads few.
void capture_verify(const struct capture *capture);
uint64_t capture_damaged_chunks(const struct capture *capture);
// A sentence about the damage that replays have met, or NULL. The caller frees it.
char *capture_damage_note(const struct capture *capture);

static inline uint64_t capture_run_ns(const struct capture *capture, uint64_t ns)
{
    size_t rank = VEC_RANK(capture->corrections, from_ns, ns);
    return ns + capture->shift_ns + (rank ? (uint64_t)capture->corrections.items[rank - 1].ns : 0);
}

// From the run's clock back to the capture's.
static inline uint64_t capture_own_ns(const struct capture *capture, uint64_t run_ns)
{
    uint64_t near_ns = run_ns - capture->shift_ns;
    return run_ns - (capture_run_ns(capture, near_ns) - near_ns);
}

// A run is a folder of captures, one of them, or a bundle. Opening more adds to it.
typedef VEC(struct capture) capture_vec;
MUST_USE struct error *run_open(capture_vec *run, const char *path);
void run_close(capture_vec *run);

struct run {
    const struct capture *items;
    size_t count;
};

static inline struct run run_of(const capture_vec *captures)
{
    return (struct run){.items = captures->items, .count = captures->count};
}

// The steps of run_open.
MUST_USE struct error *run_list_files(const char *path, text_vec *files);
MUST_USE struct error *run_add_file(capture_vec *run, const char *path);
MUST_USE struct error *run_add(capture_vec *run, const char *path);
// Once all captures are there: gives them the clock of the one that began first, tells
// functions of one name apart, and gives every location a frame.
void run_settle(capture_vec *run);

// A frame for a location that the recorder had no time to look up.
uint32_t unnamed_frame_add(struct catalog *catalog, struct location_item location);
