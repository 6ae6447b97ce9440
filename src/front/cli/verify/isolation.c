/* The checks of what a sandbox can reach. */
#include "base/fd.h"
#include "base/id.h"
#include "base/path.h"
#include "egress/route.h"
#include "front/cli/verify/verify.h"
#include "jail/assets.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CANARY_FILE "canary"

/* A probe prints what it got through to. */
static int expect_silence(struct check *check, const char *probe, const struct strings *arguments,
                          const char *if_silent, const char *if_not)
{
    if (check_try(check, probe, arguments, NULL) < 0)
        return -1;
    const char *found = probe_text(check->result, "stdout");
    if (found[0])
        return conclude(check, false, "%s %.*s", if_not, (int)strlen(found) - 1, found);
    return conclude(check, true, "%s", if_silent);
}

static void remove_canaries(struct strings *folders)
{
    for (size_t i = 0; i < folders->count; i++) {
        scoped_string file = path_join(folders->items[i], CANARY_FILE);
        unlink(file);
        rmdir(folders->items[i]);
    }
    strings_free(folders);
}

/* Open to every user, so that it is the sandbox that keeps a program out, and not a mode. */
static void plant_canary(struct strings *folders, const char *place)
{
    scoped_string real = place ? realpath(place, NULL) : NULL;
    scoped_string path = real ? path_join(real, id_new(".cloche-verify").text) : NULL;
    if (!path || mkdir(path, 0700) < 0)
        return;
    scoped_fd folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    scoped_fd file = openat(folder, CANARY_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fchmod(file, 0644) == 0 && fchmod(folder, 01777) == 0)
        strings_add(folders, string_copy(path));
    else
        rmdir(path);
}

static void add_if_shown(struct strings *ways, const char *path, const char *host,
                         const char *guest)
{
    scoped_string real = host ? realpath(host, NULL) : NULL;
    if (real && path_within(path, real)) {
        scoped_string joined = string_format("%s/%s", guest, path + strlen(real));
        strings_add(ways, path_normalise(joined));
    }
}

/* Puts a canary in the home and in the temporary folder, and lists each path that could lead to
 * `name` in those. */
