/* Changes that a reviewer or a hook makes to a call's bound arguments.
 *
 * An edit, as it is kept and shown, maps each argument that was changed to {"from": ..., "to":
 * ...}. One that was added has no "from", and one that was taken out has no "to". Where "to" is not
 * the value itself, there is also "abridged": true. */
#pragma once

#include "json/value.h"

/* The arguments to bind afresh: those that were `given`, with what `wanted` changes of `bound`. So
 * no validator is applied to its own output. */
json_t *edit_merge(json_t *given, const json_t *bound, json_t *wanted);
/* Fails if binding `merged` changed a value that was to stay, or a number that was asked for. */
int edit_check(const json_t *merged, const json_t *bound, const json_t *wanted,
               const json_t *rebound, struct error *err);

/* Adds to `edit` each argument that `wanted` changes of `bound`, as the other two show it. */
void edit_record(json_t *edit, const json_t *bound, const json_t *wanted, json_t *shown_before,
                 json_t *shown_after);
/* Takes out of `edit` what a hook had put into the arguments, between the two that are given. */
void edit_hide_hook(json_t *edit, json_t *before_hook, const json_t *after_hook);
bool edit_is_whole(const json_t *edit);
/* A copy of `args` with the edit made. */
json_t *edit_apply(json_t *args, const json_t *edit);
/* Adds words such as "cents from 900 to 500". */
void edit_add_text(const json_t *edit, struct buffer *out);
