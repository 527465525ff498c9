laminactl(1)

; The build replaces the two comments in capitals with what each command says of itself.

# NAME

laminactl - keep container images and the writable layers on top of them

# SYNOPSIS

*laminactl* [_OPTION_...] _COMMAND_ [_ARGUMENT_...]

# DESCRIPTION

A Lamina store keeps layers and mounts them with overlayfs. Any number of
processes use one store at once, directly, through shared memory. The service,
*laminad*, is needed only by clients that cannot attach themselves, such as
those in another PID namespace.

A layer is *committed* (read-only, and may be a parent), *active* (writable) or a
*view* (a read-only mount of its parent). An *image* is a config and a top layer,
and *tags* name images.

For an ordinary user's own store, laminactl enters a user namespace with the
user's subordinate ids. Mounts then need *laminactl unshare*.

Results go to standard output, and messages and progress to standard error.
Control characters, and bytes that are not UTF-8, are shown as \\x_NN_.

# OPTIONS

These may come before or after the command. After *--*, nothing is an option.

; @OPTIONS@
# ARGUMENTS

_REF_, _PARENT_
	Tried in this order: an exact name or tag; a ChainID or an image digest
	(*sha256:*...); a tag in one of Docker's short forms (*debian* finds
	*docker.io/library/debian:latest*); 12 or more digits that begin exactly one
	ChainID.

_NAME_, _TAG_
	1 to 1,024 bytes of UTF-8 without control characters, not beginning with
	*sha256:*. Slashes, spaces, commas and colons are ordinary.

_BYTES_
	A number, perhaps with K, M, G, T or P, as in *512M* or *1.5GiB*. Every unit
	is a power of 1,024.

_TIME_, _SECONDS_
	Seconds, or numbers with ms, s, m, h, d or w, as in *90*, *1.5h* or *2d12h*.

_MAP_
	Files that the layer gives to the _COUNT_ ids from _INSIDE_ on appear as
	owned by those from _OUTSIDE_ on. A range is for users with *u:*, for groups
	with *g:*, and otherwise for both.

; @COMMANDS@
# JSON

With *--json* a command prints one document; *events* and *top* print one a
line, and *run* and *exec* only what their command prints. Later releases may add
members. Ids have 64 bits and are strings. Times are RFC 3339 in UTC, and sizes
are bytes. What does not apply is null. Bytes that are not UTF-8 become U+FFFD.

A layer, as *inspect* and *ls* print it, has these members:

*id*, *name*, *keyspace*, *kind*
	An id is never reused. An imported layer's name is its ChainID.

*tags*, *labels*
	The tags of the images whose top it is, and the layer's own labels.

*chain_id*, *diff_id*
	The digests of an imported or committed layer.

*parent*, *parent_id*, *depth*
	The parent's name and id. A layer with none has depth 1.

*size*, *inodes*, *size_limit*
	Its own files. A writable layer is measured only with *--size*.

*created*, *updated*, *used*
	A use is an import, a mount, or a create on top of it.

*pinned*, *volatile*, *removed*, *unsynced*, *unverified*, *damaged*
	Whether it stays until it is removed; goes at a reboot; is only still kept by
	a holder or a child; was imported without a flush; awaits verification after
	a reboot; needs repair.

*handles*, *mounts*
	The number of handles, and an array with an object for each count of each
	mount: *id*, *path*, *lasting*, *read_only*, *pid*, *namespace* and *created*.

An image has *id*, *digest*, *tags*, *chain_id*, *layers* (ChainIDs, the base
first), *labels*, *size*, *created* and *used*.

# EXIT STATUS

0 for success, 1 for a failure and 2 for wrong usage; *run* and *exec* pass on
their command's. Ctrl-C undoes a slow command's work, which then ends by that
signal. If the reader of the output leaves, laminactl ends silently by SIGPIPE.

# ENVIRONMENT

*LAMINA_ROOT*
	The store, where *--root* is not given. Otherwise it is _/var/lib/lamina_ for
	root and _$XDG_DATA_HOME/lamina_ for others. It is made on first use.

*LAMINA_BUS*
	The bus on which a client that cannot attach looks for the service.

*SOURCE_DATE_EPOCH*
	The latest time that a file has in a commit.

*NO_COLOR*
	If set and not empty, no colour is used. None ever is outside a terminal.

*liblamina*(3) lists those that the library reads.

# SEE ALSO

*laminad*(8), *liblamina*(3), *lamina-store*(5), *subuid*(5)
