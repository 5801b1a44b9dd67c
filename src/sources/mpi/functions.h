// The functions of MPI that are hooked. X(name, roles, traits) is one; XX is also its MPI 4 twin
// with large counts. Each letter of `roles` says what an argument is, and - that it does not
// matter.
//
//   c w f  a communicator, window or file     C W F  where a new one goes     x y z  one to free
//   b n t  the buffer, count and type to send       v  counts, one for each partner     u  types
//   B N T  the same to receive                      V                                   U
//   d g    destination and tag         s h  source and tag         r  root
//   R      where a request goes        S  where statuses go        l  a flag that says "done"
//   k q    a number of requests, and those          i  where the index goes
//   o I    how many are done, and which
//   m      where a matched message goes             M  such a message
#pragma once

enum mpi_trait {
    MPI_IS_LARGE = 1 << 0,
    MPI_PERSISTS = 1 << 1,
    MPI_PROBES = 1 << 2,
    MPI_POLLS = 1 << 3, // returns at once; runs of failures are folded
    MPI_STARTS = 1 << 4,
    MPI_FREES_REQUEST = 1 << 5,
    MPI_INITIALIZES = 1 << 6,
    MPI_FINALIZES = 1 << 7,
    MPI_COLLECTIVE = 1 << 8,
    MPI_NEEDS_ALL = 1 << 9, // no member can finish before all have begun, if data flows at all
    MPI_FROM_ROOT = 1 << 10,
    MPI_TO_ROOT = 1 << 11,
    MPI_SENDS_EACH = 1 << 12, // the count is for each partner
    MPI_GETS_EACH = 1 << 13,
    MPI_MIRRORS = 1 << 14, // the same count and type describe what is received
    MPI_NEIGHBORS = 1 << 15,
    MPI_SCATTERS_SUM = 1 << 16, // it receives its own share of what it sends
    MPI_COPIES = 1 << 17,       // the new communicator is not usable yet, and is like the old
    MPI_ABORTS = 1 << 18,
};

