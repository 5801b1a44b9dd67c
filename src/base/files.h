// Files and paths.
#pragma once
#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"

#define SCOPED_FD SCOPED(close_fd_at)
void close_fd_at(const int *fd);

// On failure, these three leave the cause in errno.
MUST_USE bool fd_write_all(int fd, const void *data, size_t size);
MUST_USE bool fd_read_at(int fd, void *data, size_t size, uint64_t offset);
MUST_USE bool folder_create(const char *path);

// The text of a file, such as one in /proc, kept in `scratch`. NULL if it cannot be read.
PRINTF_LIKE(2) char *file_text(struct buffer *scratch, const char *path_format, ...);

// Opens a new file in TMPDIR that only this user can read, or gives -1. The caller unlinks and
// frees the path.
int file_make_temporary(char **path);

// Maps a whole regular file for reading. The result is empty on failure.
struct bytes file_map(int fd);
void file_unmap(struct bytes mapping);

char *path_folder(const char *path);
char *path_absolute(const char *path);
// The file that a shell would run for `command`, or NULL.
char *path_search(const char *command);
// The full paths of a folder's entries, sorted by name, without those that begin with a dot.
text_vec folder_list(const char *path);
bool text_ends_with(const char *text, const char *ending);

// A file that appears whole or not at all. Devices, pipes and "-" are written directly.
struct output {
    FILE *file;
    char *path, *temporary_path; // the second is renamed to the first on closing
};

MUST_USE struct error *output_open(struct output *output, const char *path, unsigned mode);
// Keeps the file unless `error` is set, or writing failed. Returns whichever error there is.
MUST_USE struct error *output_close(struct output *output, struct error *error);
