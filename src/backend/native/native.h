/* The native back end: namespaces, Landlock, seccomp and cgroups, with no daemon and no root. */
#pragma once

#include "backend/native/cell.h"

extern const struct backend native_backend;

/* Adds the notes on what a started cell lacks. */
void native_note_gaps(struct cell *cell);
