/* Errors as values. A function that can fail returns -1 or NULL and fills in the caller's
 * `struct error`; only a front prints it. */
#pragma once

#include "base/memory.h"

enum error_kind {
    ERROR_SANDBOX, /* the host could not do what was asked */
    ERROR_CONFIG,  /* what was asked is wrong */
};

struct error {
    enum error_kind kind;
    char message[2048];
};

/* A non-zero `errnum` is spelled out after the message. */
void error_set(struct error *err, enum error_kind kind, int errnum, const char *format, ...)
    printf_like(4);
/* Puts "CONTEXT: " before the message. */
void error_prefix(struct error *err, const char *format, ...) printf_like(2);
void error_append(struct error *err, const char *format, ...) printf_like(2);

/* A path that cannot be used is the caller's mistake, unless the host has run out of something. */
enum error_kind error_kind_of(int errnum);

/* These are macros so that the compiler and the analyser can see the -1. */
#define fail(err, errnum, ...) (error_set(err, ERROR_SANDBOX, errnum, __VA_ARGS__), -1)
#define fail_config(err, errnum, ...) \
    (error_set(err, error_kind_of(errnum), errnum, __VA_ARGS__), -1)
#define fail_within(err, ...) (error_prefix(err, __VA_ARGS__), -1)
