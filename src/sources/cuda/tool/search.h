// Finds the CUPTI that fits the program's runtime and the driver.
#pragma once

// The copy that the program has loaded, or else the best one that is installed. NULL if there is
// none.
void *cupti_open(void);
