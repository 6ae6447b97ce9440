#include "egress/gateway/ca_bundle.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define BETWEEN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n"
#define FILE_MAX (16 * MIB)

const char *const ca_bundle_variables[] = {
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",      "GIT_SSL_CAINFO",
    "PIP_CERT",      "AWS_CA_BUNDLE",      "NODE_EXTRA_CA_CERTS", NULL,
};

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

struct bundle_builder {
    struct buffer *bundle;
    json_t *seen; /* its keys are the paths and the certificates so far */
};

static bool is_new(struct bundle_builder *builder, const char *text)
{
    return !json_object_get(builder->seen, text) &&
           json_object_set_nocheck(builder->seen, text, json_true()) == 0;
}

/* Such a file may hold a private key too, so only what lies between the two marks is taken. */
static int add_file(struct bundle_builder *builder, const char *path)
{
    scoped_buffer text = {0};
    if (is_new(builder, path) && file_read(AT_FDCWD, path, &text, FILE_MAX) < 0)
        return -1;
    for (const char *at = buffer_data(&text); (at = strstr(at, BEGIN));) {
        at += strlen(BEGIN);
        scoped_string content = span_copy((struct span){at, strspn(at, BETWEEN)});
        at += strlen(content);
        if (strncmp(at, END, strlen(END)) == 0 && is_new(builder, content))
            buffer_add_format(builder->bundle, BEGIN "%s" END "\n", content);
    }
    return 0;
}

/* OpenSSL finds a folder's certificates by names like 9d66eef0.0. */
static void add_folders(struct bundle_builder *builder, const char *list)
{
    for (struct span rest = span_of(list); rest.length; span_take(&rest, 1)) {
        scoped_string folder = span_copy(span_take(&rest, strcspn(rest.data, ":")));
        scoped_string pattern = string_format("%s/????????.[0-9]", folder);
        scoped(globfree) glob_t found = {0};
        glob(pattern, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_file(builder, found.gl_pathv[i]);
    }
}

void ca_bundle_gather(struct ca_bundle *ca, const struct network_settings *settings)
{
    scoped_json seen = json_object();
    struct bundle_builder builder = {&ca->bundle, seen};
    for (size_t i = 0; i < COUNT(system_bundles) && !ca->bundle.length; i++)
        add_file(&builder, system_bundles[i]);
    const char *folders = network_variable(settings, "SSL_CERT_DIR");
    if (folders)
        add_folders(&builder, folders);
    for (const char *const *name = ca_bundle_variables; *name; name++) {
        const char *path = network_variable(settings, *name);
        if (!path || add_file(&builder, path) == 0)
            continue;
        if (errno == EISDIR)
            add_folders(&builder, path);
        else
            strings_add_format(&ca->notes,
                               "The certificates in the host's %s are not trusted here, "
                               "since that file cannot be read: %m.",
                               *name);
    }
}

void ca_bundle_free(struct ca_bundle *ca)
{
    buffer_free(&ca->bundle);
    strings_free(&ca->notes);
}
