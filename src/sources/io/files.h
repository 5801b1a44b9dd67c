// Knows which file a descriptor or a path stands for, and keeps each file's totals.
//
// A descriptor is looked up in /proc when it is opened or first used, which covers dup, chdir, fork
// and exec alike, and is forgotten when it is closed.
#pragma once
#include "agent/events/spans.h"
#include "agent/events/tally.h"
#include "agent/state.h"
#include "sources/io/channel.h"

struct descriptor {
    struct wire_tally *file; // NULL if it is not known; its name is the path
    uint64_t candidate;      // its key, if that is the row of its folder's other files
    uint32_t epoch;
    uint32_t renames; // how many the job had made when the path was read
    bool has_position;
    bool is_shared; // others may move its position, or it appends
    uint64_t position;
    uint64_t transferred_to; // where the last read or write ended
    struct channel channel;
};

// Set from a vfork or posix_spawn until the parent next does I/O.
DECLARE_THREAD_FIELD(bool, may_be_vfork_child);

// NULL if the thread is not recorded, or is a child on its parent's memory.
struct thread *io_thread_slowly(void);

static ALWAYS_INLINE struct thread *io_thread(void)
{
    struct thread *thread = thread_recorded();
    return LIKELY(thread && !*may_be_vfork_child(thread)) ? thread : io_thread_slowly();
}

// NULL if it is not open.
struct descriptor *descriptor_find(struct thread *thread, int fd);
// These give NULL also where I/O is not recorded, since nothing then tells of a close.
struct channel *channel_find(int fd);
struct channel *channel_if_known(int fd);
// `given` is what it was opened by, from the current folder; or NULL.
struct descriptor *descriptor_opened(struct thread *thread, int fd, const char *given,
                                     bool appends);
void descriptor_forget(int fd);
// After something that may have closed any of them, or shared their positions with a child.
void descriptors_forget_all(void);
// After a rename, every process of the job reads the path of each descriptor again when it next
// uses it.
void descriptors_note_rename(void);
// After the file has been given this path. Only one that had none, as with O_TMPFILE, takes it.
void descriptor_note_link(struct thread *thread, int fd, int dir_fd, const char *path);
// The file position. The kernel is asked for it if others may have moved it.
uint64_t descriptor_position(struct descriptor *descriptor, int fd);

// `path` must be readable. Symbolic links in it are not followed.
struct wire_tally *file_at(struct thread *thread, int dir_fd, const char *path);

// The key of the file that this thread has last looked up; see other_files.h.
uint64_t file_last_candidate(void);
