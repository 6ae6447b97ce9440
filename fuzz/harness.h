/* What the targets share. Each of them defines `fuzz`, and aborts if an invariant is broken. */
#pragma once

#include "json/value.h"

#include <stdlib.h>
#include <string.h>

void fuzz(struct span input);

#define require(condition) ((condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))
void broken(const char *condition, const char *file, int line) __attribute__((noreturn));

bool same(struct span a, struct span b);
bool same_buffers(const struct buffer *a, const struct buffer *b);
bool holds(struct span text, const char *part);
/* These take what is before the separator, or all that is left. */
struct span take_until(struct span *input, char separator);
struct span take_line(struct span *input);
/* The same as a string, for free(). */
char *take_text(struct span *input);

/* NULL if it is not JSON. */
json_t *parsed(struct span text);
/* It can be written, and what is written reads as the same value. */
void require_writable(const json_t *value);

/* Reads `input` in pieces of `piece` bytes, and adds all that comes of it to `transcript`. */
typedef void stream_reader(struct span input, size_t piece, struct buffer *transcript);
void require_same_in_pieces(stream_reader *read, struct span input);

/* A file in a folder that lasts as long as the process. Both return its path, for free(). */
char *scratch_path(const char *name);
char *scratch_file(const char *name, struct span content);
