#include "sources/opencl/tool/devices.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "sources/gpu/tool/memory.h"
#include "sources/opencl/tool/opencl.h"

struct known_handle {
    struct known_handle *next;
    long handle;
    const struct device *device;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_handle *handles;

static void unlock(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(NULL, NULL, unlock);
}

static void ask_address(long handle, struct device_facts *facts)
{
    uint32_t pci[4];
    struct {
        uint32_t type;
        uint8_t unused[17], bus, slot, function;
    } amd;
    if (!ASK(GetDeviceInfo, handle, DEVICE_PCI_BUS_INFO, pci)) {
        if (!ASK(GetDeviceInfo, handle, DEVICE_TOPOLOGY_AMD, amd) || amd.type != TOPOLOGY_IS_PCI)
            return;
        memcpy(pci, (uint32_t[]){0, amd.bus, amd.slot, amd.function}, sizeof pci);
    }
    facts->has_pci = true;
    facts->domain = pci[0];
    facts->bus = pci[1];
    facts->slot = pci[2];
    facts->function = pci[3];
}

// The parts of a device share its address.
static const struct device *identify(long handle, unsigned number)
{
    char model[256] = "";
    uint8_t uuid[UUID_BYTES];
    long parent = 0;
    struct device_facts facts = {.runtime = "OpenCL", .number = number, .model = model};
    (void)ASK(GetDeviceInfo, handle, DEVICE_NAME, model);
    (void)ASK(GetDeviceInfo, handle, DEVICE_PARENT, parent);
    facts.uuid = ASK(GetDeviceInfo, handle, DEVICE_UUID, uuid) ? uuid : NULL;
    facts.is_partition = parent || strstr(model, " MIG ");
    ask_address(handle, &facts);
    return device_intern(&facts);
}

const struct device *device_of_handle(long handle)
{
    unsigned count = 0;
    pthread_mutex_lock(&lock);
    struct known_handle *known = handles;
    for (; known && known->handle != handle; known = known->next)
        count++;
    const struct device *device = known ? known->device : identify(handle, count);
    if (!known && (known = malloc(sizeof *known))) {
        *known = (struct known_handle){.next = handles, .handle = handle, .device = device};
        handles = known;
    }
    pthread_mutex_unlock(&lock);
    return device;
}

// NULL if it has several, among which the driver moves memory as it likes.
static const struct device *device_of_context(long context)
{
    long handle;
    return ASK(GetContextInfo, context, CONTEXT_DEVICES, handle) ? device_of_handle(handle) : NULL;
}

void devices_add_object(long object)
{
    uint64_t flags = 0;
    size_t bytes = 0;
    long context = 0, whole = 0;
    if (!object || !ASK(GetMemObjectInfo, object, MEM_SIZE, bytes) ||
        !ASK(GetMemObjectInfo, object, MEM_FLAGS, flags) ||
        !ASK(GetMemObjectInfo, object, MEM_CONTEXT, context) ||
        (ASK(GetMemObjectInfo, object, MEM_ASSOCIATED_OBJECT, whole) && whole))
        return;
    memory_allocated(flags & MEM_ALLOC_HOST_PTR ? MEMORY_PINNED : MEMORY_DEVICE,
                     device_of_context(context), (uint64_t)object, 1, bytes);
}

void devices_add_shared_memory(long context, uint64_t address, uint64_t bytes)
{
    if (address)
        memory_allocated(MEMORY_MANAGED, device_of_context(context), address, bytes, bytes);
}
