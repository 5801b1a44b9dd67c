// Finds PyTorch's operators and autograd nodes in a stack, by the symbols that libtorch exports
// even when it is stripped.
#pragma once
#include "base/vec.h"
#include "binary/elf/elf_image.h"

struct operators;

// One of PyTorch's own libraries, whose other frames are part of the operator that called them.
bool module_is_of_torch(const char *file_name);
// The runtime that PyTorch's kernels are run in parallel by.
bool module_is_openmp(const char *file_name);

// `image` must outlive it.
struct operators *operators_read(const struct elf_image *image);
void operators_free(struct operators *operators);

// Such as "aten::convolution" or "AddmmBackward0"; NULL if the address is in neither.
char *operator_name_at(const struct operators *operators, uint64_t address);
