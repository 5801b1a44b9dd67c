// A model's layers as frames in its stacks, in the forward and the backward pass.
#pragma once

// Call it where a model may exist. It does its work once.
void layers_begin(void);
