#include "recorder/metrics/gpu_metrics.h"

#include <dlfcn.h>

#include "base/files.h"
#include "capture/gpu/sensors.h"
#include "recorder/core/control_page.h"
#include "recorder/metrics/gauge.h"
#include "recorder/metrics/nvml_layouts.h"
#include "recorder/symbols/module_files.h"

#define AMD_VENDOR 0x1002
// amdgpu has three (edge, junction and memory); the rest is room for more.
#define MAX_TEMPERATURES 8

struct sensed_device {
    unsigned number;
    char *folder, *hwmon; // amdgpu's
    void *handle;         // NVML's
};

struct gpu_metrics {
    struct sink *out;
    struct control *control;
    struct module_table *modules;
    struct system_gauges *gauges;
    unsigned found;
    VEC(struct sensed_device) chosen;
    void *nvml;
    bool has_searched_sysfs, has_searched_nvml;
    struct buffer scratch;
};

struct gpu_metrics *gpu_metrics_new(struct sink *out, struct control *control,
                                    struct module_table *modules, struct system_gauges *gauges)
{
    struct gpu_metrics *gpu = NEW(struct gpu_metrics);
    *gpu =
        (struct gpu_metrics){.out = out, .control = control, .modules = modules, .gauges = gauges};
    return gpu;
}

static bool is_chosen(const char *list, unsigned number, const char *address, const char *uuid)
{
    if (text_equal(list, "auto") || text_equal(list, "all"))
        return true;
    SCOPED_MEMORY char *items = text_copy(list), *digits = text_format("%u", number);
    for (char *rest = items; rest;) {
        const char *item = strsep(&rest, ", ");
        if (text_equal(item, digits) || (strchr(item, ':') && strcasestr(address, item)) ||
            (strchr(item, '-') && strncasecmp(uuid, item, strlen(item)) == 0))
            return true;
    }
    return false;
}

static int natural_order(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void choose(struct gpu_metrics *gpu, struct sensed_device device, const char *address)
{
    VEC_PUSH(gpu->chosen, device);
    sensed_device_add(gpu->out->catalog, device.number, address);
}

static void find_amd_devices(struct gpu_metrics *gpu)
{
    SCOPED_MEMORY char *cards_path = text_format("%s/class/drm", gpu->out->settings->sysfs);
    SCOPED(text_vec_free) text_vec cards = folder_list(cards_path);
    VEC_SORT(cards, natural_order);
    VEC_EACH (card, cards) {
        const char *number = text_after(text_base_name(*card), "card"),
                   *vendor = number && !strchr(number, '-')
                                 ? file_text(&gpu->scratch, "%s/device/vendor", *card)
                                 : NULL;
        if (!vendor || strtol(vendor, NULL, 16) != AMD_VENDOR)
            continue;
        SCOPED_MEMORY char *link = text_format("%s/device", *card), *folder = realpath(link, NULL),
                           *monitors_path = text_format("%s/hwmon", link);
        SCOPED(text_vec_free) text_vec monitors = folder_list(monitors_path);
        const char *serial = file_text(&gpu->scratch, "%s/unique_id", link);
        SCOPED_MEMORY char *uuid = text_format("GPU-%s", serial ? serial : "");
        if (folder &&
            is_chosen(gpu->out->settings->gpu_devices, gpu->found, text_base_name(folder), uuid))
            choose(gpu,
                   (struct sensed_device){
                       .number = gpu->found,
                       .folder = text_copy(folder),
                       .hwmon = text_copy(monitors.count ? *monitors.items : monitors_path)},
                   text_base_name(folder));
        gpu->found++;
    }
}

// A missing function fails like a missing sensor.
static bool nvml_call(const struct gpu_metrics *gpu, const char *name, const void *a, const void *b,
                      void *c)
{
    int (*function)(const void *, const void *, void *) =
        gpu->nvml ? (int (*)(const void *, const void *, void *))dlsym(gpu->nvml, name) : NULL;
    return function && function(a, b, c) == 0;
}

static void find_nvidia_devices(struct gpu_metrics *gpu)
{
    unsigned count = 0;
    control_set_busy(gpu->control, true);
    gpu->nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!nvml_call(gpu, "nvmlInit_v2", NULL, NULL, NULL) ||
        !nvml_call(gpu, "nvmlDeviceGetCount_v2", &count, NULL, NULL))
        return;
    for (uintptr_t index = 0; index < count; index++, gpu->found++) {
        struct sensed_device device = {.number = gpu->found};
        struct nvml_pci pci = {0};
        if (!nvml_call(gpu, "nvmlDeviceGetHandleByIndex_v2", (void *)index, &device.handle, NULL))
            continue;
        nvml_call(gpu, "nvmlDeviceGetPciInfo_v3", device.handle, &pci, NULL);
        char uuid[NVML_UUID_BYTES] = "";
        nvml_call(gpu, "nvmlDeviceGetUUID", device.handle, uuid, (void *)sizeof uuid);
        // As sysfs and the runtimes spell it. NVML has more zeros, and capitals.
        SCOPED_MEMORY char *address =
            *pci.address ? text_format("%04x:%02x:%02x.0", pci.domain, pci.bus, pci.device)
                         : text_copy("");
        if (is_chosen(gpu->out->settings->gpu_devices, device.number, pci.address, uuid))
            choose(gpu, device, address);
    }
}

static void put(struct gpu_metrics *gpu, const struct sensed_device *device, const char *what,
                const char *unit, double value)
{
    SCOPED_MEMORY char *name = text_format("gpu%u.%s", device->number, what);
    system_gauge_set(gpu->gauges, name, unit, value, false);
}

