#include "base/buffer.h"

#include <assert.h>
#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* An emptied buffer that has grown past this gives its memory back. */
#define KEPT_CAPACITY MIB

struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

bool span_equals(struct span span, const char *text)
{
    return span.length == strlen(text) && (!span.length || !memcmp(span.data, text, span.length));
}

struct span span_take(struct span *span, size_t length)
{
    struct span taken = {span->data, MIN(length, span->length)};
    if (taken.length)
        *span = (struct span){span->data + taken.length, span->length - taken.length};
    return taken;
}

bool span_split(struct span *span, char separator, struct span *before)
{
    const char *found = span->length ? memchr(span->data, separator, span->length) : NULL;
    if (!found)
        return false;
    *before = span_take(span, (size_t)(found - span->data));
    span_take(span, 1);
    return true;
}

bool span_take_u32(struct span *span, uint32_t *number)
{
    if (span->length < sizeof *number)
        return false;
    memcpy(number, span_take(span, sizeof *number).data, sizeof *number);
    *number = le32toh(*number);
    return true;
}

char *span_copy(struct span span)
{
    char *text = memory_new(span.length + 1);
    if (span.length)
        memcpy(text, span.data, span.length);
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->storage);
    *buffer = (struct buffer){0};
}

const char *buffer_data(const struct buffer *buffer)
{
    return buffer->length ? buffer->storage + buffer->start : "";
}

struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer_data(buffer), buffer->length};
}

char *buffer_reserve(struct buffer *buffer, size_t length)
{
    size_t needed = buffer->length + length + 1;
    if (buffer->start + needed > buffer->capacity) {
        if (buffer->start)
            memmove(buffer->storage, buffer->storage + buffer->start, buffer->length);
        buffer->start = 0;
        /* The slack keeps the cost of moving in proportion to the bytes added. */
        size_t roomy = needed + MAX(buffer->length / 2, 64);
        if (roomy > buffer->capacity) {
            buffer->storage = memory_resize(buffer->storage, roomy, 1);
            buffer->capacity = roomy;
        }
    }
    return buffer->storage + buffer->start + buffer->length;
}

void buffer_commit(struct buffer *buffer, size_t length)
{
    buffer->length += length;
    assert(buffer->start + buffer->length < buffer->capacity);
    buffer->storage[buffer->start + buffer->length] = '\0';
}

void buffer_add(struct buffer *buffer, struct span bytes)
{
    if (!bytes.length)
        return;
    memcpy(buffer_reserve(buffer, bytes.length), bytes.data, bytes.length);
    buffer_commit(buffer, bytes.length);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, span_of(text));
}

void buffer_add_byte(struct buffer *buffer, char byte)
{
    buffer_add(buffer, (struct span){&byte, 1});
}

void buffer_add_u32(struct buffer *buffer, uint32_t number)
{
    number = htole32(number);
    buffer_add(buffer, (struct span){(const char *)&number, sizeof number});
}

void buffer_add_format(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(buffer_reserve(buffer, length), length + 1, format, args);
    va_end(args);
    buffer_commit(buffer, length);
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    assert(length <= buffer->length);
    buffer->length -= length;
    buffer->start = buffer->length ? buffer->start + length : 0;
    if (!buffer->length && buffer->capacity > KEPT_CAPACITY)
        buffer_free(buffer);
}
