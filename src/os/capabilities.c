#include "os/capabilities.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A new user namespace starts with empty inheritable and ambient sets. */
int capabilities_drop(void)
{
    for (unsigned long number = 0; prctl(PR_CAPBSET_DROP, number) == 0;)
        number++;
    if (errno != EINVAL) /* which is the answer to the first number past the kernel's last */
        return -1;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return (int)syscall(SYS_capset, &header, none);
}
