// The messages, collectives and communicators of the whole job.
//
// OTF2's readers match records by their order, so one whose partner is missing would put all later
// ones out of step. All are therefore counted first, and only the complete ones are written.
#pragma once
#include "export/otf2/contexts.h"
#include "export/otf2/mpi_calls.h"

struct otf2_messages {
    struct otf2_archive *archive;
    // Ranks that the export lacks are skipped, so a rank is known by its index among the others.
    number_vec locations; // by index
    struct map indices;   // by rank, from 1
    struct map lacking;   // by id: how many of its parties have not been counted
    struct map channels;  // the communicators of those outside MPI_COMM_WORLD
    struct map communicator_ids;
    VEC(number_vec) members; // of those communicators, as indices
    struct map places;       // by communicator and index: its number there, from 1
};

// In the order of ranks.
void otf2_messages_add_rank(struct otf2_messages *messages, uint64_t rank, uint32_t location);
void otf2_messages_count(struct otf2_messages *messages, const struct otf2_record *record,
                         uint64_t rank);
// Once all are counted.
void otf2_messages_number_members(struct otf2_messages *messages);
// False if it is left out.
bool otf2_messages_write(struct otf2_messages *messages, const struct otf2_record *record,
                         uint64_t rank, struct otf2_stamp stamp);
void otf2_messages_define(struct otf2_messages *messages, struct otf2_contexts *contexts);
void otf2_messages_free(struct otf2_messages *messages);
