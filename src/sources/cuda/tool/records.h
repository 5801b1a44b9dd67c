// Reads CUPTI's activity records, in kymo's buffers and in the program's.
#pragma once
#include "bare/compiler.h"

#define API_NAME "cuda"

void records_take(uint8_t *buffer, size_t size);
// How many pieces of work have come without times so far.
uint64_t records_untimed(void);
// The program has given CUPTI a clock of its own, in any unit. NULL is CUPTI's own again.
void records_use_clock(uint64_t (*read)(void));
