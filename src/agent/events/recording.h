// Starts and stops recording when the program asks for it.
#pragma once
#include "bare/compiler.h"

// For the calling thread, or for its whole process.
void recording_switch(bool on, bool whole_process);
