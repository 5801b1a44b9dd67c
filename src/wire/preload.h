// Getting the agent into a new program: whether it can load there, and the environment that does
// it.
//
// Our variables surround the program's own, which stay untouched and in order. The loader obeys
// the last LD_PRELOAD and sanitizers the first ASAN_OPTIONS, so that is where ours go.
#pragma once
#include "wire/session.h"

#define PRELOAD_ENDPOINT_VARIABLE "KYMO_AGENT_ENDPOINT="

enum loadable {
    LOADABLE,
    LOADABLE_NO_FILE, // the exec will fail
    LOADABLE_STATIC,
    LOADABLE_OTHER_MACHINE,
    LOADABLE_OTHER_LIBC,
    LOADABLE_PRIVILEGED,
    LOADABLE_UNREADABLE,
    LOADABLE_AGENT_UNREADABLE,
    LOADABLE_OTHER_RECORDER,
    LOADABLE_SANDBOXED,
    LOADABLE_ONLY_LISTED,
    LOADABLE_KINDS,
};

// Follows `#!` lines. An empty path means the file `dir_fd` itself.
enum loadable preload_check(int dir_fd, const char *path, const char *agent_path);

// Whether the loader will only look at the program and list its libraries, as it does for ldd.
bool preload_is_listed(const char *path, char *const *arguments, char *const *env);

// The value of the first `name` ("NAME=") in `env`, or NULL.
const char *preload_find(char *const *env, const char *name);

size_t preload_env_bytes(char *const *env, const char *agent_path);
char **preload_env_build(void *memory, char *const *env, const char *agent_path,
                         const struct endpoint *endpoint);

// Takes our variables out of the start-up environment, in place. False if they are not there.
// The calling thread learns from them which seccomp filters it is under.
bool preload_env_remove(char **env, struct endpoint *endpoint);
