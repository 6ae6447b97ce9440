/* libcloche: runs model-written code in a sealed sandbox, from where it can call your functions.
 *
 * Settings and values are JSON text, with the names that the manual gives them. The library copies
 * what it is given. A function that can fail returns NULL or -1, and fills in `error` unless that
 * is NULL. Running out of memory aborts.
 *
 * One thread at a time may use a sandbox, and any number of sandboxes may be in use at once. */
#ifndef CLOCHE_H
#define CLOCHE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum cloche_error_kind {
    CLOCHE_SANDBOX_ERROR, /* the host could not do what was asked */
    CLOCHE_CONFIG_ERROR   /* what was asked is wrong, and nothing was run */
};

/* Cloche's own failure. A program's failure is a result. */
struct cloche_error {
    enum cloche_error_kind kind;
    char message[2048];
};

/* Its variables, files and background processes last until it is closed, or the caller ends. */
struct cloche_sandbox;

/* `options` is a map of sandbox options, or NULL for the defaults. */
struct cloche_sandbox *cloche_open(const char *options, struct cloche_error *error);
/* Ends all that is in the sandbox, and frees it. NULL does no harm. Not for use within a tool. */
void cloche_close(struct cloche_sandbox *sandbox);

/* One call of a tool. It lasts until the tool returns, and its result is null unless it is set. */
struct cloche_call;

/* Runs within cloche_run, on its thread. `args` is a map that has passed the tool's schema and the
 * gate, but the program chose it. */
typedef void cloche_tool(struct cloche_call *call, const char *args, void *context);
void cloche_return(struct cloche_call *call, const char *json);
/* The program gets a ToolError. If the tool is irreversible, the call's outcome is unknown. */
void cloche_raise(struct cloche_call *call, const char *message);
/* The same, with a promise that nothing happened: so the call may be made again. */
void cloche_not_done(struct cloche_call *call, const char *message);
/* The same for one effect in every attempt of a run, and for no other. It lasts as the call does.
 */
const char *cloche_call_key(const struct cloche_call *call);

/* `definition` is a map with a name, and perhaps description, input_schema, read_only,
 * irreversible, idempotent, key, cost and timeout. `context` is borrowed until the sandbox is
 * closed. */
int cloche_add_tool(struct cloche_sandbox *sandbox, const char *definition, cloche_tool *tool,
                    void *context, struct cloche_error *error);
/* Replaces the gate's settings: rules, budget, audit log and so on. Add the tools first. */
int cloche_set_gate(struct cloche_sandbox *sandbox, const char *settings,
                    struct cloche_error *error);

/* A NUL follows the bytes, which may hold others. */
struct cloche_bytes {
    const char *data;
    size_t size;
};

/* Only the library makes one, so it may gain fields at its end. */
struct cloche_result {
    const char *status; /* "ok", "error", "timeout", "memory", "budget" and so on */
    int exit_code;
    struct cloche_bytes out, err; /* the program's standard output and error */
    const char *value;            /* as JSON */
    const char *json;             /* a map of all the result's fields but the output */
};

/* Runs a program to its end. `language` is NULL for Python. Unless `resume` is NULL, the effects
 * of that run, and of each run that has resumed it, are replayed and not repeated. The result
 * outlives the sandbox. */
struct cloche_result *cloche_run(struct cloche_sandbox *sandbox, const char *language,
                                 const char *code, const struct cloche_result *resume,
                                 struct cloche_error *error);
/* NULL does no harm. */
void cloche_result_free(struct cloche_result *result);

#ifdef __cplusplus
}
#endif

#endif