// Of a list of clock levels, the one in use has a star.
static bool read_sensor(struct gpu_metrics *gpu, const char *folder, const char *file,
                        double *value)
{
    char *text = file_text(&gpu->scratch, "%s/%s", folder, file),
         *star = text ? strchr(text, '*') : NULL, *end;
    if (star) {
        *star = '\0';
        text = strrchr(text, ':') ? strrchr(text, ':') + 1 : NULL;
    } else if (text && strchr(text, ':')) {
        return false;
    }
    *value = text ? strtod(text, &end) : 0;
    return text && end != text;
}

static void read_amd(struct gpu_metrics *gpu, const struct sensed_device *device)
{
    static const struct {
        const char *name, *unit, *file, *other_file;
        bool in_hwmon;
        double scale;
    } sensors[] = {
        {"utilization", "%", "gpu_busy_percent", NULL, false, 1},
        {"memory_utilization", "%", "mem_busy_percent", NULL, false, 1},
        {"memory", "bytes", "mem_info_vram_used", NULL, false, 1},
        {"power", "W", "power1_average", "power1_input", true, 1e-6},
        {"clock", "MHz", "pp_dpm_sclk", NULL, false, 1},
        {"memory_clock", "MHz", "pp_dpm_mclk", NULL, false, 1},
    };
    double value;
    for (size_t i = 0; i < COUNT_OF(sensors); i++) {
        const char *folder = sensors[i].in_hwmon ? device->hwmon : device->folder;
        if (read_sensor(gpu, folder, sensors[i].file, &value) ||
            (sensors[i].other_file && read_sensor(gpu, folder, sensors[i].other_file, &value)))
            put(gpu, device, sensors[i].name, sensors[i].unit, value * sensors[i].scale);
    }
    for (unsigned i = 1; i <= MAX_TEMPERATURES; i++) {
        SCOPED_MEMORY char *file = text_format("temp%u_input", i);
        if (!read_sensor(gpu, device->hwmon, file, &value))
            continue;
        const char *label = file_text(&gpu->scratch, "%s/temp%u_label", device->hwmon, i);
        SCOPED_MEMORY char *name =
            label ? text_format("temperature.%.*s", (int)strcspn(label, "\n"), label)
                  : text_format("temperature.%u", i);
        put(gpu, device, name, "C", value / 1000);
    }
}

static void read_nvidia(struct gpu_metrics *gpu, const struct sensed_device *device)
{
    struct nvml_utilization utilization = {0};
    struct nvml_memory memory = {0};
    uint32_t value = 0;
    if (nvml_call(gpu, "nvmlDeviceGetUtilizationRates", device->handle, &utilization, NULL)) {
        put(gpu, device, "utilization", "%", utilization.cores);
        put(gpu, device, "memory_utilization", "%", utilization.memory);
    }
    if (nvml_call(gpu, "nvmlDeviceGetMemoryInfo", device->handle, &memory, NULL))
        put(gpu, device, "memory", "bytes", (double)memory.used);
    if (nvml_call(gpu, "nvmlDeviceGetPowerUsage", device->handle, &value, NULL))
        put(gpu, device, "power", "W", value / 1000.0);
    if (nvml_call(gpu, "nvmlDeviceGetTemperature", device->handle, NULL, &value))
        put(gpu, device, "temperature", "C", value);
    if (nvml_call(gpu, "nvmlDeviceGetClockInfo", device->handle, (void *)NVML_CLOCK_OF_CORES,
                  &value))
        put(gpu, device, "clock", "MHz", value);
    if (nvml_call(gpu, "nvmlDeviceGetClockInfo", device->handle, (void *)NVML_CLOCK_OF_MEMORY,
                  &value))
        put(gpu, device, "memory_clock", "MHz", value);
}

static bool is_wanted(const struct gpu_metrics *gpu, const char *runtime)
{
    bool is_loaded = false;
    VEC_EACH (file, gpu->modules->files)
        is_loaded |= text_after((*file)->name, runtime) != NULL;
    return is_loaded || !text_equal(gpu->out->settings->gpu_devices, "auto");
}

void gpu_metrics_read(struct gpu_metrics *gpu)
{
    if (!gpu->out->settings->gpu || text_equal(gpu->out->settings->gpu_devices, "none"))
        return;
    if (!gpu->has_searched_sysfs && (gpu->has_searched_sysfs = is_wanted(gpu, "libhsa-runtime64") ||
                                                               is_wanted(gpu, "libOpenCL")))
        find_amd_devices(gpu);
    if (!gpu->has_searched_nvml && (gpu->has_searched_nvml = is_wanted(gpu, "libcuda.")))
        find_nvidia_devices(gpu);
    VEC_EACH (device, gpu->chosen)
        device->folder ? read_amd(gpu, device) : read_nvidia(gpu, device);
}

void gpu_metrics_check_choice(struct gpu_metrics *gpu)
{
    if (gpu->has_searched_sysfs && !gpu->chosen.count &&
        !text_equal(gpu->out->settings->gpu_devices, "auto"))
        catalog_note(gpu->out->catalog, "no GPU matches --gpu-devices %s; %u were found",
                     gpu->out->settings->gpu_devices, gpu->found);
}

void gpu_metrics_free(struct gpu_metrics *gpu)
{
    VEC_EACH (device, gpu->chosen) {
        free(device->folder);
        free(device->hwmon);
    }
    VEC_FREE(gpu->chosen);
    buffer_free(&gpu->scratch);
    free(gpu);
}
