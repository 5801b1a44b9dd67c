#include "sources/io/channel_waits.h"

#include <errno.h>

#include "sources/waits/processes.h"

// A file that was opened by its path is almost never a pipe, and most are read only a few times. So
// the kernel is asked at the first write, the first slow call, or after this many reads.
#define MOST_UNSEEN_READS 16
// A transfer of at most this much takes 2 microseconds only if it sleeps, wakes or is preempted.
#define SMALL_TRANSFER_BYTES 512
// A small write of under 10 microseconds has woken its reader, and has not waited for a free page.
#define QUICK_ANSWERS_PER_MS 100
// In a stamp's detail, which otherwise is when the call ended.
#define CALL_IN_PROGRESS UINT64_MAX

static enum wait_kind kind_of(const struct channel_use *use)
{
    static const uint8_t kinds[][2] = {
        [CHANNEL_UNSEEN] = {WAIT_UNKNOWN, WAIT_UNKNOWN},
        [CHANNEL_STORAGE] = {WAIT_STORAGE, WAIT_STORAGE},
        [CHANNEL_DEVICE] = {WAIT_OUTSIDE, WAIT_OUTSIDE},
        [CHANNEL_TIMER] = {WAIT_SLEEP, WAIT_UNKNOWN},
        [CHANNEL_SIGNALS] = {WAIT_UNKNOWN, WAIT_UNKNOWN},
        [CHANNEL_PROCESS] = {WAIT_CHILD, WAIT_UNKNOWN},
        [CHANNEL_PIPE] = {WAIT_PIPE_READ, WAIT_PIPE_WRITE},
        [CHANNEL_SOCKET] = {WAIT_SOCKET_READ, WAIT_SOCKET_WRITE},
        [CHANNEL_EVENTFD] = {WAIT_EVENTFD_READ, WAIT_EVENTFD_WRITE},
    };
    return (enum wait_kind)kinds[use->channel->type][use->writes];
}

static uint64_t object_of(const struct channel *channel)
{
    return channel->type == CHANNEL_EVENTFD || channel->type == CHANNEL_PROCESS ? channel->incoming
           : channel_is_stream(channel)                                         ? channel->inode
                                                                                : 0;
}

static uint64_t own_key(const struct channel_use *use)
{
    return use->writes ? key_of(KEY_DATA, use->channel->outgoing)
                       : key_of(KEY_SPACE, use->channel->incoming);
}

static struct stamp stamp_of_other_end(const struct channel_use *use)
{
    uint64_t number = use->writes ? use->channel->outgoing : use->channel->incoming;
    return number ? stamp_find(key_of(use->writes ? KEY_SPACE : KEY_DATA, number))
                  : (struct stamp){0};
}

bool channel_expect(const struct channel_use *use, struct wait_report *wait)
{
    struct channel *channel = use->channel;
    wait->kind = WAIT_UNKNOWN;
    if (!channel)
        return false;
    if (channel->is_unconnected || (channel->type == CHANNEL_UNSEEN &&
                                    (use->writes || ++channel->unseen_reads > MOST_UNSEEN_READS)))
        channel_look_at(channel, use->fd);
    wait->kind = kind_of(use);
    wait->object = object_of(channel);
    return channel_is_stream(channel);
}

void channel_stamp_begin(const struct channel_use *use, const struct wait_report *wait)
{
    stamp_write(own_key(use), wake_at(wait->start_ticks), CALL_IN_PROGRESS);
}

void channel_stamp_end(const struct channel_use *use, const struct wait_report *wait)
{
    stamp_set_detail(own_key(use), wait->end_ticks);
}

static uint64_t file_lock_key(uint64_t inode)
{
    return key_of(KEY_FILE_LOCK, inode);
}

void channel_stamp_close(struct channel *channel)
{
    if (channel->was_locked)
        stamp_now(file_lock_key(channel->inode));
    if (!channel_is_stream(channel))
        return;
    struct wake wake = wake_now();
    for (int writes = 0; writes < 2; writes++)
        stamp_write(own_key(&(struct channel_use){.channel = channel, .writes = writes}), wake, 0);
}

// A call that began before the wait can end it too: a large write is read piece by piece.
static struct wake wake_during(struct stamp stamp, const struct wait_report *wait)
{
    if (stamp.wake.ticks >= wait->start_ticks)
        return stamp.wake;
    if (stamp.detail < wait->start_ticks)
        return (struct wake){0};
    return (struct wake){.thread = stamp.wake.thread, .ticks = MIN(stamp.detail, wait->end_ticks)};
}