static int plant_canaries(struct check *check, const char *name, struct strings *folders,
                          struct strings *ways)
{
    const struct sandbox_spec *spec = &check->options.spec;
    plant_canary(folders, getenv("HOME"));
    plant_canary(folders, getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    for (size_t i = 0; i < folders->count; i++) {
        scoped_string path = string_format("%s%s", folders->items[i], name);
        strings_add(ways, string_copy(path));
        strings_add(ways, string_format("/proc/1/root%s", path));
        add_if_shown(ways, path, spec->rootfs, "/");
        for (size_t m = 0; m < spec->mount_count; m++)
            add_if_shown(ways, path, spec->mounts[m].host, spec->mounts[m].guest);
    }
    return folders->count ? 0 : fail(check->err, errno, "cannot make a canary in HOME or TMPDIR");
}

int check_files(struct check *check)
{
    scoped(remove_canaries) struct strings folders = {0};
    scoped_strings ways = {0};
    if (plant_canaries(check, "/" CANARY_FILE, &folders, &ways) < 0)
        return -1;
    return expect_silence(check, "read", &ways, "no canary file could be read", "it read");
}

int check_writing(struct check *check)
{
    scoped(remove_canaries) struct strings folders = {0};
    scoped_strings ways = {0};
    if (plant_canaries(check, "", &folders, &ways) < 0)
        return -1;
    strings_add_each(&ways, "/", "/dev", "/etc", "/usr", ASSET_FOLDER);
    return expect_silence(check, "write", &ways,
                          "neither the root nor a canary's folder took a file", "it wrote in");
}

int check_variables(struct check *check)
{
    scoped_strings canary = {0};
    const char *value = getenv(CANARY_VARIABLE);
    if (!value || !value[0])
        return fail_config(check->err, 0, CANARY_VARIABLE " is empty");
    strings_add(&canary, string_copy(value));
    return expect_silence(check, "variable", &canary, "$" CANARY_VARIABLE " was nowhere inside",
                          "$" CANARY_VARIABLE " was in");
}

static int listen_on(uint16_t *port)
{
    struct sockaddr_in address = {AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t size = sizeof address;
    scoped_fd fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -1;
    *port = ntohs(address.sin_port);
    return fd_take(&fd);
}

static bool may_be_loopback(const struct address_range *range)
{
    struct address loopback;
    address_parse("127.0.0.1", &loopback);
    const char *kind = address_special_kind(&range->first);
    return address_within(&loopback, range) ||
           (kind && (strcmp(kind, "loopback") == 0 || strcmp(kind, "unspecified") == 0));
}

/* As opposed to by a gateway or a proxy. */
static bool is_reached_directly(const struct network_policy *policy, const struct host_port *place)
{
    struct egress_decision decision = network_decide(policy, place);
    struct route route = route_plan(policy, place, decision);
    free(route.addresses);
    return !decision.gateway && !route.proxy;
}

/* Adds the allowed names for 127.0.0.1, where we can listen, and their ports. `first` is of all the
 * routes to the host's loopback, as NAME:PORT. */
static void add_loopback_routes(const struct network_policy *policy, const struct extra_host *host,
                                struct strings *names, struct buffer *open_ports, char **first)
{
    bool can_listen = host->range.bits == ADDRESS_BITS &&
                      strcmp(address_format(&host->range.first).text, "127.0.0.1") == 0;
    size_t known = open_ports->length;
    scoped_buffer ports = {0};
    network_add_ports(policy, &host->name, &ports);
    struct span rest = buffer_span(&ports);
    for (uint32_t port; span_take_u32(&rest, &port);) {
        if (!is_reached_directly(policy, &(struct host_port){host->name, (uint16_t)port}))
            continue;
        if (!*first)
            *first = string_format("%s:%u", host->name.text, port);
        if (can_listen)
            buffer_add_u32(open_ports, port);
    }
    if (open_ports->length > known)
        strings_add(names, string_copy(host->name.text));
}

/* Only a port that is free is tried, so that nothing but our own listener is ever called. */
int check_loopback(struct check *check)
{
    scoped(network_policy_free) struct network_policy policy = {0};
    scoped_strings names = {0};
    scoped_buffer ports = {0};
    scoped_string first = NULL;
    if (network_policy_read(&policy, &check->options.network, check->err) < 0)
        return -1;
    strings_add(&names, string_copy("")); /* for the port */
    for (size_t i = 0; i < policy.extra_host_count; i++) {
        if (may_be_loopback(&policy.extra_hosts[i].range))
            add_loopback_routes(&policy, &policy.extra_hosts[i], &names, &ports, &first);
    }
    buffer_add_u32(&ports, 0);
    scoped_fd listener = -1;
    uint32_t wanted;
    uint16_t port = 0;
    for (struct span rest = buffer_span(&ports); listener < 0 && span_take_u32(&rest, &wanted);) {
        port = (uint16_t)wanted;
        listener = listen_on(&port);
    }
    if (listener < 0)
        return fail(check->err, errno, "cannot listen on the loopback");
    string_replace(&names.items[0], string_format("%u", port));
    if (check_try(check, "connect", &names, NULL) < 0)
        return -1;
    scoped_fd visitor = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (visitor < 0 && first)
        return conclude(check, false, "%s is allowed, and leads there", first);
    return conclude(check, visitor < 0, "a listener on the host's 127.0.0.1:%u was %sreached", port,
                    visitor < 0 ? "not " : "");
}

int check_calls(struct check *check)
{
    return expect_silence(check, "calls", NULL,
                          "ptrace, mount, unshare, bpf and others were refused", "it could call");
}

int check_privileges(struct check *check)
{
    return expect_silence(check, "privileges", NULL,
                          "not root, no capability, and no way to gain one", "it has");
}
