// Records a program and its descendants into one capture, until the last of them has ended.
#pragma once
#include "base/error.h"
#include "recorder/timebase.h"
#include "settings/settings.h"
#include "wire/preload.h"

enum recording_mode { RECORD_LAUNCHED, RECORD_ATTACHED, RECORD_STANDALONE, RECORD_SHARED };

struct recording {
    enum recording_mode mode;
    const struct settings *settings;
    const char *command;
    char *capture_path;
    int capture_fd, listener; // the recorder takes these over
    struct ticket ticket;
    struct timebase time;
    int root_pid;
    const char *root_path; // of a launched program
    enum loadable root_verdict;
    bool is_launched_rank;
    // A recorder that the ranks on a node share has no first process, but members.
    const char *job;
    uint64_t members; // how many are expected

    // Becomes readable when the first process has ended, or when it is time to detach. May be -1.
    // Before that, whoever attaches sends a byte once the agent is in place.
    int control_fd;
    // Called once, when all about the first process can be read. If descendants go on, so does the
    // recording. `fd` leads to whoever is to deliver the result, or is -1.
    void (*on_result)(const struct recording *recording, int fd, const struct error *error,
                      bool goes_on);
    void *context;
};

// Starts the clock, makes the ticket and the socket unless it was given them, and creates the
// capture in `folder`.
MUST_USE struct error *recording_prepare(struct recording *recording,
                                         const struct settings *settings, const char *folder);

// Meant for a process of its own: it takes over signals and resource limits.
void recorder_run(const struct recording *recording);

// Asks the recorder at that socket to write out all that it has, and waits for it.
void recorder_request_flush(const char *socket_name);
