// libgomp is handed a function to run for each region and task. It gets one of our thunks instead,
// which says which function it stands for, so the data that goes with it stays as it is.
#pragma once

#define BODY_THUNKS 4096
#define BODY_THUNK_BYTES 16
