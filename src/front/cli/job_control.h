/* Ctrl-Z and the other signals by which a terminal stops a job: SIGTSTP, SIGTTIN and SIGTTOU. */
#pragma once

/* From now on, such a signal suspends this process's sandboxes before it stops the process. Where
 * they cannot be suspended, the process is not stopped either. Call it once. */
void job_control_start(void);
