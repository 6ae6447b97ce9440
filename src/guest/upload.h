/* Writes a file so that a failure leaves the old one as it was: the content goes to a temporary
 * file, which then takes the place of the real one. Failure is -1 with errno set. */
#pragma once

struct upload;

/* Makes the file's folders. Returns the descriptor to write to, and then sets `*begun`. */
int upload_begin(const char *path, struct upload **begun);
/* When all has been written. */
int upload_commit(struct upload *upload);
/* Removes the temporary file, if it is still there. Takes NULL. */
void upload_free(struct upload *upload);
