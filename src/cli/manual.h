// What is installed beside the program to describe it, made from the tables of commands and
// settings.
#pragma once

void manual_print_page(void);
void manual_print_completion(void);
