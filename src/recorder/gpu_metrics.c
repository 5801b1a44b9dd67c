#include "recorder/gpu_metrics.h"

#include <dlfcn.h>

#include "base/files.h"
#include "recorder/metrics.h"
#include "recorder/nvml_layouts.h"

#define AMD_VENDOR 0x1002
#define MAX_TEMPERATURES 8

struct sensed_device {
    unsigned number;
    char *folder, *hwmon; // amdgpu's
    void *handle;         // NVML's
};

struct gpu_sensors {
    unsigned found;
    VEC(struct sensed_device) chosen;
    void *nvml;
    bool has_looked[2]; // in sysfs, and in NVML
};

static bool is_chosen(const char *list, unsigned number, const char *address)
{
    if (text_equal(list, "auto") || text_equal(list, "all"))
        return true;
    SCOPED_MEMORY char *items = text_copy(list), *digits = text_format("%u", number);
    for (char *rest = items; rest;) {
        const char *item = strsep(&rest, ", ");
        if (text_equal(item, digits) || (strchr(item, ':') && strcasestr(address, item)))
            return true;
    }
    return false;
}

static void find_amd_devices(struct recorder *recorder, struct gpu_sensors *sensors)
{
    SCOPED_MEMORY char *cards_path = text_format("%s/class/drm", recorder->settings->sysfs);
    SCOPED(text_vec_free) text_vec cards = folder_list(cards_path);
    VEC_EACH (card, cards) {
        const char *number = text_after(text_base_name(*card), "card"),
                   *vendor = number && !strchr(number, '-')
                                 ? file_text(&recorder->scratch, "%s/device/vendor", *card)
                                 : NULL;
        if (!vendor || strtol(vendor, NULL, 16) != AMD_VENDOR)
            continue;
        SCOPED_MEMORY char *link = text_format("%s/device", *card), *folder = realpath(link, NULL),
                           *monitors_path = text_format("%s/hwmon", link);
        SCOPED(text_vec_free) text_vec monitors = folder_list(monitors_path);
        if (folder &&
            is_chosen(recorder->settings->gpu_devices, sensors->found, text_base_name(folder)))
            VEC_PUSH(sensors->chosen,
                     {sensors->found, text_copy(folder),
                      text_copy(monitors.count ? *monitors.items : monitors_path)});
        sensors->found++;
    }
}

// A missing function fails like a missing sensor.
static bool nvml_call(const struct gpu_sensors *sensors, const char *name, const void *a,
                      const void *b, void *c)
{
    int (*function)(const void *, const void *, void *) =
        sensors->nvml ? (int (*)(const void *, const void *, void *))dlsym(sensors->nvml, name)
                      : NULL;
    return function && function(a, b, c) == 0;
}

static void find_nvidia_devices(struct recorder *recorder, struct gpu_sensors *sensors)
{
    unsigned count = 0;
    job_set_busy(&recorder->job, true);
    sensors->nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!nvml_call(sensors, "nvmlInit_v2", NULL, NULL, NULL) ||
        !nvml_call(sensors, "nvmlDeviceGetCount_v2", &count, NULL, NULL))
        return;
    for (uintptr_t index = 0; index < count; index++, sensors->found++) {
        struct sensed_device device = {sensors->found};
        struct nvml_pci pci = {0};
        if (!nvml_call(sensors, "nvmlDeviceGetHandleByIndex_v2", (void *)index, &device.handle,
                       NULL))
            continue;
        nvml_call(sensors, "nvmlDeviceGetPciInfo_v3", device.handle, &pci, NULL);
        if (is_chosen(recorder->settings->gpu_devices, device.number, pci.address))
            VEC_PUSH(sensors->chosen, device);
    }
}

static void put(struct recorder *recorder, const struct sensed_device *device, const char *what,
                const char *unit, double value)
{
    SCOPED_MEMORY char *name = text_format("gpu%u.%s", device->number, what);
    metrics_set_for_system(recorder, name, unit, value, false);
}

