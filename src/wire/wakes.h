// What the agents of a node share to tell who ended a wait. It follows the control page, and a
// process touches only the few pages of it that it uses.
#pragma once
#include "arch/cpu.h"
#include "wire/waits.h"

// Inode numbers count up, so a pair keeps its entries until this many more have been made.
#define SOCKET_PEERS 16384u

struct wake_tables {
    // Threads that wait on conditions which are shared between processes.
    __attribute__((aligned(CPU_CACHE_LINE_BYTES))) uint32_t shared_waiters;
    __attribute__((aligned(CPU_CACHE_LINE_BYTES))) struct stamp stamps[STAMPS];
    uint64_t socket_peers[SOCKET_PEERS]; // a socket's inode, above that of its pair's other end
};
