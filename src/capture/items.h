// The kinds of items in a catalog. Each has one list of fields, which gives both its structure and
// the checks that a capture's references must pass. Kinds and fields are only added at the end.
//
// Every field is 64 bits. F(WHAT, name) says what it holds:
//   NUMBER    any number            DOUBLE    the bits of a double
//   STRING    a string's number     EARLIER   an earlier item of its own kind, or 0
//   a kind    an item of that kind, or 0
#pragma once
#include "bare/vocabulary.h"

// clang-format off
#define MODULE_FIELDS(F) \
    F(STRING, path) F(STRING, name) F(STRING, build_id)

enum function_kind {
    FUNCTION_CODE,
    FUNCTION_REGION,
    FUNCTION_LOOP,
    FUNCTION_INSTANT,
    FUNCTION_PROGRESS,
    FUNCTION_WAIT, // on the timeline only
    FUNCTION_PYTHON,
    FUNCTION_OPERATION, // of a device
};

// Whatever gets a row in the functions view. Several items can be one function, and functions can
// share a name: see duplicate_names.h.
#define FUNCTION_FIELDS(F) \
    F(STRING, name) F(MODULE, module) F(NUMBER, kind) F(STRING, file) F(NUMBER, line) \
    /* the overhead cap switched its probes off in some process */ \
    F(NUMBER, demoted) \
    /* if a source such as MPI reports it */ \
    F(STRING, source) \
    /* of a lambda, since one line can hold several */ \
    F(NUMBER, column) \
    /* stands in for `file` without DWARF: see symbol_units.h */ \
    F(STRING, unit) \
    /* set when a reader adds the function's place to `name` */ \
    F(STRING, bare_name) \
    /* of Python code that was compiled from a string, and so has no place of its own */ \
    F(NUMBER, fingerprint)

// One level of inlining at a place in the code.
#define FRAME_FIELDS(F) \
    F(EARLIER, inlined_into) F(FUNCTION, function) F(STRING, file) F(NUMBER, line)

#define LOCATION_FIELDS(F) \
    F(MODULE, module) F(NUMBER, address) \
    /* the innermost; 0 until the address has been looked up */ \
    F(FRAME, frame)

#define STACK_FIELDS(F) \
    F(EARLIER, caller) F(LOCATION, location)

// A queue belongs to a process. Its `command` names its device, and its `api` what it is used by.
enum track_kind { TRACK_SYSTEM, TRACK_PROCESS, TRACK_THREAD, TRACK_QUEUE };

// Of a process. The kernel's kill for lack of memory is a SIGKILL.
enum process_ending {
    ENDING_UNKNOWN, ENDING_EXITED, ENDING_SIGNALED, ENDING_OUT_OF_MEMORY, ENDING_LEFT_RUNNING
};

#define TRACK_FIELDS(F) \
    F(EARLIER, parent) F(NUMBER, kind) F(STRING, name) F(STRING, command) F(NUMBER, pid) \
    F(NUMBER, tid) F(NUMBER, start_ns) F(NUMBER, end_ns) \
    F(NUMBER, stack_low) F(NUMBER, stack_high) \
    F(NUMBER, user_ns) F(NUMBER, system_ns) F(NUMBER, peak_bytes) \
    F(NUMBER, minor_faults) F(NUMBER, major_faults) F(NUMBER, voluntary_switches) \
    F(NUMBER, involuntary_switches) \
    /* of a process in its MPI job; no ranks if it is in none */ \
    F(NUMBER, rank) F(NUMBER, ranks) \
    /* of a thread, as the kernel counts them */ \
    F(NUMBER, read_bytes) F(NUMBER, written_bytes) F(NUMBER, fetched_bytes) \
    F(STRING, api) \
    /* of a process whose memory rose steadily in its later half */ \
    F(NUMBER, growth_bytes) F(NUMBER, growth_ns) \
    /* a total: how long it was not recorded; see pauses.h */ \
    F(NUMBER, stopped_ns) \
    /* the cores that a thread or process is bound to, such as 0-3,8 */ \
    F(STRING, cpus) \
    /* the status is that of the exit, or the signal's number */ \
    F(NUMBER, ending) F(NUMBER, status) \
    /* of a queue's device, the same in all processes of a node; none if that is not known */ \
    F(STRING, device_id)

#define COUNTER_FIELDS(F) \
    F(TRACK, track) F(STRING, name) F(STRING, unit) \
    /* a value lasts until the next one, so the mean is taken over time */ \
    F(NUMBER, holds) \
    /* totals */ \
    F(NUMBER, count) F(DOUBLE, min) F(DOUBLE, max) F(DOUBLE, weighted_sum) F(DOUBLE, weight)