static bool explain_stream(const struct channel_use *use, struct wait_report *wait, bool has_ended)
{
    struct stamp stamp = stamp_of_other_end(use);
    struct wake wake = wake_during(stamp, wait);
    // Of a network's sockets, only one that has been stamped has its other end in the job.
    if (has_ended && (stamp.wake.thread || use->channel->type == CHANNEL_PIPE)) {
        // Only the last close ends a stream. Forked children close their copies long before.
        struct wake exit = wake_of_last_exit(wait);
        if (!wake.thread || (exit.ticks > wake.ticks && exit.ticks <= wait->end_ticks))
            wake = exit;
    }
    if (wake.thread) {
        wait->wake = wake;
        return true;
    }
    bool is_long = wait->end_ticks - wait->start_ticks > agent.options.ticks_per_ms;
    wait->kind = is_long || !stamp.wake.thread ? WAIT_OUTSIDE : WAIT_UNKNOWN;
    return false;
}

bool channel_explain(const struct channel_use *use, struct wait_report *wait, bool has_ended)
{
    struct channel *channel = use->channel;
    if (!channel)
        return false;
    if (wait->end_ticks - wait->start_ticks > agent.options.ticks_per_ms / SHORTEST_TIMERS_PER_MS)
        channel_look_at(channel, use->fd);
    wait->kind = channel->type == CHANNEL_UNSEEN ? WAIT_STORAGE : kind_of(use);
    wait->object = object_of(channel);
    if (channel->type == CHANNEL_SIGNALS)
        wait_explain_signal(wait);
    else if (channel->type == CHANNEL_PROCESS)
        wait->wake = wake_of_exit((int)channel->incoming, wait);
    else if (channel_is_stream(channel))
        return explain_stream(use, wait, has_ended);
    return wait->wake.thread;
}

// Both ends of a busy stream are in their calls at once, and one that wakes the other may be
// preempted by it. The kernel is asked only where the times leave a doubt.
static bool has_waited(const struct wait_report *wait, bool writes, long result)
{
    bool is_short =
        wait->end_ticks - wait->start_ticks < agent.options.ticks_per_ms / SHORTEST_TIMERS_PER_MS;
    bool came_meanwhile = wait->wake.ticks < wait->end_ticks;
    if (!writes && result <= SMALL_TRANSFER_BYTES && came_meanwhile)
        return true;
    if (writes && result <= SMALL_TRANSFER_BYTES &&
        wait->end_ticks - wait->start_ticks < agent.options.ticks_per_ms / QUICK_ANSWERS_PER_MS)
        return false;
    return (came_meanwhile || !is_short || !writes) && wait_has_slept(wait, writes);
}

void channel_account(const struct channel_use *uses, size_t count, struct wait_report *wait,
                     long result)
{
    int error = result < 0 ? errno : 0;
    bool may_have_waited = !error || error == EPIPE || error == ECONNRESET, is_explained = false;
    const struct channel_use *use = uses;
    for (; may_have_waited && use < uses + count; use++)
        if ((is_explained = channel_explain(use, wait, error || (!result && !use->writes))))
            break;
    bool is_for_track = wait_is_for_track(wait->kind);
    if (error == EINTR) {
        wait->kind = WAIT_UNKNOWN;
        wait_explain_signal(wait);
    } else if (error == EAGAIN && is_for_track) {
        wait->kind = wait_has_timed_out(wait) ? WAIT_TIMEOUT : WAIT_UNKNOWN;
    } else if (is_for_track && !(is_explained && has_waited(wait, use->writes, result))) {
        wait->kind = WAIT_UNKNOWN;
        wait->wake = (struct wake){0};
    }
    blocking_account(wait);
}

// Those who ask for the lock stamp it too, but its release comes later.
long file_lock_call(const struct hook *hook, const long *words, struct channel *channel,
                    struct wait_report *wait)
{
    channel_look_at(channel, (int)words[0]);
    channel->was_locked = true;
    wait->kind = WAIT_FILE_LOCK;
    wait->object = channel->inode;
    stamp_now(file_lock_key(wait->object));
    long result;
    if (!blocking_call_timed(hook, words, wait, &result))
        return result;
    struct wake wake = stamp_read(file_lock_key(wait->object), wait->start_ticks + 1);
    bool is_long =
        wait->end_ticks - wait->start_ticks > agent.options.ticks_per_ms / SHORTEST_TIMERS_PER_MS;
    if ((int)result < 0 || !(wake.thread || is_long) || !wait_has_slept(wait, false))
        wait->kind = WAIT_UNKNOWN;
    else
        wait->wake = wake.thread ? wake : wake_of_last_exit(wait);
    blocking_account(wait);
    return result;
}
