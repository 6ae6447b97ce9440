/* Sizes, times and plain numbers as people write them. The parsers return false for other text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "4096", "512m", "256MB", "1.5 GiB". Every prefix is a power of 1024, as in Docker. */
bool units_parse_bytes(const char *text, double *bytes);
/* "30", "90s", "2m", "250ms", "1h". */
bool units_parse_seconds(const char *text, double *seconds);
bool units_parse_number(const char *text, double *number);

struct size_text {
    char text[32];
};
struct size_text units_format_bytes(uint64_t bytes);
