/* Lines for standard output that a terminal shows, and does not obey. Each is flushed. */
#pragma once

#include "json/value.h"

void print_line(struct span text);
void print_format(const char *format, ...) printf_like(1);
void print_json(const json_t *value);
