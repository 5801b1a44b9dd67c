// One more flag of RECORD_SAMPLE: the kernel was handling a page fault of the innermost frame.
#pragma once
#include "wire/record.h"

// Apart from the flags that every stack may have.
enum { SAMPLE_IN_FAULT = 1 << 8 };
