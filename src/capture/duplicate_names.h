// A function is identified by where it is defined. Items do not say so on their own: one function
// has an item for each clone and each node, and different functions can have one name.
#pragma once
#include "capture/reader.h"

// Gives different functions of one name, module and kind names that end in their place, such as
// "helper (a.c:3)". After this, items are one function exactly if those three are the same.
void disambiguate_function_names(capture_vec *run);
