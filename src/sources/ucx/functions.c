#include "sources/ucx/functions.h"

#include "agent/memory.h"
#include "agent/session.h"

// Each letter of `roles` is an argument; see UCX_ROLES. These have no pointers, which every process
// would have to relocate.
static const struct declaration {
    char name[30], roles[8];
    uint8_t action, result, fixed_bytes;
} declarations[] = {
    [UCX_REQUEST_TEST] = {"ucp_request_test", "", UCX_TESTS_REQUEST, GIVES_STATUS},
    [UCX_TAG_PROBE] = {"ucp_tag_probe_nb", "", UCX_PROBES},
    [UCX_ADDRESS_QUERY] = {"ucp_worker_address_query", "", UCX_IS_ONLY_CALLED},
    [UCX_CLIENT_QUERY] = {"ucp_conn_request_query", "", UCX_IS_ONLY_CALLED},
    {"ucp_request_check_status", "", UCX_TESTS_REQUEST, GIVES_STATUS},
    {"ucp_request_is_completed", "", UCX_TESTS_REQUEST},
    {"ucp_tag_recv_request_test", "", UCX_TESTS_REQUEST, GIVES_STATUS},
    {"ucp_stream_recv_request_test", "", UCX_TESTS_STREAM, GIVES_STATUS},
    {"ucp_request_free", "", UCX_FREES_REQUEST},
    {"ucp_request_release", "", UCX_FREES_REQUEST},
    {"ucp_worker_get_address", "", UCX_GIVES_ADDRESS},
    {"ucp_worker_query", "", UCX_DESCRIBES_WORKER},

    {"ucp_init_version", "", UCX_OTHER, GIVES_STATUS},
    {"ucp_cleanup", "", UCX_OTHER},
    {"ucp_worker_create", "", UCX_OTHER, GIVES_STATUS},
    {"ucp_worker_destroy", "", UCX_OTHER},
    {"ucp_mem_map", "", UCX_OTHER, GIVES_STATUS},
    {"ucp_mem_unmap", "", UCX_OTHER, GIVES_STATUS},
    {"ucp_ep_create", "", UCX_CONNECTS, GIVES_STATUS},
    {"ucp_ep_close_nb", "e", UCX_CLOSES, GIVES_REQUEST},
    {"ucp_ep_close_nbx", "e", UCX_CLOSES, GIVES_REQUEST},
    {"ucp_disconnect_nb", "e", UCX_CLOSES, GIVES_REQUEST},
    {"ucp_ep_destroy", "e", UCX_CLOSES},

    {"ucp_worker_progress", "", UCX_PROGRESSES},
    {"ucp_stream_worker_poll", "", UCX_POLLS_STREAMS},
    {"ucp_worker_wait", "", UCX_WAITS, GIVES_STATUS},
    {"ucp_worker_wait_mem", "", UCX_WAITS},
    {"ucp_worker_fence", "", UCX_OTHER, GIVES_STATUS},
    {"ucp_worker_flush", "", UCX_OTHER, GIVES_STATUS},
    {"ucp_worker_flush_nb", "", UCX_OTHER, GIVES_REQUEST},
    {"ucp_worker_flush_nbx", "", UCX_OTHER, GIVES_REQUEST},
    {"ucp_ep_flush", "e", UCX_OTHER, GIVES_STATUS},
    {"ucp_ep_flush_nb", "e", UCX_OTHER, GIVES_REQUEST},
    {"ucp_ep_flush_nbx", "e", UCX_OTHER, GIVES_REQUEST},

    {"ucp_tag_send_nb", "ebndt", UCX_SENDS, GIVES_REQUEST},
    {"ucp_tag_send_nbr", "ebndt", UCX_SENDS, GIVES_STATUS},
    {"ucp_tag_send_nbx", "ebntp", UCX_SENDS, GIVES_REQUEST},
    {"ucp_tag_send_sync_nb", "ebndt", UCX_SENDS, GIVES_REQUEST},
    {"ucp_tag_send_sync_nbx", "ebntp", UCX_SENDS, GIVES_REQUEST},
    {"ucp_tag_recv_nb", "----t", UCX_RECEIVES_TAGGED, GIVES_REQUEST},
    {"ucp_tag_recv_nbr", "----t-r", UCX_RECEIVES_TAGGED, GIVES_STATUS},
    {"ucp_tag_recv_nbx", "---t-p", UCX_RECEIVES_TAGGED, GIVES_REQUEST},
    {"ucp_tag_msg_recv_nb", "----m", UCX_RECEIVES_TAGGED, GIVES_REQUEST},
    {"ucp_tag_msg_recv_nbx", "---mp", UCX_RECEIVES_TAGGED, GIVES_REQUEST},

    {"ucp_stream_send_nb", "ebnd", UCX_SENDS, GIVES_REQUEST},
    {"ucp_stream_send_nbx", "ebnp", UCX_SENDS, GIVES_REQUEST},
    {"ucp_stream_recv_nb", "ebnd-lf", UCX_RECEIVES_STREAM, GIVES_REQUEST},
    {"ucp_stream_recv_nbx", "ebnlp", UCX_RECEIVES_STREAM, GIVES_REQUEST},
    {"ucp_stream_recv_data_nb", "el", UCX_RECEIVES_STREAM, GIVES_REQUEST},

    {"ucp_am_send_nb", "e-bnd", UCX_SENDS, GIVES_REQUEST},
    {"ucp_am_send_nbx", "e--hbnp", UCX_SENDS, GIVES_REQUEST},
    {"ucp_am_recv_data_nbx", "--bnp", UCX_GETS, GIVES_REQUEST},

    {"ucp_put", "ebn", UCX_SENDS, GIVES_STATUS},
    {"ucp_put_nbi", "ebn", UCX_SENDS, GIVES_STATUS},
    {"ucp_put_nb", "ebn", UCX_SENDS, GIVES_REQUEST},
    {"ucp_put_nbx", "ebn--p", UCX_SENDS, GIVES_REQUEST},
    {"ucp_get", "ebn", UCX_GETS, GIVES_STATUS},
    {"ucp_get_nbi", "ebn", UCX_GETS, GIVES_STATUS},
    {"ucp_get_nb", "ebn", UCX_GETS, GIVES_REQUEST},
    {"ucp_get_nbx", "ebn--p", UCX_GETS, GIVES_REQUEST},

    {"ucp_atomic_op_nbx", "e-bn--p", UCX_SWAPS, GIVES_REQUEST},
    {"ucp_atomic_post", "e--n", UCX_SENDS, GIVES_STATUS},
    {"ucp_atomic_fetch_nb", "e---n", UCX_SWAPS, GIVES_REQUEST},
    {"ucp_atomic_add32", "e", UCX_SENDS, GIVES_STATUS, 4},
    {"ucp_atomic_add64", "e", UCX_SENDS, GIVES_STATUS, 8},
    {"ucp_atomic_fadd32", "e", UCX_SWAPS, GIVES_STATUS, 4},
    {"ucp_atomic_fadd64", "e", UCX_SWAPS, GIVES_STATUS, 8},
    {"ucp_atomic_swap32", "e", UCX_SWAPS, GIVES_STATUS, 4},
    {"ucp_atomic_swap64", "e", UCX_SWAPS, GIVES_STATUS, 8},
    {"ucp_atomic_cswap32", "e", UCX_SWAPS, GIVES_STATUS, 4},
    {"ucp_atomic_cswap64", "e", UCX_SWAPS, GIVES_STATUS, 8},
};

