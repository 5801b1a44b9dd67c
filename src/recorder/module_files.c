#include "recorder/module_files.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "base/files.h"
#include "binary/debug_file.h"
#include "binary/plan_cache.h"
#include "binary/rewrite.h"
#include "recorder/probes.h"
#include "recorder/procfs.h"
#include "recorder/requests.h"
#include "recorder/symbolizer.h"

#define DELETED_MARK " (deleted)"

struct plan_task {
    struct task task;
    struct recorder *recorder;
    struct module_file *file;
    struct buffer text;
    VEC(struct hook_request) hooks;
    struct plan_order order;
};

struct module_file *module_file_numbered(const struct recorder *recorder, uint32_t number)
{
    return number && number <= recorder->files.count ? recorder->files.items[number - 1] : NULL;
}

uint32_t module_file_item(struct recorder *recorder, struct module_file *file)
{
    if (file->module)
        return file->module;
    struct catalog *catalog = recorder->catalog;
    SCOPED_MEMORY char *id = build_id_text(file->image.build_id);
    struct module_item item = {catalog_string(catalog, file->path),
                               catalog_string(catalog, file->name), catalog_string(catalog, id)};
    // Without a build id, a file that was replaced cannot be told from the one before.
    uint64_t key = key_pair(item.path, item.build_id);
    file->module = item.build_id ? (uint32_t)map_get(&recorder->modules_by_identity, key) : 0;
    if (!file->module)
        map_put(&recorder->modules_by_identity, key, file->module = module_add(catalog, item));
    return file->module;
}

// A path by which the recorder reaches what the process calls `name`.
static char *path_from_outside(int pid, const char *name)
{
    if (!*name)
        return text_format("/proc/%d/exe", pid);
    return *name == '/' ? text_copy(name) : text_format("/proc/%d/cwd/%s", pid, name);
}

static bool is_what_was_loaded(const struct elf_image *image,
                               const struct module_identity *identity)
{
    size_t size = MIN(image->build_id.size, sizeof identity->build_id);
    return size == identity->build_id_size &&
           (!size || memcmp(image->build_id.data, identity->build_id, size) == 0) &&
           identity->bias + image->end == identity->end;
}

static struct error *open_matching(struct module_file *file, const char *path,
                                   const struct module_identity *identity)
{
    elf_image_close(&file->image);
    // Debug files are found beside the real path.
    SCOPED_MEMORY char *real_path = realpath(path, NULL);
    TRY(elf_image_open(&file->image, real_path ? real_path : path));
    return is_what_was_loaded(&file->image, identity)
               ? NULL
               : error_new("%s has changed since it was loaded", path);
}

// The vDSO is the same in every process.
static struct error *open_vdso(struct module_file *file)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct bytes memory = {(const uint8_t *)header,
                           header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0};
    return elf_image_over(&file->image, memory, "[vdso]");
}

static struct error *open_file(struct module_file *file, int pid, const char *path,
                               const struct module_identity *identity)
{
    struct error *error = open_matching(file, path, identity);
    if (!error && !text_after(file->image.path, "/proc/")) {
        file->path = text_copy(file->image.path);
        return NULL;
    }
    // It was deleted, or run by naming the loader, or lies in a container.
    SCOPED(proc_maps_free) proc_mapping_vec maps = proc_read_maps(pid);
    const struct proc_mapping *mapping = proc_mapping_around(&maps, identity->start);
    file->path = text_copy(mapping && *mapping->path ? mapping->path : path);
    if (text_ends_with(file->path, DELETED_MARK))
        file->path[strlen(file->path) - strlen(DELETED_MARK)] = '\0';
    if (!error)
        return NULL;
    error_free(error);
    SCOPED_MEMORY char *inside = text_format("/proc/%d/root%s", pid, file->path);
    elf_image_close(&file->image);
    TRY(elf_image_open(&file->image, inside));
    return is_what_was_loaded(&file->image, identity)
               ? NULL
               : error_new("%s has changed since it was loaded", file->path);
}

static void make_plan(struct task *base)
{
    struct plan_task *task = (struct plan_task *)base;
    if (task->file->flags & MODULE_REWRITTEN)
        rewritten_read_plan(&task->file->image, &task->file->plan);
    else
        plan_cached(&task->order, &task->file->plan);
}

static void note_gaps(struct recorder *recorder, const struct plan_task *task)
{
    const struct module_file *file = task->file;
    const struct catalogue *catalogue = &file->plan.catalogue;
    const char *objection = planner_objection(&file->image);
    if (file->flags & MODULE_REWRITTEN && !file->plan.plan)
        catalog_note(recorder->catalog,
                     "the probes built into %s cannot be used: it was changed after kymo rewrite",
                     file->name);
    else if (objection && task->order.selection &&
             selection_takes_module(task->order.selection, &task->order.module))
        catalog_note(recorder->catalog, "%s is not traced: %s", file->name, objection);
    if (catalogue->counts.regions_dropped)
        catalog_note(recorder->catalog,
                     "%u loops or blocks of %s have no room for probes, and are left out",
                     catalogue->counts.regions_dropped, file->name);
    fact_increase(recorder->catalog, FACT_FUNCTIONS_FOUND, catalogue->counts.functions_found);

    const struct plan *plan = file->flags & MODULE_REWRITTEN ? NULL : file->plan.plan;
    const struct plan_hook *answers = plan ? plan_items(plan, PLAN_HOOKS) : NULL;
    for (size_t i = 0; answers && i < task->hooks.count; i++) {
        bool placed = !answers[i].address || !task->hooks.items[i].replace;
        for (size_t alias = 0; alias < task->hooks.count; alias++)
            placed |= answers[alias].address == answers[i].address && answers[alias].slot_offset;
        if (!placed) {
            fact_increase(recorder->catalog, FACT_HOOKS_MISSED, 1);
            catalog_note(recorder->catalog, "%s in %s cannot be hooked", task->hooks.items[i].name,
                         file->name);
        }
    }
}

