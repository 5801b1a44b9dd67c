#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void close_fd_at(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    errno = saved;
}

bool fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return true;
}

bool fd_read_at(int fd, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        errno = ENODATA;
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got <= 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(got, 0);
    }
    return true;
}

bool folder_create(const char *path)
{
    SCOPED_MEMORY char *partial = text_copy(path);
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, 0777) < 0 && errno != EEXIST && access(partial, F_OK) < 0)
            return mkdir(partial, 0777) == 0;
        *slash = '/';
    }
    return mkdir(path, 0777) == 0 || errno == EEXIST;
}

char *file_text(struct buffer *scratch, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    ssize_t got;
    scratch->count = 0;
    while ((got = read(fd, buffer_room(scratch, 4 * KIB), 4 * KIB)) > 0)
        scratch->count += (size_t)got;
    return got < 0 ? NULL : buffer_text(scratch);
}

struct bytes file_map(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return (struct bytes){0};
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    return data == MAP_FAILED ? (struct bytes){0} : (struct bytes){data, (size_t)status.st_size};
}

void file_unmap(struct bytes mapping)
{
    if (mapping.size)
        munmap((void *)mapping.data, mapping.size);
}

char *path_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? text_copy_part(path, MAX((size_t)(slash - path), 1)) : text_copy(".");
}

char *path_absolute(const char *path)
{
    SCOPED_MEMORY char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    return here ? text_format("%s/%s", here, path) : text_copy(path);
}

char *path_search(const char *command)
{
    if (strchr(command, '/'))
        return text_copy(command);
    const char *list = getenv("PATH");
    char *not_executable = NULL;
    for (const char *at = list ? list : "/bin:/usr/bin", *end; *command; at = end + 1) {
        end = strchrnul(at, ':');
        char *path = text_format("%.*s%s/%s", (int)(end - at), at, at == end ? "." : "", command);
        struct stat status;
        bool exists = stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
        if (exists && access(path, X_OK) == 0) {
            free(not_executable);
            return path;
        }
        if (exists && !not_executable)
            not_executable = path;
        else
            free(path);
        if (!*end)
            break;
    }
    return not_executable;
}

static int text_order(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

text_vec folder_list(const char *path)
{
    text_vec paths = {0};
    DIR *folder = opendir(path);
    if (!folder)
        return paths;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            VEC_PUSH(paths, text_format("%s/%s", path, entry->d_name));
    closedir(folder);
    VEC_SORT(paths, text_order);
    return paths;
}

bool text_ends_with(const char *text, const char *ending)
{
    size_t size = strlen(text), ending_size = strlen(ending);
    return size >= ending_size && strcmp(text + size - ending_size, ending) == 0;
}

struct error *output_open(struct output *output, const char *path, unsigned mode)
{
    *output = (struct output){.path = text_copy(path)};
    struct stat status;
    int fd;
    if (strcmp(path, "-") == 0) {
        fd = dup(STDOUT_FILENO);
    } else if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    } else {
        output->temporary_path = text_format("%s.%ld.part", path, syscall(SYS_gettid));
        fd = open(output->temporary_path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
                  mode);
    }
    output->file = fd < 0 ? NULL : fdopen(fd, "w");
    return output->file ? NULL : output_close(output, error_errno("cannot write %s", path));
}

struct error *output_close(struct output *output, struct error *error)
{
    if (output->file) {
        bool failed = fflush(output->file) != 0 || ferror(output->file);
        if ((fclose(output->file) != 0 || failed) && !error)
            error = error_errno("cannot write %s", output->path);
        if (output->temporary_path && !error && rename(output->temporary_path, output->path) < 0)
            error = error_errno("cannot write %s", output->path);
        if (output->temporary_path && error)
            unlink(output->temporary_path);
    }
    free(output->path);
    free(output->temporary_path);
    *output = (struct output){0};
    return error;
}

int file_make_temporary(char **path)
{
    const char *folder = getenv("TMPDIR");
    *path = text_format("%s/kymo-XXXXXX", folder && *folder ? folder : "/tmp");
    return mkostemp(*path, O_CLOEXEC);
}
