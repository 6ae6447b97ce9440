cloche-verify(1)

# NAME

cloche-verify - try each boundary from inside a real sandbox

# SYNOPSIS

*cloche verify* [_options_]

# DESCRIPTION

Tries each boundary from inside a sandbox that has the given options, and prints what held. It tries
to reach only files, variables and a listener that it has placed on the host itself. It goes past
each limit by a bounded amount.

# OPTIONS

; generated flags verify: Options
*--json*
	Print the findings as JSON.

*--forked*
	Start each probe from a fork of a template.

*--config* _FILE_
	Read options from a JSON file; flags win.
; end generated

It also takes the SANDBOX OPTIONS of *cloche*(1).

# EXIT STATUS

0 if all held; 1 if one did not; 125 if one could not be tried.

# SEE ALSO

*cloche*(1), *cloche-doctor*(1)
