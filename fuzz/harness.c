#include "harness.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <ftw.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

static char *scratch;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    json_object_seed(1); /* so that one seed gives one run */
    require(sodium_init() >= 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct span){(const char *)data, size});
    return 0;
}

/* The linker puts these in place of the real ones: no input may make a folder or await a disk. */
int __wrap_file_make_folder(const char *path)
{
    return 0;
}

int __wrap_fdatasync(int fd)
{
    return 0;
}

int __wrap_fsync(int fd)
{
    return 0;
}

void broken(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

bool same(struct span a, struct span b)
{
    return a.length == b.length && (!a.length || memcmp(a.data, b.data, a.length) == 0);
}

bool same_buffers(const struct buffer *a, const struct buffer *b)
{
    return same(buffer_span(a), buffer_span(b));
}

bool holds(struct span text, const char *part)
{
    return text.length && memmem(text.data, text.length, part, strlen(part));
}

struct span take_until(struct span *input, char separator)
{
    struct span part;
    return span_split(input, separator, &part) ? part : span_take(input, input->length);
}

struct span take_line(struct span *input)
{
    return take_until(input, '\n');
}

char *take_text(struct span *input)
{
    return span_copy(take_line(input));
}

json_t *parsed(struct span text)
{
    struct error err;
    return value_parse(text, &err);
}

void require_writable(const json_t *value)
{
    scoped_buffer text = {0};
    require(value);
    value_dump(value, &text);
    scoped_json again = parsed(buffer_span(&text));
    require(json_equal(value, again));
}

void require_same_in_pieces(stream_reader *read, struct span input)
{
    scoped_buffer whole = {0};
    scoped_buffer split = {0};
    read(input, input.length, &whole);
    read(input, 1 + input.length % 7, &split);
    require(same_buffers(&whole, &split));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

char *scratch_path(const char *name)
{
    if (!scratch) {
        const char *parent = getenv("TMPDIR");
        scratch = path_join(parent ? parent : "/tmp", "cloche-fuzz-XXXXXX");
        require(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    }
    return path_join(scratch, name);
}

/* With O_TRUNC, ext4 would write it out at each close. */
char *scratch_file(const char *name, struct span content)
{
    char *path = scratch_path(name);
    unlink(path);
    scoped_fd fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    require(fd >= 0 && fd_write_all(fd, content) == 0);
    return path;
}
