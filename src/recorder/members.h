// The `kymo run` of each rank that shares this recorder. Each stays connected until it has the
// result.
#pragma once
#include "recorder/state.h"

// Takes over `fd`.
void members_admit(struct recorder *recorder, int fd, int rank);
void members_hear(struct recorder *recorder);
// Whether all have ended, and no more are expected.
bool members_are_done(const struct recorder *recorder);
// The connection of the first rank, which is to deliver the result; -1 if it is on another node.
int members_leader(const struct recorder *recorder);
// Tells them that the result is there.
void members_dismiss(struct recorder *recorder);
