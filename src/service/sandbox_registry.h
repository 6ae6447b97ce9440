/* The sandboxes that are open, whichever front opened them. */
#pragma once

#include "base/id.h"
#include "base/map.h"
#include "base/timestamp.h"
#include "sandbox/sandbox.h"
#include "service/sandbox_expiry.h"

struct operation;
struct service;

/* Work that uses a sandbox in several steps, and so must end before that is closed. */
struct sandbox_user {
    LIST_ENTRY(sandbox_user) link;
    struct operation *operation;
};

struct sandbox_entry {
    TAILQ_ENTRY(sandbox_entry) link;
    struct id id;
    struct timestamp opened_at;
    struct sandbox *sandbox;
    struct owner *owner; /* NULL once it is closing */
    struct sandbox_activity activity;
    /* Private. */
    char *name; /* its key among its owner's */
    LIST_HEAD(, sandbox_user) users;
    void (*closed)(void *context);
    void *context;
};

struct sandbox_registry {
    TAILQ_HEAD(, sandbox_entry) all; /* oldest first */
    struct map by_id;
    size_t temporary_count;
};

/* With the options that the operation asks for. `name` may be NULL. It starts on first use. */
struct sandbox_entry *sandbox_entry_open(struct operation *operation, const char *name,
                                         struct error *err);
/* It is found no more from now on. `why` is for the log, and `closed` may be NULL. */
void sandbox_entry_close(struct sandbox_entry *entry, const char *why,
                         void (*closed)(void *context), void *context);
/* Closing the sandbox cancels the user's operation. */
void sandbox_entry_add_user(struct sandbox_entry *entry, struct sandbox_user *user);
void sandbox_entry_remove_user(struct sandbox_entry *entry, struct sandbox_user *user);
bool sandbox_entry_is_in_use(const struct sandbox_entry *entry);
json_t *sandbox_entry_describe(const struct sandbox_entry *entry);

/* NULL if there is none. */
struct sandbox_entry *sandbox_registry_find(const struct service *service, const char *id);
void sandbox_registry_close_all(struct service *service);
/* Says that the operation's target is not open, and returns -1. */
int sandbox_refuse_unknown(struct operation *operation, struct error *err);
