// A failure is a value whose message names the thing and the cause. NULL means success.
#pragma once
#include "base/alloc.h"

// Exit statuses. The last two are those that a shell gives.
enum { STATUS_FAILED = 1, STATUS_USAGE = 2, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

struct error {
    int status; // what kymo exits with
    char *message;
};

NEVER_NULL PRINTF_LIKE(2) struct error *error_with_status(int status, const char *format, ...);
#define error_new(...) error_with_status(STATUS_FAILED, __VA_ARGS__)
#define error_usage(...) error_with_status(STATUS_USAGE, __VA_ARGS__)
// An error whose message ends with strerror(errno).
NEVER_NULL PRINTF_LIKE(1) struct error *error_errno(const char *format, ...);
// Puts a context in front of the message. Passes NULL through.
PRINTF_LIKE(2) struct error *error_wrap(struct error *error, const char *format, ...);
void error_free(struct error *error);

#define TRY(call)                        \
    do {                                 \
        struct error *failure_ = (call); \
        if (failure_)                    \
            return failure_;             \
    } while (0)
