// The flags that the successor has added to its run and sample commands.
#pragma once
#include "omnitrace/cli/flags.h"

extern const struct flag successor_flags[], preset_name_flags[];

// Does what those flags say, after all others: a preset only fills in what is still unset.
MUST_USE struct error *successor_flags_apply(const struct flags *flags,
                                             struct omni_invocation *invocation);
// For the flags that print or save something instead of a run. Sets `is_done` if one was given.
MUST_USE struct error *successor_flags_answer(struct flags *flags,
                                              struct omni_invocation *invocation);
