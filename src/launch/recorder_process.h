// Runs the recorder as a process of its own, which can outlive the command that started it.
#pragma once
#include "launch/process/child.h"
#include "launch/run_folder.h"
#include "recorder/recorder.h"

struct recorder_process {
    struct recording recording;
    const struct launch *launch;
    struct run_folder folder;
    const struct rank_info *rank_info; // of a rank; else NULL
    int pid;
    int control_fd; // readable when the result is there
};

// Makes the folder, the capture and the socket for the recording's mode. Free it even on failure.
MUST_USE struct error *recorder_process_prepare(struct recorder_process *recorder,
                                                const struct launch *launch, const char *program);
MUST_USE struct error *recorder_process_start(struct recorder_process *recorder);
// Asks the recorder to finish, waits for it, and writes the results. Failures are logged.
void recorder_process_finish(struct recorder_process *recorder);
// The same after a command has run, whose status nothing here may change.
void recorder_process_finish_after(struct recorder_process *recorder, const struct child *child);
// Says what went wrong, if the recorder's result tells of anything.
void recorder_process_log_result(const char *result);
// A launcher may kill the first rank at any time, so a shared recorder writes the results that this
// rank has not confirmed.
enum confirmation { CONFIRMS_SUMMARY = 1, CONFIRMS_FILES = 2 };
void recorder_process_confirm(int fd, uint8_t confirmations);
// Kills the recorder, and leaves nothing on disk.
void recorder_process_cancel(struct recorder_process *recorder);
void recorder_process_free(struct recorder_process *recorder);
