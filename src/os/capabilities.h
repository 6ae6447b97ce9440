#pragma once

/* Empties every set, in a process that has just made a user namespace. System calls alone; failure
 * is -1 with errno set. */
int capabilities_drop(void);
