#include "sources/cuda/tool/driver.h"

#include "sources/cuda/tool/cupti.h"

#define MAX_DEVICES 256

static const struct device *devices[MAX_DEVICES];

static void *driver_function(const char *name)
{
    char path[PATH_MAX];
    void *driver = kymo_source_find_library("libcuda.", path, sizeof path)
                       ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
                       : NULL,
         *function = driver ? dlsym(driver, name) : NULL;
    dlerror();
    return function;
}

unsigned driver_major_version(void)
{
    int (*ask)(int *) = (int (*)(int *))driver_function("cuDriverGetVersion"), version = 0;
    return ask && OWN_CALL(ask(&version)) == 0 && version > 0 ? (unsigned)version / 1000
                                                              : NEWEST_CUDA;
}

static bool read_uuid(const char *function, int number, uint8_t uuid[UUID_BYTES])
{
    int (*ask)(uint8_t *, int) = (int (*)(uint8_t *, int))driver_function(function);
    return ask && OWN_CALL(ask(uuid, number)) == 0;
}

static bool read_attribute(int attribute, int number, unsigned *value)
{
    int (*ask)(unsigned *, int, int) =
        (int (*)(unsigned *, int, int))driver_function("cuDeviceGetAttribute");
    return ask && OWN_CALL(ask(value, attribute, number)) == 0;
}

static const struct device *identify(int number)
{
    struct device_facts facts = {.runtime = "CUDA", .number = (unsigned)number};
    char model[128] = "";
    int (*ask_name)(char *, int, int) =
        (int (*)(char *, int, int))driver_function("cuDeviceGetName");
    if (ask_name && OWN_CALL(ask_name(model, sizeof model - 1, number)) == 0 && *model)
        facts.model = model;
    // Of a MIG instance, the older function gives the whole card's UUID.
    uint8_t card[UUID_BYTES], instance[UUID_BYTES];
    bool has_card = read_uuid("cuDeviceGetUuid", number, card),
         has_instance = read_uuid("cuDeviceGetUuid_v2", number, instance);
    facts.uuid = has_instance ? instance : has_card ? card : NULL;
    facts.is_partition = strstr(model, " MIG ") ||
                         (has_card && has_instance && memcmp(card, instance, UUID_BYTES) != 0);
    facts.has_pci = read_attribute(ATTRIBUTE_PCI_DOMAIN, number, &facts.domain) &&
                    read_attribute(ATTRIBUTE_PCI_BUS, number, &facts.bus) &&
                    read_attribute(ATTRIBUTE_PCI_SLOT, number, &facts.slot);
    return device_intern(&facts);
}

// All at once, since memory can migrate to a device on which the process has no context. Threads
// that race here find the same.
static void identify_all(void)
{
    static bool is_done;
    if (LOAD(is_done))
        return;
    int (*ask)(int *) = (int (*)(int *))driver_function("cuDeviceGetCount"), count = 0;
    if (!ask || OWN_CALL(ask(&count)) != 0)
        return;
    for (int i = 0; i < MIN(count, MAX_DEVICES); i++)
        STORE(devices[i], identify(i));
    STORE(is_done, true);
}

const struct device *device_of_context(void *context)
{
    uint32_t number;
    identify_all();
    return cupti.GetDeviceId(context, &number) == 0 ? device_numbered(number) : NULL;
}

const struct device *device_numbered(uint32_t number)
{
    const struct device *known = number < MAX_DEVICES ? LOAD(devices[number]) : NULL;
    return known ? known
                 : device_intern(&(struct device_facts){.runtime = "CUDA", .number = number});
}
