#include "sources/gpu/tool/device.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/spinlock.h"
#include "bare/hash.h"

// PyTorch's pools have 32 streams for each of up to four priorities.
#define NAMED_QUEUES 160u
#define SHARED_LANES 16u
#define MOST_DEVICES 64u

struct known_device {
    struct device device;
    struct known_device *next;
    char name[208], id[64];
};

// Names are kept as their hashes.
struct device_tracks {
    uint64_t device;
    unsigned named_count;
    uint64_t named[2 * NAMED_QUEUES];
    struct shared_lane {
        uint64_t queue, end_ns;
        char name[24];
    } lanes[SHARED_LANES];
};

static uint32_t spinlock;
static struct known_device *devices;
static struct device_tracks tracks[MOST_DEVICES];

static void unlock(void)
{
    spinlock = 0;
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(NULL, NULL, unlock);
}

static void describe(struct known_device *known, const struct device_facts *facts)
{
    char pci[32] = "", uuid[2 * UUID_BYTES + 8] = "", part[sizeof uuid + 2] = "";
    if (facts->has_pci)
        snprintf(pci, sizeof pci, "%04x:%02x:%02x.%x", facts->domain, facts->bus & 0xff,
                 facts->slot & 0xff, facts->function & 0xf);
    if (facts->uuid && memcmp(facts->uuid, (const uint8_t[UUID_BYTES]){0}, UUID_BYTES) != 0)
        for (size_t i = 0, at = 0; i < UUID_BYTES; i++)
            at += (size_t)snprintf(uuid + at, sizeof uuid - at,
                                   i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x",
                                   facts->uuid[i]);
    // The whole id is in the name, so devices of one name are the same.
    if (*uuid && (facts->is_partition || !*pci))
        snprintf(part, sizeof part, "%s%s", *pci ? ", " : "", uuid);
    const char *model = facts->model && *facts->model ? facts->model : NULL;
    if (*pci || *uuid)
        snprintf(known->name, sizeof known->name, "%.120s (%s%s)", model ? model : facts->runtime,
                 pci, part);
    else
        snprintf(known->name, sizeof known->name, "%.40s %u%s%.120s", facts->runtime, facts->number,
                 model ? ": " : "", model ? model : "");
    // All runtimes agree on an address, but each may have UUIDs of its own.
    snprintf(known->id, sizeof known->id, "%s",
             *uuid && (facts->is_partition || !*pci) ? uuid : pci);
    known->device = (struct device){.name = known->name, .id = *known->id ? known->id : NULL};
}

const struct device *device_intern(const struct device_facts *facts)
{
    static const struct device unknown = {.name = "GPU"};
    struct known_device *made = calloc(1, sizeof *made), *known;
    if (!made)
        return &unknown;
    describe(made, facts);
    spinlock_acquire(&spinlock);
    for (known = devices;
         known && !(text_equal(known->name, made->name) && text_equal(known->id, made->id));)
        known = known->next;
    if (!known) {
        made->next = devices;
        devices = made;
    }
    spinlock_release(&spinlock);
    if (known)
        free(made);
    return known ? &known->device : &made->device;
}

static uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text)) | 1;
}

static bool has_own_track(struct device_tracks *device, uint64_t queue)
{
    size_t slot = (queue >> 1) % COUNT_OF(device->named);
    while (device->named[slot] && device->named[slot] != queue)
        slot = (slot + 1) % COUNT_OF(device->named);
    if (!device->named[slot] && device->named_count < NAMED_QUEUES) {
        device->named[slot] = queue;
        device->named_count++;
    }
    return device->named[slot];
}

// A queue keeps its lane until another needs it, which takes the one that was idle for longest.
static const char *shared_lane(struct device_tracks *device, uint64_t queue, uint64_t end_ns)
{
    struct shared_lane *lane = device->lanes;
    for (size_t i = 1; i < SHARED_LANES && lane->queue != queue; i++)
        if (device->lanes[i].queue == queue || device->lanes[i].end_ns < lane->end_ns)
            lane = &device->lanes[i];
    if (!lane->queue)
        snprintf(lane->name, sizeof lane->name, "later queues %u",
                 (uint8_t)(lane - device->lanes + 1));
    lane->queue = queue;
    lane->end_ns = MAX(lane->end_ns, end_ns);
    return lane->name;
}

const char *device_track(const struct source_operation *operation, uint64_t start_ns)
{
    uint64_t name = hash_text(operation->device), queue = hash_text(operation->queue);
    struct device_tracks *device = tracks;
    spinlock_acquire(&spinlock);
    while (device < &tracks[MOST_DEVICES - 1] && device->device && device->device != name)
        device++;
    device->device = name;
    const char *track = has_own_track(device, queue)
                            ? operation->queue
                            : shared_lane(device, queue, start_ns + operation->duration_ns);
    spinlock_release(&spinlock);
    return track;
}
