// A filter that was set before kymo started cannot be read back, so its effect is found by trial.
#pragma once

// If this process is under seccomp, makes each call that kymo needs in a child, and from then on
// refuses those that killed it. Calls that merely fail are harmless.
void seccomp_learn_by_trial(void);
// The name of a refused call that `kymo run` cannot do without, or NULL.
const char *seccomp_missing_call(void);
