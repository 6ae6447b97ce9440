/* Carries out a plan. All here is system calls alone; failure is -1 with errno set. */
#pragma once

#include "jail/mount/plan.h"

#include <sys/types.h>

struct root {
    int fd, scratch;
    dev_t device, scratch_device;
    bool has_proc;
    /* Private: the folder that the last step was taken in, where the next mostly is too. */
    struct folder {
        int fd;
        bool is_ours; /* and not the host's, so things may be made in it */
        struct span path;
    } last;
};

/* A detached copy of a STEP_BIND's source, with the step's restrictions. */
int mount_open_bind(const struct mount_step *step);
int mount_map_ids(int tree, int user_namespace);
int mount_attach(int tree, int dir, const char *path);

/* In the order of these four: no mount event may pass to or from the host... */
int mount_make_private(void);
/* ...the root and the scratch tmpfs are made, with sizes as tmpfs spells them... */
int mount_begin(struct root *root, const char *scratch_bytes, const char *scratch_inodes);
/* ...each step is taken, where EXDEV means that it would have to write in a host folder... */
int mount_take_step(struct root *root, struct mount_step *step);
/* ...and the root becomes read-only, and all that this process can see. */
int mount_enter(const struct root *root);

/* In place of mount_begin and mount_enter, where this process has a copy of a finished root. The
 * steps then cover what is there. */
int mount_begin_over(struct root *root, const char *scratch_bytes, const char *scratch_inodes);
