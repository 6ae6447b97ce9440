cloche-rpc(1)

# NAME

cloche-rpc - be the engine of an SDK

# SYNOPSIS

*cloche rpc* [_options_]

# DESCRIPTION

Speaks lines of JSON on standard input and output, and ends every sandbox when its input ends. The
Python SDK and libcloche start it themselves. To write another SDK, see
docs/internals/protocols.md in Cloche's source.

# OPTIONS

; generated flags rpc: Options
*--caller* _PID_
	Also end when this process does.
; end generated

# SEE ALSO

*cloche*(1)
