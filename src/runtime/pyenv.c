#include "runtime/pyenv.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool read_from(const char *folder, const char *name, struct buffer *text)
{
    scoped_string path = path_join(folder, name);
    scoped_fd fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0)
        fd_read_some(fd, text, KIB);
    return fd >= 0;
}

/* The variable, or else the nearest .python-version, or else the global file. */
static void read_choice(const char *root, struct buffer *choice)
{
    const char *variable = getenv("PYENV_VERSION");
    if (variable && variable[0]) {
        buffer_add_text(choice, variable);
        return;
    }
    scoped_string folder = getenv("PYENV_DIR") ? NULL : getcwd(NULL, 0);
    while (folder && !read_from(folder, ".python-version", choice)) {
        if (strcmp(folder, "/") == 0) {
            read_from(root, "version", choice);
            return;
        }
        string_replace(&folder, path_parent(folder));
    }
}

char *pyenv_resolve(const char *shim)
{
    scoped_string shims = path_parent(shim);
    scoped_string root = path_parent(shims);
    scoped_buffer choice = {0};
    if (strcmp(basename(shims), "shims") != 0)
        return NULL;
    read_choice(root, &choice);
    const char *version = buffer_data(&choice);
    size_t length = strcspn(version, "/:# \t\r\n");
    if (!length || version[0] == '.' || version[length + strspn(version + length, "\r\n")])
        return NULL;
    scoped_string program =
        string_format("%s/versions/%.*s/bin/%s", root, (int)length, version, basename(shim));
    return access(program, X_OK) == 0 ? string_copy(program) : NULL;
}
