cloche-audit(1)

# NAME

cloche-audit - verify or show an audit log

# SYNOPSIS

*cloche audit verify* _FILE_

*cloche audit show* _FILE_

# DESCRIPTION

*verify* checks that no record of an audit log was edited, removed, reordered or cut off.

*show* prints the records one to a line. It needs no key, and checks nothing.

# ENVIRONMENT

*CLOCHE_AUDIT_KEY*
	The log's key. Without it, the key is the file that Cloche made when it wrote the log.

# FILES

$XDG_STATE_HOME/cloche, or ~/.local/state/cloche
	The folder of that key.

# EXIT STATUS

*verify* exits with 1, and names the first bad record, if the log was changed.

# SEE ALSO

*cloche*(1), *cloche-config*(5)
