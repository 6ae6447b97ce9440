/* Tells whether earlier turns have left anything at work. */
#pragma once

#include "guest/program.h"

/* Whether there is a process besides the runner, or the runner has used any CPU time since the last
 * call. Its threads are judged so, because libraries keep pools of threads that do nothing. */
bool jobs_exist(struct program *program);
