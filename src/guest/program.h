/* The program's processes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

#define PROGRAM_STDIO 3

struct program {
    pid_t pid;                /* its first process, or 0 */
    int stdio[PROGRAM_STDIO]; /* its ends of the pipes, until they are handed over */
};

/* Makes the pipe for the program's descriptor `number`, and returns the guest's end of it. */
int program_pipe(struct program *program, int number);
void program_close_stdio(struct program *program);

/* `command` is the payload of FRAME_START. */
int program_start(struct program *program, struct span command, struct error *err);
/* Reaps all that has ended. Returns the first process's exit code if it was among them, or -1. */
int program_reap(struct program *program);
/* Kills every other process of the sandbox, and waits for them. Returns as program_reap does. */
int program_sweep(struct program *program);