// A place in a thread's tree of traced calls, with the probes' cost taken out of its times.
#define NODE_FIELDS(F) \
    F(EARLIER, parent) F(TRACK, track) F(FUNCTION, function) \
    F(NUMBER, calls) F(NUMBER, total_ns) \
    F(NUMBER, finished_calls) F(NUMBER, finished_ns) F(NUMBER, min_ns) F(NUMBER, max_ns) \
    F(DOUBLE, squared_deviations) \
    /* calls that ended by jumping to a function without probes */ \
    F(NUMBER, open_tails)

// What was sampled with one stack while one node was the innermost open one.
#define WEIGHT_FIELDS(F) \
    F(TRACK, track) F(NODE, node) F(STACK, stack) \
    F(NUMBER, samples) F(NUMBER, cpu_ns) F(NUMBER, blocked_ns) F(NUMBER, cut_samples)

// One source line of one counted block or function.
#define COVERAGE_FIELDS(F) \
    F(FUNCTION, function) F(STRING, file) F(NUMBER, line) F(NUMBER, address) F(NUMBER, is_entry) \
    F(NUMBER, count)

// A named number or text about the whole capture.
#define FACT_FIELDS(F) \
    F(STRING, name) F(NUMBER, value) F(STRING, text)

// A sentence for the user about something that was lost, skipped or cut short.
#define NOTE_FIELDS(F) \
    F(STRING, text) F(NUMBER, count)

// The sum of one named amount: measured in a node itself, or sampled at a stack below it.
#define AMOUNT_FIELDS(F) \
    F(TRACK, track) F(NODE, node) F(STACK, stack) F(STRING, name) F(NUMBER, total)

// See bare/vocabulary.h. It has a function or a name, and its subject is a number and maybe a text.
#define TALLY_FIELDS(F) \
    F(TRACK, track) F(NUMBER, kind) F(FUNCTION, function) F(STRING, name) F(STRING, subject) \
    F(STACK, stack) F(NUMBER, number) \
    F(NUMBER, values[TALLY_VALUES]) \
    /* signed: the change of its live bytes, or its time in faults, while its process grew */ \
    F(NUMBER, growth)

// One process's I/O on one path; see bare/vocabulary.h. The stack is the one that took longest.
#define FILE_FIELDS(F) \
    F(TRACK, track) F(STRING, path) F(STRING, mount) F(STRING, file_system) F(STACK, stack) \
    F(NUMBER, values[FILE_KEPT_VALUES])

// Code that causal experiments can speed up, in the function around `address`. A location's first
// item has its figures, over this run and the earlier ones in its folder.
#define PLACE_FIELDS(F) \
    F(STRING, location) F(MODULE, module) F(NUMBER, address) F(NUMBER, tier) \
    /* a location that has all its time, and no other; it stands in for this one */ \
    F(STRING, same_as) \
    F(NUMBER, time_ns) F(NUMBER, tried) F(DOUBLE, gain_sum) F(DOUBLE, speedup_sum)

// A baseline has no speed-up. A whole run is in no pair. The duration is virtual.
#define EXPERIMENT_FIELDS(F) \
    F(STRING, location) F(NUMBER, speedup_pct) F(NUMBER, pair) \
    /* when the location first ran; 0 if in an earlier run */ \
    F(NUMBER, known_ns) \
    F(NUMBER, start_ns) F(NUMBER, duration_ns) F(NUMBER, delay_ns) F(NUMBER, selected_samples)

// A progress point during an experiment: the time that its visits took, or their latencies.
#define VISITS_FIELDS(F) \
    F(EXPERIMENT, experiment) F(FUNCTION, point) F(NUMBER, is_latency) F(NUMBER, leads) \
    F(NUMBER, count) F(NUMBER, time_ns)

// The operations of one name on one queue that one stack launched. Their delays are from launch to
// start, where known.
#define WORK_FIELDS(F) \
    F(TRACK, track) F(FUNCTION, function) F(NUMBER, kind) \
    F(NUMBER, count) F(NUMBER, total_ns) F(NUMBER, min_ns) F(NUMBER, max_ns) \
    F(DOUBLE, squared_deviations) F(NUMBER, bytes) F(NUMBER, delayed_count) F(NUMBER, delay_ns) \
    F(STACK, stack) F(NUMBER, flags)

// One track's waits of one kind at one stack, that one track ended; see capture/wait.h.
#define WAITING_FIELDS(F) \
    F(TRACK, track) F(STACK, stack) F(NUMBER, kind) F(TRACK, waker) \
    F(NUMBER, count) F(NUMBER, waited_ns) F(NUMBER, unfinished_ns)

