// What is to be recorded, and where to: all that a command prepares before the recorder starts.
#pragma once
#include "base/error.h"
#include "capture/snapshot/verdict.h"
#include "recorder/core/timebase.h"
#include "settings/settings.h"
#include "wire/preload.h"

enum recording_mode { RECORD_LAUNCHED, RECORD_ATTACHED, RECORD_STANDALONE, RECORD_SHARED };

struct recording {
    enum recording_mode mode;
    const struct settings *settings;
    const char *command;
    char *capture_path;
    int capture_fd, listener; // the recorder takes these over
    int unnamed_fd; // unless 0, a file to be the capture, which the caller will link to its path
    struct endpoint endpoint;
    struct timebase time;
    int root_pid;
    const char *root_path; // of a launched program
    enum loadable root_verdict;
    bool is_launched_rank;
    // Until attaching is complete. Ranks would otherwise be seen waiting for those that kymo stops.
    bool starts_paused;
    // A recorder that the ranks on a node share has no first process. Each rank connects to it.
    const char *job;
    uint64_t local_ranks; // how many are expected

    // Becomes readable when the first process has ended, or when it is time to detach. May be -1.
    // Before that, whoever attaches sends what attach/news.h describes.
    int control_fd;
    // Called once, when all about the first process can be read. If descendants go on, so does the
    // recording. `fd` leads to whoever is to deliver the result, or is -1.
    void (*on_result)(const struct recording *recording, int fd, const struct error *error,
                      bool goes_on);
    // May be NULL. For a reader, and at the end, the capture must be at its path after this.
    void (*before_flush)(const struct recording *recording, bool is_for_reader);
    // May be NULL. Called in a child of the recorder, at most once in each period, while a wait has
    // lasted `least_ns`. It fills in `verdict` if it has told the user that the job is stuck.
    void (*judge)(const struct recording *recording, uint64_t least_ns, uint64_t period_ns,
                  struct verdict *verdict);
    void *context;
};

// Starts the clock, makes the endpoint and the socket unless it was given them, and creates the
// capture in `folder`.
MUST_USE struct error *recording_prepare(struct recording *recording,
                                         const struct settings *settings, const char *folder);
