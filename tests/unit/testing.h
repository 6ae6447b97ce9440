/* cmocka, with the headers that must come before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#undef fail /* base/error.h has its own */

/* A span of a string literal, which may hold NUL. */
#define BYTES(literal) ((struct span){literal, sizeof(literal) - 1})

/* In place of cmocka's fail_msg, which needs its `fail`. */
#define fail_test(...) (print_error(__VA_ARGS__), assert_true(0))

#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)