// The last fault of a process, or where a rank exited with a failure. That has no signal.
#define FAULT_FIELDS(F) \
    F(TRACK, track) F(NUMBER, tid) F(NUMBER, ns) F(STACK, stack) F(NUMBER, signal) \
    /* the signal's si_code, si_addr, and si_pid if that is another process */ \
    F(NUMBER, code) F(NUMBER, address) F(NUMBER, sender_pid) \
    /* it had no handler, or its handler ended the process */ \
    F(NUMBER, is_fatal)

// These four hold a snapshot; snapshot/snapshot.h explains their fields.
#define SNAPSHOT_FIELDS(F) \
    F(NUMBER, kind) F(NUMBER, ns) F(NUMBER, calendar_ns) F(NUMBER, request)

#define STATE_FIELDS(F) \
    F(NUMBER, pid) F(NUMBER, tid) F(NUMBER, rank) F(NUMBER, ranks) F(NUMBER, track) \
    F(STRING, program) F(STRING, name) F(NUMBER, activity) F(NUMBER, flags) F(NUMBER, kind) \
    F(STRING, call) F(STRING, object) F(NUMBER, address) F(NUMBER, since_ns) \
    F(NUMBER, progress_ns) F(STACK, stack)

#define TARGET_FIELDS(F) \
    F(STATE, state) F(NUMBER, role) F(NUMBER, pid) F(NUMBER, tid) F(NUMBER, first_rank) \
    F(NUMBER, rank_count) F(NUMBER, has_ended)

#define PUBLISHED_FIELDS(F) \
    F(NUMBER, pid) F(NUMBER, tid) F(NUMBER, kind) F(NUMBER, flags) F(STRING, name) F(STRING, text) \
    F(NUMBER, peer) F(NUMBER, tag) F(NUMBER, group) F(NUMBER, number) F(NUMBER, since_ns)

enum detail_kind {
    DETAIL_NONE,        // only what overlaps a stretch around it has events
    DETAIL_WITHOUT_MPI, // calls of MPI are tallied, and have no slices
    DETAIL_CHOSEN,      // kept for what happened in it, so it stands for no other time
};

// A time whose events are not simply all there. It has no end while it lasts.
#define DETAIL_FIELDS(F) \
    F(NUMBER, kind) F(NUMBER, start_ns) F(NUMBER, end_ns)

// One track's calls of one function that have no node of their own; see sums/rare_calls.h.
#define RARE_FIELDS(F) \
    F(TRACK, track) F(FUNCTION, function) F(NUMBER, calls) F(NUMBER, total_ns) F(NUMBER, self_ns) \
    F(NUMBER, finished_calls) F(NUMBER, finished_ns) F(NUMBER, min_ns) F(NUMBER, max_ns) \
    F(DOUBLE, squared_deviations)

// A verdict that was given while the job ran; see snapshot/verdict.h. It has no end if the recorder
// never saw the job go on.
#define STALL_FIELDS(F) \
    F(NUMBER, kind) F(NUMBER, start_ns) F(NUMBER, end_ns) F(STRING, subject) F(STRING, message) \
    F(STRING, advice) F(STRING, function) F(STRING, file) F(NUMBER, line)

// X(KIND, type), in the order of their codes in a capture.
#define ITEM_KINDS(X) \
    X(MODULE, module) X(FUNCTION, function) X(FRAME, frame) X(LOCATION, location) \
    X(STACK, stack) X(TRACK, track) X(COUNTER, counter) X(NODE, node) \
    X(WEIGHT, weight) X(COVERAGE, coverage) X(FACT, fact) X(NOTE, note) \
    X(AMOUNT, amount) X(TALLY, tally) X(FILE, file) X(PLACE, place) \
    X(EXPERIMENT, experiment) X(VISITS, visits) X(WORK, work) X(WAITING, waiting) \
    X(FAULT, fault) X(SNAPSHOT, snapshot) X(STATE, state) X(TARGET, target) \
    X(PUBLISHED, published) X(DETAIL, detail) X(RARE, rare) \
    X(STALL, stall)
// clang-format on

#define ITEM_KIND_NAME(kind, type) ITEM_##kind,
enum item_kind { ITEM_KINDS(ITEM_KIND_NAME) ITEM_KIND_COUNT };

#define ITEM_MEMBER(what, name) uint64_t name;
#define ITEM_STRUCTURE(kind, type) \
    struct type##_item {           \
        kind##_FIELDS(ITEM_MEMBER) \
    };
ITEM_KINDS(ITEM_STRUCTURE)
