// Why a job is stuck. The recorder has it made by a process of its own, so it holds no pointers.
#pragma once
#include "bare/compiler.h"

// Captures hold these numbers, so the list only grows at its end.
enum verdict_kind {
    VERDICT_NONE,
    VERDICT_HANG,     // all that is stuck waits for one thread, or for what has gone
    VERDICT_DEADLOCK, // threads wait for each other
};

struct verdict {
    enum verdict_kind kind;
    uint64_t start_ns;            // by the witness's clock
    uint64_t stuck_ns;            // for how long
    int witness_pid, witness_tid; // a stuck thread of the node that has asked; 0 if it has none
    char subject[256], message[4096], advice[256];
    char function[1024], file[1024]; // of the place to look at; empty if there is none
    uint64_t line;
};

static inline const char *verdict_kind_name(enum verdict_kind kind)
{
    return kind == VERDICT_DEADLOCK ? "deadlock" : "hang";
}

// The nodes of a job share only the run's folder, so they agree by files in it.

// Whether no node has judged within the period. Then it is this one's turn.
bool verdict_turn_take(const char *capture_path, uint64_t period_ns);
// Leaves the next judgement to any node.
void verdict_turn_remove(const char *capture_path);
// Writes `text` as verdict.txt, or for a later hang as verdict-2.txt and so on. Gives the path, or
// NULL if another node has written this hang's verdict. The caller frees it.
char *verdict_write_once(const char *capture_path, const char *text, uint64_t stuck_ns);
