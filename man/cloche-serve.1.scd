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

; generated flags serve: Options
*--listen* _HOST:PORT_
	Listen here; port 0 takes a free port. Default: 127.0.0.1:8470.

*--server-name* _NAME_
	Accept this name in the Host header of a request. Repeatable.

*--max-runs* _COUNT_
	Run this many programs at once. Default: 4 for each core.

*--max-queue* _COUNT_
	Let this many runs wait, and answer further ones with 429. Default: 1024.

*--max-waiting* _COUNT_
	Let this many wait for each of: a reviewer, a reader, pip. Default: 128.

*--max-sandboxes* _COUNT_
	Let this many sandboxes be open, and answer more with 429. Default: 64.

*--ready* _COUNT_
	Keep this many fresh sandboxes ready for Python. Default: 4.

*--max-body* _SIZE_
	Answer a request that has a larger body with 413. Default: 32M.

*--idle-timeout* _TIME_
	Close a sandbox or MCP session that is unused for so long. Default: 15m.

*--drain-timeout* _TIME_
	After SIGTERM, let work go on for this long. Default: 60.

*--config* _FILE_
	Read options from a JSON file; flags win.
; end generated

It also takes the SANDBOX OPTIONS and the TOOL OPTIONS of *cloche*(1).

# ENVIRONMENT

*CLOCHE_TOKEN*
	The token that clients need. If it is not set, one is made and printed.

*CLOCHE_REVIEWER_TOKEN*
	The token that is needed to approve a tool call.

# SEE ALSO

*cloche*(1), *cloche-ps*(1), *cloche-logs*(1), *cloche-config*(5)
