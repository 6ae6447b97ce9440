/* Allocation and scope-bound clean-up.
 *
 * Allocation never fails: every size that a peer controls has a limit, so running out of memory
 * aborts the process, which ends its sandboxes. */
#pragma once

#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define scoped(cleanup_function) __attribute__((cleanup(cleanup_function), unused))
#define scoped_string scoped(string_cleanup) char *
#define printf_like(n) __attribute__((format(printf, n, (n) + 1)))

/* Zeroed memory, for free(). */
void *memory_new(size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
/* Makes room for an item at index `count`, in an array that only this function has allocated. It
 * doubles the room when that runs out, so the array need not keep its capacity. */
void *memory_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* New strings, for free(). */
char *string_copy(const char *text) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) printf_like(1) __attribute__((returns_nonnull));
void string_cleanup(char **text);

/* Frees what `slot` held, and gives it `text` to own. */
void string_replace(char **slot, char *text);

/* A list that owns its strings. `items` ends with NULL once it has any. */
struct strings {
    char **items;
    size_t count;
};
#define scoped_strings scoped(strings_free) struct strings

/* Takes ownership of `text`. */
void strings_add(struct strings *list, char *text);
#define strings_add_format(list, ...) strings_add(list, string_format(__VA_ARGS__))
/* These add a copy of each string. `texts` ends with NULL, or is NULL. */
void strings_add_all(struct strings *list, const char *const *texts);
#define strings_add_each(list, ...) strings_add_all(list, (const char *const[]){__VA_ARGS__, NULL})
void strings_extend(struct strings *list, const struct strings *more);
void strings_free(struct strings *list);
