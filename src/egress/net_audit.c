#include "egress/net_audit.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOTES_MAX 16
#define NOTE_LENGTH_MAX 1024
#define NAMES_MAX 64
#define REFUSALS_MAX 1000

/* A record on its way to the disk. */
struct entry {
    struct audit_wait wait;
    struct audit_log *log;
    struct logbook *logbook;
};

struct witness witness_share(struct witness witness)
{
    return (struct witness){audit_log_share(witness.log), json_incref(witness.run)};
}

bool witness_record(struct witness witness, const char *event, json_t *fields, bool durably,
                    struct audit_wait *wait)
{
    if (!witness.log) {
        json_decref(fields);
        return false;
    }
    json_t *record = json_copy(witness.run);
    json_object_update_new(record, fields);
    audit_log_add(witness.log, event, record, durably, wait);
    return true;
}

void witness_free(struct witness *witness)
{
    audit_log_free(witness->log);
    json_decref(witness->run);
    *witness = (struct witness){0};
}

void logbook_note(struct logbook *logbook, const char *format, ...)
{
    char note[NOTE_LENGTH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(note, sizeof note, format, args);
    va_end(args);
    struct strings *notes = &logbook->notes;
    for (size_t i = 0; i < notes->count; i++) {
        if (strcmp(notes->items[i], note) == 0)
            return;
    }
    if (notes->count < NOTES_MAX)
        strings_add(notes, string_copy(note));
    else if (notes->count == NOTES_MAX)
        strings_add(notes, string_copy("Further notes on the network are left out."));
}

/* The first word on a name stands, unless the next is that it was connected to. */
static void set_name(struct logbook *logbook, const struct host_name *name, json_t *state)
{
    if (!logbook->names)
        logbook->names = json_object();
    bool is_known = json_object_get(logbook->names, name->text) != NULL;
    if (is_known ? json_is_true(state) : json_object_size(logbook->names) < NAMES_MAX)
        json_object_set(logbook->names, name->text, state);
}

void logbook_expect(struct logbook *logbook, const struct host_name *name, struct span ports)
{
    scoped_buffer list = {0};
    for (uint32_t port; span_take_u32(&ports, &port);)
        buffer_add_format(&list, "%s%u", list.length ? " or " : "", port);
    scoped_json text = json_string(buffer_data(&list));
    set_name(logbook, name, text);
}

void logbook_arrive(struct logbook *logbook, const struct host_name *name)
{
    set_name(logbook, name, json_true());
}

static void note_unused_names(struct logbook *logbook)
{
    const char *name;
    const json_t *ports;
    json_object_foreach (logbook->names, name, ports) {
        if (json_is_string(ports))
            logbook_note(logbook,
                         "%s was looked up, but no connection came on port %s, where it can be "
                         "reached. For another port, add %s:PORT to allow_hosts.",
                         name, json_string_value(ports), name);
    }
    json_object_clear(logbook->names);
}

static void close_if_written(struct logbook *logbook)
{
    if (logbook->closed && !logbook->unwritten)
        logbook->closed(logbook->owner);
}

static void on_written(void *owner, const struct error *failure)
{
    struct entry *entry = owner;
    struct logbook *logbook = entry->logbook;
    if (failure && !logbook->closed)
        logbook_note(logbook, "A connection is not recorded: %s.", failure->message);
    audit_log_free(entry->log);
    free(entry);
    logbook->unwritten--;
    close_if_written(logbook);
}

/* Within a run, the record of its end sees to it that this one is synced. */
static void add_entry(struct logbook *logbook, struct witness witness, const char *event,
                      json_t *fields)
{
    struct entry *entry = memory_new(sizeof *entry);
    *entry =
        (struct entry){{.done = on_written, .owner = entry}, audit_log_share(witness.log), logbook};
    bool is_covered = logbook->is_in_run && witness.log == logbook->witness.log;
    if (witness_record(witness, event, fields, !is_covered, &entry->wait))
        logbook->unwritten++;
    else
        free(entry);
}

bool logbook_admit(struct logbook *logbook)
{
    return !logbook->witness.log || ++logbook->admissions <= LOGBOOK_CONNECTIONS_MAX;
}

void logbook_record(struct logbook *logbook, struct witness witness, json_t *fields)
{
    logbook->refused += value_is(json_object_get(fields, "status"), "refused");
    add_entry(logbook, witness, "connection", fields);
}

void logbook_record_refusal(struct logbook *logbook, json_t *fields)
{
    logbook->refused += value_is(json_object_get(fields, "status"), "refused");
    if (++logbook->refusals <= REFUSALS_MAX)
        add_entry(logbook, logbook->witness, "connection", fields);
    else
        json_decref(fields);
}

static void sum_up_refusals(struct logbook *logbook)
{
    if (logbook->refusals > REFUSALS_MAX)
        add_entry(logbook, logbook->witness, "refusals",
                  json_pack("{sI}", "count", (json_int_t)(logbook->refusals - REFUSALS_MAX)));
    logbook->refusals = 0;
}

void logbook_begin_run(struct logbook *logbook, struct witness witness)
{
    sum_up_refusals(logbook);
    witness_free(&logbook->witness);
    logbook->witness = witness_share(witness);
    logbook->admissions = 0;
    logbook->is_in_run = true;
}

void logbook_end_run(struct logbook *logbook, struct strings *notes)
{
    sum_up_refusals(logbook);
    note_unused_names(logbook);
    for (size_t i = 0; i < logbook->notes.count; i++)
        strings_add(notes, string_copy(logbook->notes.items[i]));
    strings_free(&logbook->notes);
    logbook->is_in_run = false;
}

void logbook_close(struct logbook *logbook, void (*closed)(void *owner), void *owner)
{
    sum_up_refusals(logbook);
    witness_free(&logbook->witness);
    strings_free(&logbook->notes);
    json_decref(logbook->names);
    logbook->closed = closed;
    logbook->owner = owner;
    close_if_written(logbook);
}
