// Runs the recorder as a process of its own, which can outlive the command that started it.
#pragma once
#include "cli/runs.h"
#include "recorder/recorder.h"

struct background {
    struct recording recording;
    struct run_folder folder;
    int pid;
    int control_fd; // readable when the result is there
};

// Makes the folder, the capture and the socket for the recording's mode. Free it even on failure.
MUST_USE struct error *background_prepare(struct background *background,
                                          const struct settings *settings, const char *program);
MUST_USE struct error *background_start(struct background *background);
// Asks for the result, and waits for it. Failures are printed.
void background_finish(struct background *background);
// For whoever receives the result of a shared recorder: prints what went wrong; says that the
// summary and exports are done.
void background_tell_result(const char *result);
void background_confirm_delivery(int fd);
// Leaves nothing on disk.
void background_cancel(struct background *background);
void background_free(struct background *background);

// Leaves only standard input, output and error, and `kept`.
void close_other_descriptors(const int *kept, size_t count);
void silence_descriptor(int fd);
