// A launcher that cancels a job kills all its processes as soon as one has gone. So the kymo of
// each other rank stays until the first rank's has printed the summary. They know of it by a socket
// that it holds, and never accepts a connection on.
#pragma once
#include "launch/ranks/rank_info.h"
#include "wire/session.h"

// A socket's name that only this job's ranks on this node share. `prefix` has 8 characters.
void job_name_socket(struct endpoint *endpoint, const char *prefix,
                     const struct rank_info *rank_info, const char *output);

// The descriptor for the first rank to hold; negative on failure.
int first_rank_announce(const struct rank_info *rank_info, const char *output);
// Returns once the first rank has closed that, or after some seconds.
void first_rank_await(const struct rank_info *rank_info, const char *output);