// Of a list of clock levels, the one in use has a star.
static bool read_sensor(struct recorder *recorder, const char *folder, const char *file,
                        double *value)
{
    char *text = file_text(&recorder->scratch, "%s/%s", folder, file),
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

static void read_amd(struct recorder *recorder, const struct sensed_device *device)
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
        if (read_sensor(recorder, folder, sensors[i].file, &value) ||
            (sensors[i].other_file && read_sensor(recorder, folder, sensors[i].other_file, &value)))
            put(recorder, device, sensors[i].name, sensors[i].unit, value * sensors[i].scale);
    }
    for (unsigned i = 1; i <= MAX_TEMPERATURES; i++) {
        SCOPED_MEMORY char *file = text_format("temp%u_input", i);
        if (!read_sensor(recorder, device->hwmon, file, &value))
            continue;
        const char *label = file_text(&recorder->scratch, "%s/temp%u_label", device->hwmon, i);
        SCOPED_MEMORY char *name =
            label ? text_format("temperature.%.*s", (int)strcspn(label, "\n"), label)
                  : text_format("temperature.%u", i);
        put(recorder, device, name, "C", value / 1000);
    }
}

static void read_nvidia(struct recorder *recorder, const struct gpu_sensors *sensors,
                        const struct sensed_device *device)
{
    struct nvml_utilization utilization = {0};
    struct nvml_memory memory = {0};
    uint32_t value = 0;
    if (nvml_call(sensors, "nvmlDeviceGetUtilizationRates", device->handle, &utilization, NULL)) {
        put(recorder, device, "utilization", "%", utilization.cores);
        put(recorder, device, "memory_utilization", "%", utilization.memory);
    }
    if (nvml_call(sensors, "nvmlDeviceGetMemoryInfo", device->handle, &memory, NULL))
        put(recorder, device, "memory", "bytes", (double)memory.used);
    if (nvml_call(sensors, "nvmlDeviceGetPowerUsage", device->handle, &value, NULL))
        put(recorder, device, "power", "W", value / 1000.0);
    if (nvml_call(sensors, "nvmlDeviceGetTemperature", device->handle, NULL, &value))
        put(recorder, device, "temperature", "C", value);
    if (nvml_call(sensors, "nvmlDeviceGetClockInfo", device->handle, (void *)NVML_CLOCK_OF_CORES,
                  &value))
        put(recorder, device, "clock", "MHz", value);
    if (nvml_call(sensors, "nvmlDeviceGetClockInfo", device->handle, (void *)NVML_CLOCK_OF_MEMORY,
                  &value))
        put(recorder, device, "memory_clock", "MHz", value);
}

static bool is_wanted(const struct recorder *recorder, const char *runtime)
{
    bool is_loaded = false;
    VEC_EACH (file, recorder->files)
        is_loaded |= text_after((*file)->name, runtime) != NULL;
    return is_loaded || !text_equal(recorder->settings->gpu_devices, "auto");
}

void gpu_metrics_read(struct recorder *recorder)
{
    if (!recorder->settings->gpu || text_equal(recorder->settings->gpu_devices, "none"))
        return;
    struct gpu_sensors *sensors = recorder->sensors =
        recorder->sensors ? recorder->sensors : NEW(struct gpu_sensors);
    if (!sensors->has_looked[0] &&
        (sensors->has_looked[0] =
             is_wanted(recorder, "libhsa-runtime64") || is_wanted(recorder, "libOpenCL")))
        find_amd_devices(recorder, sensors);
    if (!sensors->has_looked[1] && (sensors->has_looked[1] = is_wanted(recorder, "libcuda.")))
        find_nvidia_devices(recorder, sensors);
    VEC_EACH (device, sensors->chosen)
        device->folder ? read_amd(recorder, device) : read_nvidia(recorder, sensors, device);
}

void gpu_metrics_free(struct recorder *recorder)
{
    struct gpu_sensors *sensors = recorder->sensors;
    if (!sensors)
        return;
    VEC_EACH (device, sensors->chosen) {
        free(device->folder);
        free(device->hwmon);
    }
    VEC_FREE(sensors->chosen);
    free(sensors);
}

void gpu_metrics_check_choice(struct recorder *recorder)
{
    const struct gpu_sensors *sensors = recorder->sensors;
    if (sensors && !sensors->chosen.count && !text_equal(recorder->settings->gpu_devices, "auto"))
        catalog_note(recorder->catalog, "no GPU matches --gpu-devices %s; %u were found",
                     recorder->settings->gpu_devices, sensors->found);
}
