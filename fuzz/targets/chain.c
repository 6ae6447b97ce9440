/* A line of an audit log, and again as the members of a record. */
#include "harness.h"

#include "audit/chain.h"

void fuzz(struct span input)
{
    struct span key = span_of("key");
    struct chain_position first = {0}, link, sealed = {0};
    struct id id;
    if (chain_read_position(input, &link))
        require(strlen(link.mac) == 64 && holds(input, link.mac));
    require(!chain_follows(key, &first, input));
    if (chain_read_log_id(input, &id))
        require(strlen(id.text) == 20 && !strpbrk(id.text, "/."));

    scoped_buffer out = {0};
    chain_seal(key, &sealed, input, &out);
    struct span line = {buffer_data(&out), out.length - 1};
    require(chain_read_position(line, &link) && link.seq == 1 && strcmp(link.mac, sealed.mac) == 0);
    require(chain_follows(key, &first, line) && !chain_follows(key, &sealed, line));
}
