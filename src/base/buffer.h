/* Byte queues, and views of bytes. Parsers use these in place of pointer arithmetic. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>

/* Borrowed bytes. */
struct span {
    const char *data;
    size_t length;
};

struct span span_of(const char *text);
bool span_equals(struct span span, const char *text);
/* Removes and returns the first `length` bytes, or all if there are fewer. */
struct span span_take(struct span *span, size_t length);
/* Removes the bytes up to and including `separator`; `before` gets those ahead of it.
 * Returns false, and changes nothing, if there is no separator. */
bool span_split(struct span *span, char separator, struct span *before);
/* Removes a little-endian number. Returns false if the span is too short. */
bool span_take_u32(struct span *span, uint32_t *number);
/* A new string, for free(). */
char *span_copy(struct span span);

/* Owned bytes, added at the end and consumed from the front. All zeros is an empty buffer. */
struct buffer {
    char *storage;
    size_t start, length, capacity;
};
#define scoped_buffer scoped(buffer_free) struct buffer

void buffer_free(struct buffer *buffer);
/* The content, followed by a NUL that is not part of it. Valid until the next change. */
const char *buffer_data(const struct buffer *buffer);
struct span buffer_span(const struct buffer *buffer);

void buffer_add(struct buffer *buffer, struct span bytes);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_byte(struct buffer *buffer, char byte);
void buffer_add_u32(struct buffer *buffer, uint32_t number);
void buffer_add_format(struct buffer *buffer, const char *format, ...) printf_like(2);
void buffer_consume(struct buffer *buffer, size_t length);

/* Room for `length` more bytes. Fill some of it, then say how much with buffer_commit. */
char *buffer_reserve(struct buffer *buffer, size_t length);
void buffer_commit(struct buffer *buffer, size_t length);
