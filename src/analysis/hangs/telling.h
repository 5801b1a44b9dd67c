// A verdict while it is being put into words.
#pragma once
#include <ctype.h>
#include <stdio.h>

#include "analysis/hangs/chain.h"
#include "analysis/hangs/words.h"

struct telling {
    const struct chain *chain;
    const struct wait_graph *graph;
    const struct job *job;
    struct verdict *verdict;
    struct buffer text;
    uint32_t named; // the thread that the last sentence had as its subject
};

static inline const struct rank_wait *rank_wait_of(const struct wait_graph *graph, uint32_t thread)
{
    const struct edge *edge = wait_graph_next(graph, thread);
    return edge && edge->rank_wait ? &graph->rank_waits.items[edge->rank_wait] : NULL;
}

static inline size_t begin_sentence(struct telling *telling)
{
    buffer_print(&telling->text, "%s", telling->text.count ? " " : "");
    return telling->text.count;
}

static inline void end_sentence(struct telling *telling, size_t start)
{
    buffer_print(&telling->text, ".");
    telling->text.items[start] = (uint8_t)toupper(telling->text.items[start]);
}

static inline void set_text(char *place, size_t size, const char *text)
{
    snprintf(place, size, "%s", text ? text : "");
}

#define SET_TEXT(array, text) set_text(array, sizeof(array), text)

static inline void set_place(struct telling *telling, uint32_t thread)
{
    struct shown_frame site = site_of_thread(telling->job, thread);
    SET_TEXT(telling->verdict->function, site.name);
    SET_TEXT(telling->verdict->file, site.file);
    telling->verdict->line = site.line;
}

// For the thread whose wait has the cause CAUSE_MISMATCH.
void tell_mismatch(struct telling *telling, uint32_t thread, const struct rank_wait *wait);
