// The calls by which a program uses CUPTI itself. The agent hooks them, and libkymo-cuda.so carries
// them out: see tool/sharing.h.
#pragma once
#include "bare/compiler.h"

enum cupti_action {
    ACTION_SUBSCRIBE,
    ACTION_UNSUBSCRIBE,
    ACTION_ENABLE_CALLBACK,
    ACTION_ENABLE_DOMAIN,
    ACTION_ENABLE_DOMAINS,
    ACTION_ASK_CALLBACK,
    ACTION_SET_BUFFERS,
    ACTION_ENABLE_KIND,
    ACTION_DISABLE_KIND,
    ACTION_ENABLE_CALL_RECORD,
    ACTION_FLUSH,
    ACTION_SET_CLOCK,
    ACTION_CONFIGURE, // allowed only while no kind of activity is enabled
    ACTION_TAKE_OVER, // cannot be combined with kymo's activities
    ACTION_FINALIZE,
};

struct cupti_call {
    enum cupti_action action;
    long a, b, c, d;
    long (*original)(long a, long b, long c, long d);
    uint64_t module_address; // tells copies of CUPTI apart
    const char *module_path; // empty for the main program
};

typedef long cupti_interceptor(const struct cupti_call *call);
#define CUPTI_INTERCEPTOR "kymo_cupti_intercept"
