#include "jail/diagnose.h"

#include "base/fd.h"
#include "jail/assets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROFILE_DEFAULT_PATH "/usr/{,local/}bin/cloche"

static bool setting_is(const char *path, uint64_t value)
{
    uint64_t actual;
    return file_read_number(AT_FDCWD, path, "", &actual) == 0 && actual == value;
}

static bool in_container(void)
{
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
           getenv("KUBERNETES_SERVICE_HOST");
}

static void append_profile(const char *binary, struct error *err)
{
    struct span line;
    for (struct span rest = embedded_content(asset_apparmor_profile);
         span_split(&rest, '\n', &line);) {
        scoped_string text = span_copy(line);
        char *path = strstr(text, PROFILE_DEFAULT_PATH);
        if (path)
            error_append(err, "    %.*s%s%s\n", (int)(path - text), text, binary,
                         path + strlen(PROFILE_DEFAULT_PATH));
        else if (text[0] && text[0] != '#')
            error_append(err, "    %s\n", text);
    }
}

/* AppArmor reads a path as a pattern, which must match this binary and no other. */
static char *own_path_as_pattern(void)
{
    scoped_string path = realpath("/proc/self/exe", NULL);
    if (!path)
        return string_copy(PROFILE_DEFAULT_PATH);
    scoped_buffer pattern = {0};
    for (const char *next = path; *next; next++)
        buffer_add_format(&pattern, "%s%c", strchr("\\\"*?[]{}^", *next) ? "\\" : "", *next);
    return span_copy(buffer_span(&pattern));
}

static void advise_apparmor(struct error *err)
{
    scoped_string binary = own_path_as_pattern();
    bool certain = setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", 1);
    error_append(err,
                 ".\nThis host lets a user namespace be made, but denies the capabilities in it. "
                 "That is %s AppArmor, as on Ubuntu since 24.04. To exempt Cloche alone, save "
                 "this as /etc/apparmor.d/cloche:\n\n",
                 certain ? "the work of" : "most often");
    append_profile(binary, err);
    error_append(err, "\nand run: sudo apparmor_parser -r /etc/apparmor.d/cloche\n"
                      "Whoever can write to that path gains the same right, so on a shared "
                      "machine install Cloche where only root can write. The other way is "
                      "--backend docker, which needs no user namespace");
    if (!certain && in_container())
        error_append(err, ".\nIn a container, its own AppArmor profile may be the cause: start it "
                          "with --security-opt apparmor=unconfined");
}

int diagnose_clone(int errnum, struct error *err)
{
    error_set(err, ERROR_SANDBOX, errnum, "cannot create the sandbox's user namespace");
    if (errnum == ENOSPC)
        error_append(err, ". The host allows no more namespaces: raise the sysctl "
                          "user.max_user_namespaces, or its sibling for another kind");
    else if (errnum == EINVAL || errnum == ENOSYS)
        error_append(err, ". Cloche needs Linux 5.15 or later with user namespaces; on Windows, "
                          "use WSL 2");
    else if (errnum != EPERM && errnum != EACCES)
        return -1;
    else if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", 0))
        error_append(err, ". Allow them with: sudo sysctl kernel.unprivileged_userns_clone=1");
    else if (in_container())
        error_append(err, ". This container's seccomp profile refuses them: start it with "
                          "--security-opt seccomp=unconfined (in Kubernetes, seccompProfile type "
                          "Unconfined). It needs no added capability, and not --privileged");
    else
        error_append(err, ". A chroot, a seccomp filter (systemd's RestrictNamespaces=), SELinux "
                          "or AppArmor refuses them to this process");
    return -1;
}

int diagnose_child(const struct child_report *report, struct error *err)
{
    const char *subject = report->subject;
    int errnum = report->errnum;
    if (subject && errnum == EXDEV)
        return fail_config(err, 0,
                           "cannot mount %s: it is inside another mount, where Cloche creates "
                           "nothing; make that path on the host first, or choose another",
                           subject);
    if (subject && errnum == ELOOP)
        return fail_config(err, 0, "cannot mount %s: that path leads through a link", subject);
    error_set(err, ERROR_SANDBOX, errnum, "the sandbox could not %s%s%s", report->failed_to,
              subject ? " " : "", subject ? subject : "");
    if (errnum == ENOSYS)
        error_append(err, ". Cloche needs Linux 5.15 or later");
    else if ((errnum == EPERM || errnum == EACCES) && !report->had_privilege)
        advise_apparmor(err);
    else if (errnum == EPERM)
        error_append(err, ". A seccomp filter or security module around Cloche refuses that step%s",
                     in_container() ? "; start the container with --security-opt seccomp=unconfined"
                                    : "");
    return -1;
}

int diagnose_mapping(int errnum, bool is_dedicated, struct error *err)
{
    if (is_dedicated && (errnum == EPERM || errnum == EACCES))
        return fail(err, errnum,
                    "root needs CAP_SETUID and CAP_SETGID to give a sandbox a uid of its own. Keep "
                    "those two, or run Cloche as a normal user, who needs none. The kernel said");
    return diagnose_child(&(struct child_report){.failed_to = "map its uid", .errnum = errnum},
                          err);
}
