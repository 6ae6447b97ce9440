/* A file of certificates, which may hold keys too. */
#include "harness.h"

#include "egress/gateway/ca_bundle.h"

/* With something in the bundle already, the system's file is not read. */
static struct ca_bundle gather(struct span content)
{
    scoped(network_settings_free) struct network_settings settings = {.has_host_env = true};
    scoped_string path = scratch_file("bundle.pem", content);
    struct ca_bundle ca = {0};
    network_set_variable(&settings, string_format("SSL_CERT_FILE=%s", path));
    buffer_add_byte(&ca.bundle, '\n');
    ca_bundle_gather(&ca, &settings);
    return ca;
}

void fuzz(struct span input)
{
    scoped(ca_bundle_free) struct ca_bundle first = gather(input);
    scoped(ca_bundle_free) struct ca_bundle second = gather(buffer_span(&first.bundle));
    require(!holds(buffer_span(&first.bundle), "KEY-"));
    require(same_buffers(&first.bundle, &second.bundle));
}
