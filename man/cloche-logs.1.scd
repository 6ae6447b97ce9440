cloche-logs(1)

# NAME

cloche-logs - show the log of a running server

# SYNOPSIS

*cloche logs* [_options_] [_ID_]

# DESCRIPTION

Prints the latest part of the log of a *cloche-serve*(1), as JSON Lines. With an _ID_, it prints only the
lines of that run or sandbox. It needs libcurl.

# OPTIONS

; generated flags logs: Options
*--url* _URL_
	Ask this server. Default: CLOCHE_URL, or http://127.0.0.1:8470.

*-f*
	Go on printing lines as they come.

*--follow*
	The same as -f.
; end generated

# ENVIRONMENT

*CLOCHE_TOKEN*
	The server's token for clients.

# SEE ALSO

*cloche*(1), *cloche-serve*(1), *cloche-ps*(1)
