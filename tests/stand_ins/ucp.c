// UCP's endpoints to sockets, without opening one. With PROGRAM it is a program that uses them.
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

struct ucp_conn_request {
    struct sockaddr_in client;
};

#ifndef PROGRAM
ucs_status_t ucp_conn_request_query(ucp_conn_request_h request, ucp_conn_request_attr_t *attributes)
{
    if (attributes->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR)
        memcpy(&attributes->client_address, &request->client, sizeof request->client);
    return UCS_OK;
}

// The real one frees the request.
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *given, ucp_ep_h *endpoint)
{
    static char endpoints[8], *next = endpoints;
    if (given->field_mask & UCP_EP_PARAM_FIELD_CONN_REQUEST)
        memset(given->conn_request, 0, sizeof *given->conn_request);
    *endpoint = (ucp_ep_h)next++;
    return worker ? UCS_ERR_INVALID_PARAM : UCS_OK;
}

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h endpoint, const void *buffer, size_t count,
                                     const ucp_request_param_t *parameters)
{
    return endpoint && buffer && count < 100 && parameters ? NULL
                                                           : UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
}
#else
static void talk(ucp_ep_params_t place, size_t bytes)
{
    ucp_ep_h endpoint;
    ucp_request_param_t plain = {0}, generic = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                                .datatype = 0x1000 | UCP_DATATYPE_GENERIC};
    if (ucp_ep_create(NULL, &place, &endpoint) ||
        ucp_stream_send_nbx(endpoint, "", bytes, &plain) ||
        ucp_stream_send_nbx(endpoint, "", 1, &generic) ||
        !ucp_stream_send_nbx(endpoint, "", 100, &plain))
        exit(1);
}

int main(void)
{
    struct sockaddr_in v4 = {AF_INET, htons(13337), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_in6 v6 = {AF_INET6, htons(80), 0, IN6ADDR_LOOPBACK_INIT, 0};
    struct ucp_conn_request request = {v4};
    ucp_ep_params_t server = {.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR};
    server.sockaddr = (ucs_sock_addr_t){(struct sockaddr *)&v4, sizeof v4};
    talk(server, 4);
    server.sockaddr = (ucs_sock_addr_t){(struct sockaddr *)&v6, sizeof v6};
    talk(server, 6);
    talk((ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = &request},
         9);
    return 0;
}
#endif
