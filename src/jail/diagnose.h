/* Turns a failed start into an error message, with the smallest known fix. All return -1. */
#pragma once

#include "base/error.h"
#include "jail/child.h"

int diagnose_clone(int errnum, struct error *err);
int diagnose_child(const struct child_report *report, struct error *err);
int diagnose_mapping(int errnum, bool is_dedicated, struct error *err);
