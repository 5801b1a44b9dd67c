// The page that all processes of a job share with the recorder, and the options that agents get.
#pragma once
#include <pthread.h>

#include "base/error.h"
#include "recorder/timebase.h"
#include "settings/settings.h"
#include "wire/causal.h"
#include "wire/session.h"

struct job {
    struct job_page *page;
    int page_fd;
    int wake_fd; // raised when an agent rings the doorbell
    pthread_t doorman;
    bool has_doorman, closing;
    uint64_t busy_until_ns;
};

// The calling thread is the one whose death the agents will notice.
MUST_USE struct error *job_open(struct job *job, uint64_t page_bytes);
// Shows agents signs of life while the recorder does something long, but not for ever.
void job_set_busy(struct job *job, bool busy);
void job_close(struct job *job);

// A sealed, sparse memory file, or -1.
int job_shared_memory(const char *name, uint64_t *size);

uint64_t kernel_tick_ns(void);
// 0 if perf events can trigger samples, or else the error number.
int perf_trigger_error(void);
MUST_USE struct error *job_pack_filters(const struct settings *settings,
                                        struct agent_options *options);
// Sets `*warning`, which the caller frees, if sampling cannot be as asked.
struct agent_options job_agent_options(const struct settings *settings, const struct timebase *time,
                                       char **warning);
