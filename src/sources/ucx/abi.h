// What kymo reads of UCP's binary interface. Its structures only grow at their end, and a mask says
// which fields are set.
#pragma once
#include "bare/compiler.h"

enum { UCS_OK = 0, UCS_INPROGRESS = 1, UCS_ERR_LAST = -100 };

// A status is one byte, and the rest of its register may hold anything.
static inline int ucx_status(long result)
{
    return (int)sign_extend((uint8_t)result, 8);
}

// A call that does not block gives an error, 0 if it is done already, or else a request.
static inline bool ucx_is_error(long result)
{
    return result < 0 && result >= UCS_ERR_LAST;
}

enum { DATATYPE_CONTIGUOUS = 0, DATATYPE_VECTOR = 2, DATATYPE_CLASS_BITS = 3 };

struct ucx_vector {
    const void *buffer;
    uint64_t bytes;
};

struct ucx_message_info {
    uint64_t tag, bytes;
};

enum {
    OPERATION_HAS_DATATYPE = 1 << 3,
    OPERATION_HAS_FLAGS = 1 << 4,
    OPERATION_HAS_REPLY = 1 << 5,
    OPERATION_NEEDS_REQUEST = 1 << 16, // even if it is done at once
};
#define STREAM_WAITS_FOR_ALL 1

// ucp_request_param_t
struct ucx_operation {
    uint32_t mask, flags;
    const void *request, *callback;
    uint64_t datatype;
};

enum { ENDPOINT_HAS_ADDRESS = 1 << 0, ENDPOINT_HAS_SOCKET = 1 << 4, ENDPOINT_HAS_CLIENT = 1 << 6 };

// ucp_ep_params_t
struct ucx_endpoint_parameters {
    uint64_t mask;
    const void *address;
    uint32_t error_mode;
    const void *error_handler, *error_argument, *user_data;
    uint32_t flags;
    const struct sockaddr *socket;
    uint32_t socket_bytes;
    const void *client;
};

#define WORKER_HAS_ADDRESS 2

// ucp_worker_attr_t
struct ucx_worker_attributes {
    uint64_t mask;
    uint32_t thread_mode, address_flags;
    const void *address;
};

// In the mask of a query: the worker's id for its address, or the client's socket for its request.
#define QUERY_FIRST_FIELD 1
