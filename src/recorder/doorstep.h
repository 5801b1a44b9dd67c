// Receives the agents that call at the socket, and the readers that ask for a flush.
#pragma once
#include "recorder/state.h"

void doorstep_receive(struct recorder *recorder);
void doorstep_answer_flushes(struct recorder *recorder);
void doorstep_close(struct recorder *recorder);
