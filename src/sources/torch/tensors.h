// The sizes of the tensors that a collective is given.
#pragma once
#include "bare/compiler.h"

// How an argument holds its tensors.
enum tensors_form {
    TENSORS_NONE,
    TENSORS_ONE,   // at::Tensor &
    TENSORS_LIST,  // std::vector<at::Tensor> &
    TENSORS_LISTS, // a vector of those
};

// A tensor whose size is not known, such as a sparse one, counts as 0 and gets a note.
uint64_t tensors_bytes(enum tensors_form form, long argument);
