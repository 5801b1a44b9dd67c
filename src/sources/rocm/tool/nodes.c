#include "sources/rocm/tool/nodes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_NODES 256u
#define FUNCTION_BITS 7u

struct node {
    uint64_t simd_count, location, domain, unique_id, render_minor;
};

// False past the last node. That of a GPU which the job was not given is empty.
static bool read_node(unsigned number, struct node *node)
{
    static const char *const keys[] = {"simd_count", "location_id", "domain", "unique_id",
                                       "drm_render_minor"};
    uint64_t *const values[] = {&node->simd_count, &node->location, &node->domain, &node->unique_id,
                                &node->render_minor};
    char text[128];
    *node = (struct node){0};
    snprintf(text, sizeof text, "/sys/class/kfd/kfd/topology/nodes/%u/properties", number);
    FILE *file = number < MAX_NODES ? fopen(text, "re") : NULL;
    if (!file)
        return number < MAX_NODES && (errno == EPERM || errno == EACCES);
    while (fgets(text, sizeof text, file))
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            const char *rest = text_after(text, keys[i]);
            if (rest && *rest == ' ')
                *values[i] = strtoull(rest, NULL, 10);
        }
    fclose(file);
    return true;
}

// The driver tells the parts of a divided GPU apart by the function in their address.
static bool is_partition(unsigned number, const struct node *node)
{
    struct node other;
    for (unsigned i = 0; read_node(i, &other); i++)
        if (i != number && other.simd_count && other.domain == node->domain &&
            (other.location | FUNCTION_BITS) == (node->location | FUNCTION_BITS))
            return true;
    return false;
}

// Only some GPUs have it.
static const char *read_model(const struct node *node, char *model, int size)
{
    snprintf(model, (size_t)size, "/sys/class/drm/renderD%" PRIu64 "/device/product_name",
             node->render_minor);
    FILE *file = fopen(model, "re");
    if (!file || !fgets(model, size, file))
        *model = '\0';
    if (file)
        fclose(file);
    model[strcspn(model, "\n")] = '\0';
    return *model ? model : NULL;
}

static const struct device *describe(unsigned number, const char *model)
{
    struct device_facts facts = {.runtime = "ROCm node", .number = number, .model = model};
    struct node node;
    char own_model[96];
    uint8_t uuid[UUID_BYTES] = {0};
    if (!read_node(number, &node) || !node.simd_count)
        return device_intern(&facts);
    facts.model = model && *model ? model : read_model(&node, own_model, sizeof own_model);
    facts.has_pci = true;
    facts.is_partition = is_partition(number, &node);
    facts.domain = (unsigned)node.domain;
    facts.bus = node.location >> 8 & 0xff;
    facts.slot = node.location >> 3 & 0x1f;
    facts.function = facts.is_partition ? 0 : node.location & FUNCTION_BITS;
    // Partitions may share their GPU's id, so their own number comes before it.
    uuid[0] = (node.location & FUNCTION_BITS) + 1;
    for (size_t i = 0; i < sizeof node.unique_id; i++)
        uuid[facts.is_partition + i] = (uint8_t)(node.unique_id >> (56 - 8 * i));
    facts.uuid = uuid;
    return device_intern(&facts);
}

const struct device *node_device(unsigned node, const char *model)
{
    static const struct device *known[MAX_NODES];
    const struct device *device = node < MAX_NODES ? LOAD(known[node]) : NULL;
    if (device)
        return device;
    int error = errno;
    device = describe(node, model);
    errno = error;
    if (node < MAX_NODES)
        STORE(known[node], device);
    return device;
}

const struct device *node_device_at(const char *address)
{
    struct node node;
    char own[64];
    for (unsigned i = 0; read_node(i, &node); i++) {
        snprintf(own, sizeof own, "%04x:%02x:%02x.%x", (unsigned)node.domain,
                 (unsigned)node.location >> 8 & 0xff, (unsigned)node.location >> 3 & 0x1f,
                 (unsigned)node.location & FUNCTION_BITS);
        if (node.simd_count && text_equal(own, address))
            return node_device(i, NULL);
    }
    return NULL;
}

bool node_is_open_to_us(unsigned number)
{
    struct node node;
    char path[64];
    if (!read_node(number, &node) || !node.simd_count)
        return false;
    snprintf(path, sizeof path, "/dev/dri/renderD%" PRIu64, node.render_minor);
    return access("/dev/kfd", R_OK | W_OK) == 0 && access(path, R_OK | W_OK) == 0;
}
