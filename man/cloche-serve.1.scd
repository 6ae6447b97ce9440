cloche-serve(1)

# NAME

cloche-serve - offer sandboxes over HTTP

# SYNOPSIS

*cloche serve* [_options_]

# DESCRIPTION

Offers sandboxes over HTTP and MCP, with a page at / for approving tool calls. A request can only
narrow the options that are given here. The log goes to standard output, as JSON Lines. It needs
libmicrohttpd.

# OPTIONS

*--listen* _HOST:PORT_
	Where to listen. Port 0 takes a free one. Default: 127.0.0.1:8470.

*--server-name* _NAME_
	A host name by which clients reach this server. Repeatable.

*--max-runs* _COUNT_
	Runs at once. Default: 4 for each core.

*--max-queue* _COUNT_
	Runs that may wait. More are refused. Default: 1024.

*--max-sandboxes* _COUNT_
	Sandboxes that may be open. Default: 64.

*--ready* _COUNT_
	Fresh sandboxes to keep ready for Python. Default: 4.

*--max-body* _SIZE_
	The largest body of a request. Default: 32M.

*--idle-timeout* _TIME_
	Close a sandbox that is unused for this long. Default: 15m.

*--drain-timeout* _TIME_
	After SIGTERM, cancel what is left by then. Default: 60.

*--config* _FILE_
	Read options from a JSON file: see *cloche-config*(5). A flag replaces the file's value,
	or adds to its list or map.

It also takes the SANDBOX OPTIONS and the TOOL OPTIONS of *cloche*(1).

# ENVIRONMENT

*CLOCHE_TOKEN*
	The token that clients need. If it is not set, one is made and printed.

*CLOCHE_REVIEWER_TOKEN*
	The token that is needed to approve a tool call.

# SEE ALSO

*cloche*(1), *cloche-ps*(1), *cloche-logs*(1), *cloche-config*(5)
