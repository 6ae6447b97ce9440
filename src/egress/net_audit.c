#include "egress/net_audit.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define NOTES_MAX 16
#define NOTE_LENGTH_MAX 1024
#define NAMES_MAX 64
#define REFUSALS_MAX 1000

/* A record on its way to the disk. */
struct entry {
    struct audit_wait wait;
    struct audit_log *log;
    struct net_audit *audit;
};

void net_audit_note(struct net_audit *audit, const char *format, ...)
{
    char note[NOTE_LENGTH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(note, sizeof note, format, args);
    va_end(args);
    struct strings *notes = &audit->notes;
    if (text_is_listed(note, (const char *const *)notes->items))
        return;
    if (notes->count < NOTES_MAX)
        strings_add(notes, string_copy(note));
    else if (notes->count == NOTES_MAX)
        strings_add(notes, string_copy("Further notes on the network are left out."));
}

/* A name's state is set once, and changes only when the name is connected to. */
static void set_name(struct net_audit *audit, const struct host_name *name, json_t *state)
{
    if (!audit->names)
        audit->names = json_object();
    bool is_known = json_object_get(audit->names, name->text) != NULL;
    if (is_known ? json_is_true(state) : json_object_size(audit->names) < NAMES_MAX)
        json_object_set(audit->names, name->text, state);
}

void net_audit_note_lookup(struct net_audit *audit, const struct host_name *name, struct span ports)
{
    scoped_buffer list = {0};
    for (uint32_t port; span_take_u32(&ports, &port);)
        buffer_add_format(&list, "%s%u", list.length ? " or " : "", port);
    scoped_json text = json_string(buffer_data(&list));
    set_name(audit, name, text);
}

void net_audit_note_connection(struct net_audit *audit, const struct host_name *name)
{
    set_name(audit, name, json_true());
}

static void note_unused_names(struct net_audit *audit)
{
    const char *name;
    const json_t *ports;
    json_object_foreach (audit->names, name, ports) {
        if (json_is_string(ports))
            net_audit_note(audit,
                           "%s was looked up, but no connection came on port %s, where it can be "
                           "reached. For another port, add %s:PORT to allow_hosts.",
                           name, json_string_value(ports), name);
    }
    json_object_clear(audit->names);
}

static void close_if_written(struct net_audit *audit)
{
    if (audit->closed && !audit->unwritten)
        audit->closed(audit->owner);
}

static void on_written(void *owner, const struct error *failure)
{
    struct entry *entry = owner;
    struct net_audit *audit = entry->audit;
    if (failure && !audit->closed)
        net_audit_note(audit, "A connection is not recorded: %s.", failure->message);
    audit_log_free(entry->log);
    free(entry);
    audit->unwritten--;
    close_if_written(audit);
}

/* Within a run, this record need not be synced: the run's last record is, and comes after it. */
static void add_entry(struct net_audit *audit, struct audit_log *log, const char *event,
                      json_t *fields)
{
    struct entry *entry = memory_new(sizeof *entry);
    *entry = (struct entry){{.done = on_written, .owner = entry}, audit_log_share(log), audit};
    bool is_covered = audit->is_in_run && log == audit->log;
    if (audit_log_add(log, event, fields, !is_covered, &entry->wait))
        audit->unwritten++;
    else
        free(entry);
}

bool net_audit_admit(struct net_audit *audit)
{
    return !audit->log || ++audit->admissions <= NET_AUDIT_CONNECTIONS_MAX;
}

void net_audit_record(struct net_audit *audit, struct audit_log *log, json_t *fields)
{
    audit->refused += value_is(json_object_get(fields, "status"), "refused");
    add_entry(audit, log, "connection", fields);
}

void net_audit_record_refusal(struct net_audit *audit, json_t *fields)
{
    audit->refused += value_is(json_object_get(fields, "status"), "refused");
    if (++audit->refusals <= REFUSALS_MAX)
        add_entry(audit, audit->log, "connection", fields);
    else
        json_decref(fields);
}

static void record_refusal_count(struct net_audit *audit)
{
    if (audit->refusals > REFUSALS_MAX)
        add_entry(audit, audit->log, "refusals",
                  json_pack("{sI}", "count", (json_int_t)(audit->refusals - REFUSALS_MAX)));
    audit->refusals = 0;
}

void net_audit_begin_run(struct net_audit *audit, struct audit_log *log)
{
    record_refusal_count(audit);
    audit_log_free(audit->log);
    audit->log = audit_log_share(log);
    audit->admissions = 0;
    audit->is_in_run = true;
}

void net_audit_end_run(struct net_audit *audit, struct strings *notes)
{
    record_refusal_count(audit);
    note_unused_names(audit);
    strings_extend(notes, &audit->notes);
    strings_free(&audit->notes);
    audit->is_in_run = false;
}

void net_audit_close(struct net_audit *audit, void (*closed)(void *owner), void *owner)
{
    record_refusal_count(audit);
    audit_log_free(audit->log);
    strings_free(&audit->notes);
    json_decref(audit->names);
    audit->closed = closed;
    audit->owner = owner;
    close_if_written(audit);
}
