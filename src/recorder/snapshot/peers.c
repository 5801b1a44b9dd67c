#include "recorder/snapshot/peers.h"

#include <sys/stat.h>

#include "bare/text.h"
#include "base/files.h"
#include "recorder/snapshot/system_calls.h"

// All the jobs of a parallel make share one pipe, and naming each tells nothing.
#define MOST_PEERS 64

struct peer {
    int pid;
    size_t next; // its place in the list, plus one
};

// For each key, a list of processes.
struct peer_lists {
    struct map firsts;
    VEC(struct peer) peers;
};

static void peer_add(struct peer_lists *lists, uint64_t key, int pid)
{
    size_t first = map_get(&lists->firsts, key);
    if (first && lists->peers.items[first - 1].pid == pid)
        return;
    VEC_PUSH(lists->peers, {.pid = pid, .next = first});
    map_put(&lists->firsts, key, lists->peers.count);
}

static void peer_lists_free(struct peer_lists *lists)
{
    map_free(&lists->firsts);
    VEC_FREE(lists->peers);
}

static void add_process(struct thread_state *state, enum target_role role, int pid)
{
    VEC_EACH (target, state->targets)
        if (target->pid == pid)
            return;
    VEC_PUSH(state->targets, {.role = role, .pid = pid});
}

// False if there are too many.
static bool add_listed(struct thread_state *state, enum target_role role,
                       const struct peer_lists *lists, uint64_t key, size_t most)
{
    for (size_t place = map_get(&lists->firsts, key); place;
         place = lists->peers.items[place - 1].next) {
        if (state->targets.count == most)
            return false;
        add_process(state, role, lists->peers.items[place - 1].pid);
    }
    return true;
}

// The link's own mode tells how the descriptor was opened.
static void read_pipe_ends(struct process_look *look)
{
    SCOPED_MEMORY char *folder = text_format("/proc/%d/fd", look->pid);
    SCOPED(text_vec_free) text_vec links = folder_list(folder);
    look->pipe_ends.count = 0;
    VEC_EACH (link, links) {
        SCOPED_MEMORY char *name =
            descriptor_name(look->pid, (int)strtol(text_base_name(*link), NULL, 10));
        struct stat status;
        if (!name || !(text_after(name, "pipe:") || *name == '/') || lstat(*link, &status) < 0)
            continue;
        if (status.st_mode & S_IRUSR)
            VEC_PUSH(look->pipe_ends, pipe_end_named(name, false));
        if (status.st_mode & S_IWUSR)
            VEC_PUSH(look->pipe_ends, pipe_end_named(name, true));
    }
    look->knows_pipe_ends = true;
}

static void list_pipe_ends(struct peer_lists *lists, const process_look_vec *looks)
{
    VEC_EACH (look, *looks) {
        if (!(*look)->knows_pipe_ends)
            read_pipe_ends(*look);
        VEC_EACH (end, (*look)->pipe_ends)
            peer_add(lists, *end, (*look)->pid);
    }
}

// If no process of the job has the other end of one of the pipes, the wait may end at any time.
static void find_other_ends(struct thread_state *state, const struct open_wait *wait,
                            const struct peer_lists *lists)
{
    VEC_EACH (end, wait->other_ends) {
        if (!map_get(&lists->firsts, *end) ||
            !add_listed(state, TARGET_PEER, lists, *end, MOST_PEERS)) {
            state->targets.count = 0;
            return;
        }
    }
}

// A line of /proc/locks names a lock's holder. Those that wait for it follow, each with an arrow.
static void find_file_lock_holder(struct thread_state *state, const char *locks)
{
    SCOPED_MEMORY char *text = text_copy(locks);
    int holder = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *arrow = strstr(line, "->"), *access = strstr(line, "WRITE");
        access = access ? access : strstr(line, "READ");
        int pid = access ? (int)strtol(access + strcspn(access, " "), NULL, 10) : 0;
        if (!arrow)
            holder = pid;
        else if (pid == state->pid && holder > 0)
            add_process(state, TARGET_HOLDER, holder);
    }
}

void peers_find(struct snapshot *snapshot, const process_look_vec *looks)
{
    SCOPED(peer_lists_free) struct peer_lists pipes = {0};
    SCOPED(peer_lists_free) struct peer_lists children = {0};
    SCOPED_BUFFER(locks);
    VEC_EACH (look, *looks)
        peer_add(&children, (uint32_t)(*look)->parent, (*look)->pid);
    bool has_listed_pipes = false;
    VEC_EACH (look, *looks) {
        VEC_EACH (thread, (*look)->threads) {
            const struct open_wait *wait = &thread->wait;
            struct thread_state *state =
                (struct thread_state *)snapshot_find(snapshot, (*look)->pid, thread->tid);
            // A source may have found a wait around this one.
            if (!state || state->kind != wait->kind || state->targets.count)
                continue;
            if (wait->other_ends.count && !EXCHANGE(has_listed_pipes, true))
                list_pipe_ends(&pipes, looks);
            if (wait->other_ends.count)
                find_other_ends(state, wait, &pipes);
            else if (wait->kind == WAIT_CHILD && wait->address && !(*look)->has_own_pid_namespace)
                add_process(state, TARGET_ENDING, (int)wait->address);
            else if (wait->kind == WAIT_CHILD)
                add_listed(state, TARGET_ENDING, &children, (uint32_t)state->pid, SIZE_MAX);
            else if (wait->kind == WAIT_FILE_LOCK &&
                     (locks.count || file_text(&locks, "/proc/locks")))
                find_file_lock_holder(state, buffer_text(&locks));
            state->flags |= state->targets.count > 1 ? STATE_NEEDS_ANY : 0;
        }
    }
}
