/* Opening, listing, resetting and closing sandboxes. */
#include "service/operations/handlers.h"

#include "sandbox/status.h"

#include <stdlib.h>

/* A short task in a running sandbox. */
struct sandbox_operation {
    struct task task;
    struct operation *operation;
    struct sandbox *sandbox;
    bool is_opening, is_cancelled;
    /* Returns the operation's value. */
    json_t *(*act)(const struct sandbox_operation *state, struct guest *guest);
};

static struct sandbox_entry *entry_of(const struct sandbox_operation *state)
{
    return sandbox_registry_find(state->operation->service, state->operation->sandbox_id.text);
}

static void on_begun(void *owner, struct guest *guest, const struct error *failure)
{
    static const struct error closed = {ERROR_SANDBOX, "the sandbox is closed"};
    struct sandbox_operation *state = owner;
    struct sandbox_entry *entry = entry_of(state);
    if (!entry && !failure) /* which can be while an install still holds the sandbox */
        failure = &closed;
    scoped_json value = failure ? NULL : state->act(state, guest);
    struct outcome outcome = {failure, .value = value};
    sandbox_done(state->sandbox, &state->task);
    if (state->is_opening) {
        outcome.refusal = entry ? REFUSAL_NONE : REFUSAL_CONFLICT;
        state->operation->sandbox_id = (struct id){0};
        if (entry && (failure || state->is_cancelled))
            sandbox_entry_close(entry, "unused", NULL, NULL);
    }
    operation_finish(state->operation, outcome);
    free(state);
}

static void cancel(struct operation *operation, int signal_number)
{
    ((struct sandbox_operation *)operation->state)->is_cancelled = true;
}

static int submit(struct operation *operation, struct sandbox_entry *entry, enum task_queue queue,
                  struct sandbox_operation model)
{
    static const struct task_ops ops = {.begin = on_begun};
    static const struct operation_controls controls = {.cancel = cancel};
    struct sandbox_operation *state = operation->state = memory_new(sizeof *state);
    *state = model;
    state->task = (struct task){.ops = &ops, .owner = state};
    state->operation = operation;
    state->sandbox = entry->sandbox;
    operation->sandbox_id = entry->id;
    operation->controls = &controls;
    sandbox_submit(entry->sandbox, queue, &state->task);
    return 0;
}

static json_t *describe_opened(const struct sandbox_operation *state, struct guest *guest)
{
    if (state->operation->principal.owner->policy->names_sandboxes)
        return NULL;
    json_t *value = sandbox_entry_describe(entry_of(state));
    json_object_set_new(value, "status", json_string("idle"));
    return value;
}

int sandboxes_open(struct operation *operation, struct error *err)
{
    const char *name = operation->request->target;
    if (name && owner_find_sandbox(operation->principal.owner, name))
        return refuse(operation, REFUSAL_CONFLICT, err, "an open sandbox has that id");
    struct sandbox_entry *entry = sandbox_entry_open(operation, name, err);
    if (!entry)
        return -1;
    if (operation_flag(operation, "again"))
        strings_add(&entry->sandbox->notes,
                    string_copy("The sandbox was lost before this run: its engine ended. It has "
                                "been opened again, without its variables and its own files."));
    return submit(operation, entry, QUEUE_RUNS,
                  (struct sandbox_operation){.is_opening = true, .act = describe_opened});
}

int sandboxes_list(struct operation *operation, struct error *err)
{
    json_t *list = json_array();
    const struct sandbox_entry *each;
    TAILQ_FOREACH (each, &operation->service->sandboxes.all, link)
        json_array_append_new(list, sandbox_entry_describe(each));
    return operation_answer(operation, json_pack("{so}", "sandboxes", list));
}

int sandboxes_show(struct operation *operation, struct error *err)
{
    return operation_answer(operation, sandbox_entry_describe(operation->entry));
}

static json_t *measure(const struct sandbox_operation *state, struct guest *guest)
{
    json_t *stats = sandbox_describe_usage(state->sandbox);
    json_object_del(stats, "memory_limit_bytes");
    return json_pack("{so}", "stats", stats);
}

int sandboxes_stats(struct operation *operation, struct error *err)
{
    return submit(operation, operation->entry, QUEUE_QUERIES,
                  (struct sandbox_operation){.act = measure});
}

int sandboxes_interrupt(struct operation *operation, struct error *err)
{
    sandbox_interrupt(operation->entry->sandbox);
    return operation_answer(operation, NULL);
}

static json_t *discard(const struct sandbox_operation *state, struct guest *guest)
{
    sandbox_discard(state->sandbox);
    return NULL;
}

static int reset(struct operation *operation, struct sandbox_entry *entry, struct error *err)
{
    if (operation_wait_for_sandbox(operation, entry->sandbox, QUEUE_RUNS, err) < 0)
        return -1;
    sandbox_interrupt(entry->sandbox);
    return submit(operation, entry, QUEUE_RUNS, (struct sandbox_operation){.act = discard});
}

int sandboxes_reset(struct operation *operation, struct error *err)
{
    return reset(operation, operation->entry, err);
}

static void on_closed(void *operation)
{
    operation_answer(operation, NULL);
}

int sandboxes_close(struct operation *operation, struct error *err)
{
    const struct owner *owner = operation->principal.owner;
    struct sandbox_entry *entry = owner_find_sandbox(owner, operation->request->target);
    if (!entry) /* Closing an unknown name succeeds, so closing twice does no harm. */
        return owner->policy->names_sandboxes ? operation_answer(operation, NULL)
                                              : sandbox_refuse_unknown(operation, err);
    if (entry->owner != owner) /* which keeps its name for it, and finds a fresh one under that */
        return reset(operation, entry, err);
    sandbox_entry_close(entry, "asked", on_closed, operation);
    return 0;
}
