/* JSON values: Jansson's trees, with foreign text escaped on the way in and unescaped on the way
 * out (see lossless.h). Parse, dump and make strings only with these, and ask value_type what a
 * value is. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <jansson.h>

#define scoped_json json_auto_t *

enum value_type {
    VALUE_NULL,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_NUMBER,
    VALUE_STRING,
    VALUE_ARRAY,
    VALUE_OBJECT,
};

/* Call it first. Jansson would otherwise leave out what it has no memory for, and go on. */
void value_abort_without_memory(void);

/* Refuses duplicate keys, so that no other reader of the same text can see something else. */
json_t *value_parse(struct span text, struct error *err);
/* The same, for a caller that needs no reason for a NULL. */
json_t *value_try_parse(struct span text);
void value_dump(const json_t *value, struct buffer *out);
/* The same and a newline, in a form that a terminal shows and does not obey. */
void value_dump_line(const json_t *value, struct buffer *out);
/* The start of a value's JSON, for a message. For free(). */
char *value_preview(const json_t *value);

/* NULL counts as VALUE_NULL. */
enum value_type value_type(const json_t *value);
const char *value_type_name(enum value_type type);
/* The nearest double, or NaN for what is not a number. */
double value_number(const json_t *value);
/* The characters in a string. */
size_t value_length(const json_t *string);
/* Whether it is that string. */
bool value_is(const json_t *value, const char *text);
/* A string's content as the tree holds it, or "" for any other value. */
const char *value_text(const json_t *value);
/* Adds a string as UTF-8, with U+FFFD for a lone surrogate. Adds nothing for any other value. */
void value_add_text(const json_t *value, struct buffer *out);

/* A string of base64, and back. Adding returns false, and adds nothing, for any other value. */
json_t *value_from_bytes(struct span bytes);
bool value_add_bytes(const json_t *value, struct buffer *out);
/* A string, with U+FFFD for bytes that are not UTF-8. */
json_t *value_from_text(struct span text);
/* A file name, argument or variable as a string, and back. Bytes that are not UTF-8 stand as the
 * lone surrogates U+DC80 to U+DCFF, as in Python. value_to_name returns a string for free(), or
 * NULL if the value is not a string or holds a character that a name cannot. */
json_t *value_from_name(struct span name);
json_t *value_from_names(const struct strings *names);
char *value_to_name(const json_t *value);
/* The same, for an object's key. */
char *value_key_to_name(const char *key);

/* NULL if the member is absent or null. */
json_t *value_member(const json_t *object, const char *key);
/* How many of `value` and the values within it, at any depth, pass the test. */
size_t value_count(const json_t *value, bool (*passes)(const json_t *value));
/* Appends "; did you mean ...?" to the error if a key of `object` is close to `word`. */
void value_suggest_key(const json_t *object, const char *word, struct error *err);
/* Fails for a key of `object` that is not in `known`, which ends with NULL. */
int value_check_keys(const json_t *object, const char *const *known, struct error *err);
