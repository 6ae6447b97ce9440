cloche-ps(1)

# NAME

cloche-ps - list the sandboxes of a running server

# SYNOPSIS

*cloche ps* [_options_]

# DESCRIPTION

Lists the open sandboxes of a *cloche-serve*(1), and its runs that are under way. It needs libcurl.

# OPTIONS

; generated flags ps: Options
*--url* _URL_
	Ask this server. Default: CLOCHE_URL, or http://127.0.0.1:8470.

*--json*
	Print a list in JSON.
; end generated

# ENVIRONMENT

*CLOCHE_TOKEN*
	The server's token for clients.

# SEE ALSO

*cloche*(1), *cloche-serve*(1), *cloche-logs*(1)