// clang-format off
#define MPI_SENDS(X, XX, Name, name) \
    XX(Name, "-ntdgc", 0) XX(I##name, "-ntdgcR", 0) XX(Name##_init, "-ntdgcR", MPI_PERSISTS)

#define MPI_COLLECTIVES(Y, Name, name, roles, traits) \
    Y(Name, roles, MPI_COLLECTIVE | (traits)) Y(I##name, roles "R", MPI_COLLECTIVE | (traits)) \
    Y(Name##_init, roles "-R", MPI_COLLECTIVE | MPI_PERSISTS | (traits))

#define MPI_FILE_ACCESS(X, XX, verb, data) \
    XX(File_##verb, "f-" data, 0) XX(File_##verb##_at, "f--" data, 0) \
    XX(File_##verb##_shared, "f-" data, 0) XX(File_i##verb##_shared, "f-" data, 0) \
    XX(File_i##verb, "f-" data, 0) XX(File_i##verb##_at, "f--" data, 0) \
    XX(File_##verb##_all, "f-" data, MPI_COLLECTIVE) XX(File_##verb##_at_all, "f--" data, MPI_COLLECTIVE) \
    XX(File_i##verb##_all, "f-" data, 0) XX(File_i##verb##_at_all, "f--" data, 0) \
    XX(File_##verb##_ordered, "f-" data, MPI_COLLECTIVE) \
    XX(File_##verb##_all_begin, "f-" data, 0) X(File_##verb##_all_end, "", 0) \
    XX(File_##verb##_at_all_begin, "f--" data, 0) X(File_##verb##_at_all_end, "", 0) \
    XX(File_##verb##_ordered_begin, "f-" data, 0) X(File_##verb##_ordered_end, "", 0)

#define MPI_FUNCTIONS(X, XX) \
    X(Init, "", MPI_INITIALIZES) X(Init_thread, "", MPI_INITIALIZES) \
    X(Finalize, "", MPI_FINALIZES | MPI_COLLECTIVE) X(Abort, "c", MPI_ABORTS) \
    \
    MPI_SENDS(X, XX, Send, send) MPI_SENDS(X, XX, Bsend, bsend) \
    MPI_SENDS(X, XX, Ssend, ssend) MPI_SENDS(X, XX, Rsend, rsend) \
    XX(Recv, "---shcS", 0) XX(Irecv, "---shcR", 0) XX(Recv_init, "---shcR", MPI_PERSISTS) \
    XX(Sendrecv, "-ntdg---shcS", 0) XX(Sendrecv_replace, "-ntdgshcS", 0) \
    XX(Isendrecv, "-ntdg-NTshcR", 0) XX(Isendrecv_replace, "-ntdgshcR", MPI_MIRRORS) \
    X(Probe, "shcS", MPI_PROBES) X(Iprobe, "shclS", MPI_PROBES | MPI_POLLS) \
    X(Mprobe, "shcmS", MPI_PROBES) X(Improbe, "shclmS", MPI_PROBES | MPI_POLLS) \
    XX(Mrecv, "---MS", 0) XX(Imrecv, "---MR", 0) \
    X(Psend_init, "", 0) X(Precv_init, "", 0) X(Pready, "", 0) X(Pready_range, "", 0) \
    X(Pready_list, "", 0) X(Parrived, "--l", MPI_POLLS) \
    X(Start, "q", MPI_STARTS) X(Startall, "kq", MPI_STARTS) \
    X(Wait, "qS", 0) X(Waitall, "kqS", 0) X(Waitany, "kqiS", 0) X(Waitsome, "kqoIS", 0) \
    X(Test, "qlS", MPI_POLLS) X(Testall, "kqlS", MPI_POLLS) X(Testany, "kqilS", MPI_POLLS) \
    X(Testsome, "kqoIS", MPI_POLLS) X(Request_get_status, "-l", MPI_POLLS) \
    X(Request_get_status_all, "--l", MPI_POLLS) X(Request_get_status_any, "---l", MPI_POLLS) \
    X(Request_get_status_some, "--o", MPI_POLLS) X(Buffer_flush, "", 0) X(Comm_flush_buffer, "", 0) \
    XX(Comm_attach_buffer, "", 0) XX(Comm_detach_buffer, "", 0) \
    X(Request_free, "q", MPI_FREES_REQUEST) X(Cancel, "", 0) \
    X(Grequest_start, "", 0) X(Grequest_complete, "", 0) XX(Buffer_attach, "", 0) XX(Buffer_detach, "", 0) \
    \
    MPI_COLLECTIVES(X, Barrier, barrier, "c", MPI_NEEDS_ALL) \
    MPI_COLLECTIVES(XX, Bcast, bcast, "-ntrc", MPI_FROM_ROOT | MPI_MIRRORS) \
    MPI_COLLECTIVES(XX, Reduce, reduce, "--nt-rc", MPI_TO_ROOT | MPI_MIRRORS) \
    MPI_COLLECTIVES(XX, Allreduce, allreduce, "--nt-c", MPI_NEEDS_ALL | MPI_MIRRORS) \
    MPI_COLLECTIVES(XX, Scan, scan, "--nt-c", MPI_MIRRORS) \
    MPI_COLLECTIVES(XX, Exscan, exscan, "--nt-c", MPI_MIRRORS) \
    MPI_COLLECTIVES(XX, Reduce_scatter, reduce_scatter, "--vt-c", MPI_SCATTERS_SUM) \
    MPI_COLLECTIVES(XX, Reduce_scatter_block, reduce_scatter_block, "--nt-c", MPI_SENDS_EACH | MPI_SCATTERS_SUM) \
    MPI_COLLECTIVES(XX, Gather, gather, "bnt-NTrc", MPI_TO_ROOT | MPI_GETS_EACH) \
    MPI_COLLECTIVES(XX, Gatherv, gatherv, "bnt-V-Trc", MPI_TO_ROOT) \
    MPI_COLLECTIVES(XX, Scatter, scatter, "-ntBNTrc", MPI_FROM_ROOT | MPI_SENDS_EACH) \
    MPI_COLLECTIVES(XX, Scatterv, scatterv, "-v-tBNTrc", MPI_FROM_ROOT) \
    MPI_COLLECTIVES(XX, Allgather, allgather, "bnt-NTc", MPI_NEEDS_ALL | MPI_GETS_EACH) \
    MPI_COLLECTIVES(XX, Allgatherv, allgatherv, "bnt-V-Tc", 0) \
    MPI_COLLECTIVES(XX, Alltoall, alltoall, "bnt-NTc", MPI_NEEDS_ALL | MPI_SENDS_EACH | MPI_GETS_EACH) \
    MPI_COLLECTIVES(XX, Alltoallv, alltoallv, "bv-t-V-Tc", 0) \
    MPI_COLLECTIVES(XX, Alltoallw, alltoallw, "bv-u-V-Uc", 0) \
    MPI_COLLECTIVES(XX, Neighbor_allgather, neighbor_allgather, "-nt-NTc", MPI_NEIGHBORS | MPI_GETS_EACH) \
    MPI_COLLECTIVES(XX, Neighbor_allgatherv, neighbor_allgatherv, "-nt-V-Tc", MPI_NEIGHBORS) \
    MPI_COLLECTIVES(XX, Neighbor_alltoall, neighbor_alltoall, "-nt-NTc", MPI_NEIGHBORS | MPI_SENDS_EACH | MPI_GETS_EACH) \
    MPI_COLLECTIVES(XX, Neighbor_alltoallv, neighbor_alltoallv, "-v-t-V-Tc", MPI_NEIGHBORS) \
    MPI_COLLECTIVES(XX, Neighbor_alltoallw, neighbor_alltoallw, "-v-u-V-Uc", MPI_NEIGHBORS) \
    \
    X(Comm_rank, "", 0) X(Comm_size, "", 0) X(Comm_remote_size, "", 0) X(Comm_test_inter, "", 0) \
    X(Comm_group, "", 0) X(Comm_remote_group, "", 0) X(Comm_compare, "", 0) \
    X(Comm_dup, "cC", MPI_COLLECTIVE) X(Comm_dup_with_info, "c-C", MPI_COLLECTIVE) \
    X(Comm_idup, "cCR", MPI_COLLECTIVE | MPI_COPIES) X(Comm_idup_with_info, "c-CR", MPI_COLLECTIVE | MPI_COPIES) \
    X(Comm_split, "c--C", MPI_COLLECTIVE) X(Comm_split_type, "c---C", MPI_COLLECTIVE) \
    X(Comm_create, "c-C", MPI_COLLECTIVE) X(Comm_create_group, "c--C", 0) X(Comm_create_from_group, "----C", 0) \
    X(Intercomm_create, "c----C", MPI_COLLECTIVE) X(Intercomm_merge, "c-C", MPI_COLLECTIVE) \
    X(Intercomm_create_from_groups, "-------C", 0) X(Comm_free, "x", 0) X(Comm_disconnect, "x", 0) \
    X(Comm_spawn, "", 0) X(Comm_spawn_multiple, "", 0) X(Comm_get_parent, "", 0) X(Comm_accept, "", 0) \
    X(Comm_connect, "", 0) X(Comm_join, "", 0) X(Open_port, "", 0) X(Close_port, "", 0) \
    X(Comm_set_name, "", 0) X(Comm_get_name, "", 0) X(Comm_set_info, "", 0) X(Comm_get_info, "", 0) \
    X(Comm_set_attr, "", 0) X(Comm_get_attr, "", 0) X(Comm_delete_attr, "", 0) X(Comm_create_keyval, "", 0) \
    X(Comm_free_keyval, "", 0) X(Comm_create_errhandler, "", 0) X(Comm_set_errhandler, "", 0) \
    X(Comm_get_errhandler, "", 0) X(Comm_call_errhandler, "", 0) \
    X(Cart_create, "c----C", MPI_COLLECTIVE) X(Cart_sub, "c-C", MPI_COLLECTIVE) X(Graph_create, "c----C", MPI_COLLECTIVE) \
    X(Dist_graph_create, "c-------C", MPI_COLLECTIVE) X(Dist_graph_create_adjacent, "c--------C", MPI_COLLECTIVE) \
    X(Cart_coords, "", 0) X(Cart_get, "", 0) X(Cart_map, "", 0) X(Cart_rank, "", 0) X(Cart_shift, "", 0) \
    X(Cartdim_get, "", 0) X(Dims_create, "", 0) X(Topo_test, "", 0) X(Graph_get, "", 0) X(Graph_map, "", 0) \
    X(Graph_neighbors, "", 0) X(Graph_neighbors_count, "", 0) X(Graphdims_get, "", 0) \
    X(Dist_graph_neighbors, "", 0) X(Dist_graph_neighbors_count, "", 0) \
    X(Group_compare, "", 0) X(Group_difference, "", 0) X(Group_excl, "", 0) X(Group_free, "", 0) \
    X(Group_incl, "", 0) X(Group_intersection, "", 0) X(Group_range_excl, "", 0) X(Group_range_incl, "", 0) \
    X(Group_rank, "", 0) X(Group_size, "", 0) X(Group_translate_ranks, "", 0) X(Group_union, "", 0) \
    X(Info_create, "", 0) X(Info_delete, "", 0) X(Info_dup, "", 0) X(Info_free, "", 0) X(Info_get, "", 0) \
    X(Info_get_nkeys, "", 0) X(Info_get_nthkey, "", 0) X(Info_get_valuelen, "", 0) X(Info_set, "", 0) \
    XX(Op_create, "", 0) X(Op_free, "", 0) X(Op_commutative, "", 0) XX(Reduce_local, "", 0) \
    XX(Pack, "", 0) XX(Unpack, "", 0) XX(Pack_size, "", 0) XX(Pack_external, "", 0) XX(Unpack_external, "", 0) \
    XX(Pack_external_size, "", 0) X(Alloc_mem, "", 0) X(Free_mem, "", 0) \
    \
    XX(Win_create, "----cW", MPI_COLLECTIVE) XX(Win_allocate, "---c-W", MPI_COLLECTIVE) \
    XX(Win_allocate_shared, "---c-W", MPI_COLLECTIVE) X(Win_create_dynamic, "-cW", MPI_COLLECTIVE) \
    X(Win_free, "y", MPI_COLLECTIVE) X(Win_fence, "-w", MPI_COLLECTIVE) X(Win_attach, "", 0) X(Win_detach, "", 0) \
    X(Win_post, "--w", 0) X(Win_start, "--w", 0) X(Win_complete, "w", 0) X(Win_wait, "w", 0) X(Win_test, "-l", MPI_POLLS) \
    X(Win_lock, "-d-w", 0) X(Win_unlock, "dw", 0) X(Win_lock_all, "-w", 0) X(Win_unlock_all, "w", 0) \
    X(Win_flush, "dw", 0) X(Win_flush_local, "dw", 0) X(Win_flush_all, "w", 0) X(Win_flush_local_all, "w", 0) \
    X(Win_sync, "w", 0) X(Win_get_group, "", 0) XX(Win_shared_query, "", 0) \
    XX(Put, "-ntd---w", 0) XX(Rput, "-ntd---w", 0) XX(Get, "-NTd---w", 0) XX(Rget, "-NTd---w", 0) \
    XX(Accumulate, "-ntd----w", 0) XX(Raccumulate, "-ntd----w", 0) \
    XX(Get_accumulate, "-nt-NTd----w", 0) XX(Rget_accumulate, "-nt-NTd----w", 0) \
    X(Fetch_and_op, "--td--w", MPI_MIRRORS) X(Compare_and_swap, "---td-w", MPI_MIRRORS) \
    \
    X(File_open, "c---F", MPI_COLLECTIVE) X(File_close, "z", MPI_COLLECTIVE) X(File_delete, "", 0) \
    X(File_sync, "f", MPI_COLLECTIVE) X(File_set_view, "f", MPI_COLLECTIVE) X(File_set_size, "f", MPI_COLLECTIVE) \
    X(File_preallocate, "f", MPI_COLLECTIVE) X(File_set_atomicity, "f", MPI_COLLECTIVE) X(File_set_info, "f", 0) \
    X(File_seek, "f", 0) X(File_seek_shared, "f", 0) X(File_get_size, "f", 0) X(File_get_group, "", 0) \
    MPI_FILE_ACCESS(X, XX, read, "NT") MPI_FILE_ACCESS(X, XX, write, "nt")
// clang-format on
