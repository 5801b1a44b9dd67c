// Kernels that are made from one template begin alike, and differ only far beyond a line's end.
#pragma once

// A long name of a template keeps only the distinct names of its own types and functions, as in
// "elementwise_kernel<BinaryFunctor, MulFunctor>". The caller frees it.
char *kernel_name_in_brief(const char *name);
