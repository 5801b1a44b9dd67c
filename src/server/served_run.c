#include "server/served_run.h"

#include <malloc.h>
#include <time.h>

#include "analysis/waits/clocks.h"
#include "base/log.h"
#include "base/units.h"

// Each opening makes the recorders flush, so it should not come much more often than a person
// looks.
#define LEAST_PAUSE_NS (2 * NS_PER_S)
// Following may take a fifth of a core, which the job may be sharing.
#define PAUSE_PER_WORK 4

struct opening *served_run_hold(struct served_run *served)
{
    pthread_mutex_lock(&served->lock);
    struct opening *opening = served->current;
    opening->holders++;
    pthread_mutex_unlock(&served->lock);
    return opening;
}

void served_run_release(struct served_run *served, struct opening *opening)
{
    pthread_mutex_lock(&served->lock);
    bool is_last = !--opening->holders;
    pthread_mutex_unlock(&served->lock);
    if (!is_last)
        return;
    if (opening->kept)
        opening->close_kept(opening->kept);
    run_close(&opening->captures);
    free(opening);
}

static struct error *open_and_swap(struct served_run *served, bool aligns)
{
    SCOPED(run_close) capture_vec captures = {0};
    TRY(served->opener.open(&captures, served->opener.paths));
    if (aligns)
        clocks_align(&captures);
    struct opening *opening = NEW(struct opening), *old = served->current;
    *opening = (struct opening){.captures = captures,
                                .run = run_of(&captures),
                                .number = old ? old->number + 1 : 0,
                                .is_aligned = aligns || captures.count < 2,
                                .holders = 1};
    captures = (capture_vec){0};
    VEC_EACH (capture, opening->run)
        opening->is_running |= capture->being_recorded;
    pthread_mutex_lock(&served->lock);
    served->current = opening;
    pthread_mutex_unlock(&served->lock);
    if (old)
        served_run_release(served, old);
    // Aligning reads a chunk of every rank at once, and malloc would keep all that.
    malloc_trim(0);
    return NULL;
}

struct error *served_run_open(struct served_run *served)
{
    pthread_mutex_init(&served->lock, NULL);
    return open_and_swap(served, false);
}

void served_run_follow(struct served_run *served)
{
    bool has_failed = false;
    for (uint64_t work_ns = 0; served->current->is_running || !served->current->is_aligned;) {
        uint64_t pause_ns = MAX(LEAST_PAUSE_NS, PAUSE_PER_WORK * work_ns);
        if (served->current->is_running || has_failed)
            nanosleep(&(struct timespec){.tv_sec = (time_t)(pause_ns / NS_PER_S)}, NULL);
        uint64_t start_ns = now_ns();
        struct error *error = open_and_swap(served, true);
        work_ns = now_ns() - start_ns;
        if (error && !has_failed)
            log_message("%s; the page shows the run as it was", error->message);
        has_failed = error;
        error_free(error);
    }
}
