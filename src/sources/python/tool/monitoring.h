// Follows calls through sys.monitoring, from 3.12 on.
#pragma once
#include "sources/python/tool/cpython.h"

// Takes a tool's number; false if none is free.
bool monitoring_claim(void);
void monitoring_switch(bool on);
void monitoring_release(void);

// The interpreter instruments running code at once, but not that of a suspended greenlet.
void monitoring_instrument(object *code);