static struct table {
    struct hook hooks[COUNT_OF(declarations)];
    struct ucx_function functions[COUNT_OF(declarations)];
} * table;

static void function_make(struct ucx_function *function, const struct declaration *declared)
{
#define UCX_ROLE_LETTER(constant, letter) letter,
    static const char letters[] = {UCX_ROLES(UCX_ROLE_LETTER)};
    text_append(function->name, function->name + sizeof function->name, declared->name);
    for (uint8_t i = 0; declared->roles[i]; i++)
        for (size_t role = 0; role < UCX_ROLE_COUNT; role++)
            if (letters[role] == declared->roles[i])
                function->argument_of[role] = i + 1;
    function->action = declared->action;
    function->result = declared->result;
    function->fixed_bytes = declared->fixed_bytes;
}

void ucx_functions_hook(long (*replacement)(struct hook_call *), const bool *wanted)
{
    if (table)
        return;
    table = sys_map(sizeof *table);
    for (size_t i = 0; table && i < COUNT_OF(declarations); i++) {
        struct hook *hook = &table->hooks[i];
        function_make(&table->functions[i], &declarations[i]);
        hook->name = table->functions[i].name;
        hook->replacement =
            declarations[i].action == UCX_IS_ONLY_CALLED ? NULL : (void *)replacement;
        hook->in_every_copy = true;
        hook->modules = UCX_MODULES;
        hook->wanted = wanted;
        hook->reports = declarations[i].action < UCX_FREES_REQUEST ? wanted : NULL;
    }
    if (!table || !hooks_add(table->hooks, COUNT_OF(declarations)))
        session_note("UCX calls are missing: there is no room for their hooks", "");
}

word_function *ucx_helper(const struct hook_call *call, enum ucx_helper helper)
{
    const struct hook *hook = hook_in_same_copy(call->copy, &table->hooks[helper]);
    return hook ? (word_function *)hook->original : NULL;
}
