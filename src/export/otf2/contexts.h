// Regions, and the tree of calling contexts that traced calls and samples share. OTF2 allows no
// plain ENTER beside a sample, but gives one for each traced call to a reader that asks for it.
#pragma once
#include "export/otf2/archive.h"

// Ids count from 1, so 0 is the root of all, which OTF2 calls undefined.
struct otf2_context {
    uint32_t parent, region, depth;
};

struct otf2_contexts {
    struct otf2_archive *archive;
    VEC(struct otf2_context) nodes;
    id_vec frame_names; // by region: the string by which its frame is found on a stack
    struct map regions, places, children, paradigms;
    struct map by_function; // of the present capture
    id_vec frames;
};

void otf2_contexts_begin(struct otf2_contexts *contexts, struct otf2_archive *archive);
void otf2_contexts_free(struct otf2_contexts *contexts);
// For when the archive's capture has changed.
void otf2_contexts_forget_functions(struct otf2_contexts *contexts);
void otf2_define_paradigm(struct otf2_contexts *contexts, OTF2_Paradigm paradigm);

// These give a child of `parent`: a traced function, or a region that the program does not have.
uint32_t otf2_context_of_call(struct otf2_contexts *contexts, uint32_t parent, uint32_t function);
uint32_t otf2_context_named(struct otf2_contexts *contexts, uint32_t parent, const char *name);
// What a device does has no parent.
uint32_t otf2_context_of_work(struct otf2_contexts *contexts, uint32_t function,
                              uint64_t operation_kind, const char *api);
// Continues `parent` with the frames of a stack that lie below it, and above any of `callee`. If
// `with_line` is given, it gets the twin of the result that has the innermost frame's line.
uint32_t otf2_context_of_stack(struct otf2_contexts *contexts, uint32_t parent, uint64_t stack,
                               uint32_t callee, uint32_t *with_line);
// How many of its innermost nodes `context` does not share with `other`.
uint32_t otf2_context_novelty(const struct otf2_contexts *contexts, uint32_t context,
                              uint32_t other);

static inline OTF2_CallingContextRef otf2_context_ref(uint32_t context)
{
    return context - 1;
}
