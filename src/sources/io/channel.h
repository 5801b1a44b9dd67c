// What a descriptor is as something to wait on, and how its two ends find each other's stamps.
//
// Each direction of a pipe, socket or eventfd has a number, which is the same in every process.
#pragma once
#include "sources/waits/stamps.h"

enum channel_type {
    CHANNEL_UNSEEN, // the kernel has not been asked yet
    CHANNEL_STORAGE,
    CHANNEL_DEVICE, // or whatever else only the outside world ends a wait on
    CHANNEL_TIMER,
    CHANNEL_SIGNALS,
    CHANNEL_PROCESS, // `incoming` is its pid
    CHANNEL_PIPE,
    CHANNEL_SOCKET,
    CHANNEL_EVENTFD,
};

struct channel {
    uint8_t type;
    uint8_t unseen_reads;
    bool is_unconnected; // a socket that must be looked at again
    bool was_locked;
    uint64_t inode;
    uint64_t incoming, outgoing;
};

static ALWAYS_INLINE bool channel_is_stream(const struct channel *channel)
{
    return channel->type >= CHANNEL_PIPE;
}

// `status` is the descriptor's. What is known already is kept, if it is still the same socket.
struct stat;
void channel_identify(struct channel *channel, int fd, const struct stat *status);
// Asks the kernel, unless all is known.
void channel_look_at(struct channel *channel, int fd);
// The number of the listener, or of the socket for datagrams, at this address; 0 if it is unknown.
struct sockaddr;
uint64_t channel_at_address(const struct sockaddr *address, size_t size);
void channel_note_pair(int first_fd, int second_fd);
