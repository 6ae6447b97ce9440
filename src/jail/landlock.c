#include "jail/landlock.h"

#include "base/fd.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Rights that are newer than the oldest headers. */
#define REFER (1ULL << 13)
#define TRUNCATE (1ULL << 14)
#define IOCTL_DEV (1ULL << 15)
#define RESOLVE_UNIX (1ULL << 16)

#define READ \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITE_FILE (LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE)
#define NEVER (LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK)

int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    /* ABI 1 refuses every rename from one folder to another. */
    return abi >= 2 ? (int)abi : 0;
}

/* The ABI's scopes and port rules are left out: the namespaces leave nothing for them to refuse. */
static uint64_t known_rights(int abi)
{
    uint64_t newest = abi >= 9 ? RESOLVE_UNIX : abi >= 5 ? IOCTL_DEV : abi >= 3 ? TRUNCATE : REFER;
    return newest | (newest - 1);
}

static int allow(int ruleset, const char *path, uint64_t rights)
{
    scoped_fd fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    struct landlock_path_beneath_attr rule = {
        .allowed_access = S_ISDIR(status.st_mode) ? rights : rights & WRITE_FILE,
        .parent_fd = fd,
    };
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int landlock_apply(int abi, const struct mount_plan *plan)
{
    uint64_t known = known_rights(abi);
    /* Without RESOLVE_UNIX, a program still reaches the sockets that were bound in its domain. */
    uint64_t granted = known & ~NEVER & ~RESOLVE_UNIX;
    struct landlock_ruleset_attr handled = {.handled_access_fs = known};
    scoped_fd ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0 || allow(ruleset, "/", READ) < 0 ||
        allow(ruleset, "/dev", known & (WRITE_FILE | IOCTL_DEV)) < 0)
        return -1;
    for (size_t i = 0; i < plan->count; i++) {
        const struct mount_step *step = &plan->steps[i];
        if (step->flags & STEP_WRITABLE && allow(ruleset, step->path, granted) < 0)
            return -1;
    }
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}