static void finish_plan(struct task *base)
{
    struct plan_task *task = (struct plan_task *)base;
    task->file->planned = true;
    note_gaps(task->recorder, task);
    probes_register(task->recorder, task->file);
    requests_release(task->recorder, task->file);
    buffer_free(&task->text);
    VEC_FREE(task->hooks);
    free(task);
}

static void begin_plan(struct recorder *recorder, struct module_file *file, struct bytes hook_names)
{
    struct plan_task *task = NEW(struct plan_task);
    *task = (struct plan_task){{.run = make_plan, .finish = finish_plan}, recorder, file};
    buffer_append(&task->text, hook_names.data, hook_names.size);
    for (struct cursor in = cursor_over(buffer_bytes(&task->text)); cursor_left(&in);) {
        const char *use = cursor_string(&in);
        VEC_PUSH(task->hooks,
                 {cursor_string(&in), !text_equal(use, HOOK_LOCATE), text_equal(use, HOOK_REPORT)});
    }
    bool may_probe = !(file->flags & (MODULE_VDSO | MODULE_AGENT));
    task->order = (struct plan_order){{&file->image, file->name, file->flags & MODULE_MAIN},
                                      may_probe ? &recorder->selection : NULL,
                                      task->hooks.items,
                                      task->hooks.count};
    if (file->flags & MODULE_REWRITTEN || planner_probes(&task->order)) {
        worker_add(&recorder->planner, &task->task);
    } else {
        // Hooks alone take a millisecond or two, and every process waits for them.
        make_plan(&task->task);
        finish_plan(&task->task);
    }
}

struct module_file *module_file_for(struct recorder *recorder, const struct process *process,
                                    const struct module_identity *identity, struct bytes text)
{
    struct cursor in = cursor_over(text);
    const char *name = cursor_string(&in);
    SCOPED_MEMORY char *path = path_from_outside(process->pid, name);
    struct stat status = {0};
    if (!(identity->flags & MODULE_VDSO))
        stat(path, &status);
    const uint64_t traits[] = {status.st_dev,
                               status.st_ino,
                               (uint64_t)status.st_mtim.tv_sec,
                               (uint64_t)status.st_mtim.tv_nsec,
                               identity->flags,
                               identity->end - identity->start,
                               hash_bytes(text.data, text.size),
                               hash_bytes(identity->build_id, sizeof identity->build_id)};
    uint64_t key = hash_bytes(traits, sizeof traits);
    struct module_file *file =
        module_file_numbered(recorder, (uint32_t)map_get(&recorder->files_by_identity, key));
    if (file)
        return file;

    file = NEW(struct module_file);
    VEC_PUSH(recorder->files, file);
    file->number = (uint32_t)recorder->files.count;
    file->flags = identity->flags;
    map_put(&recorder->files_by_identity, key, file->number);
    bool is_vdso = identity->flags & MODULE_VDSO;
    struct error *error = is_vdso ? open_vdso(file) : open_file(file, process->pid, path, identity);
    if (is_vdso)
        file->path = text_copy("[vdso]");
    file->name = text_copy(text_base_name(*name && !is_vdso ? name : file->path));
    if (error) {
        catalog_note(recorder->catalog, "%s has no names and no probes: %s", file->name,
                     error->message);
        error_free(error);
        elf_image_close(&file->image);
        file->planned = true;
    } else {
        begin_plan(recorder, file, cursor_bytes(&in, cursor_left(&in)));
    }
    return file;
}

void module_file_take_outcome(struct recorder *recorder, struct module_file *file,
                              enum patch_outcome outcome)
{
    static const char *const reasons[PATCH_OUTCOMES] = {
        [PATCH_NO_MEMORY] = "there is no free memory within a jump's reach of it",
        [PATCH_PROTECTED] = "the system forbids changing its code",
        [PATCH_CODE_DIFFERS] = "its code in memory differs from the file, as under a debugger",
        [PATCH_THREADS_RUNNING] = "other threads were already running",
    };
    if (outcome != PATCH_DONE && outcome < PATCH_OUTCOMES) {
        catalog_note(recorder->catalog, "%s was neither hooked nor traced: %s", file->name,
                     reasons[outcome]);
    } else if (file->planned && !file->counted) {
        file->counted = true;
        fact_increase(recorder->catalog, FACT_FUNCTIONS_PATCHED,
                      file->plan.catalogue.counts.functions_patched);
        probes_list_coverage(recorder, file);
    }
}

void module_files_free(struct recorder *recorder)
{
    VEC_EACH (place, recorder->files) {
        struct module_file *file = *place;
        symbol_source_free(file->symbols);
        module_plan_free(&file->plan);
        elf_image_close(&file->image);
        map_free(&file->subjects_by_span);
        VEC_FREE(file->lookups);
        free(file->name);
        free(file->path);
        free(file);
    }
    VEC_FREE(recorder->files);
    VEC_FREE(recorder->waiting);
    map_free(&recorder->files_by_identity);
    map_free(&recorder->modules_by_identity);
}
