// In kymo's place the program would lead the shell's job, so setpgid(0, 0) would not take it out of
// the foreground. Under kymo it does; kymo therefore lends the terminal to the program's group.
#pragma once
#include "bare/compiler.h"

struct terminal {
    int program_pid;
    bool is_shared; // other commands of a pipeline may be in kymo's group
    bool is_polled; // nothing tells of a new group, or of `fg` for a job that is running
    bool is_lent;
};

// Before kymo has children of its own.
void terminal_inspect(struct terminal *terminal);
// Before the program's exec. A foreground job of one command gets its group and the terminal now,
// since a read that comes before the loan fails if SIGTTIN is ignored.
void terminal_begin(struct terminal *terminal, int program_pid);

// Whether the program has a group that, without kymo, would be the one that kymo leads.
bool terminal_program_leads_group(const struct terminal *terminal);
bool terminal_is_with_program(const struct terminal *terminal);
// False unless kymo's group had it and the program leads one.
bool terminal_lend(struct terminal *terminal);
// Lends it if no other command needs it, or if a descendant has stopped for want of it.
void terminal_lend_if_due(struct terminal *terminal);
bool terminal_take_back(struct terminal *terminal);
