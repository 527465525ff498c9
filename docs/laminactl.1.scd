laminactl(1)

; The build replaces the two comments in capitals with what each command says of itself.

# NAME

laminactl - keep container images and the writable layers on top of them

# SYNOPSIS

*laminactl* [_OPTION_...] _COMMAND_ [_ARGUMENT_...]

# DESCRIPTION

A Lamina store keeps container layers and mounts them with overlayfs. Any number
of processes can use one store at once: each works on it directly, through shared
memory. The service, *laminad*(8), is needed only by clients that cannot do so,
such as those in another PID namespace.

There are three kinds of layer. A *committed* layer is read-only, and may be the
parent of others. An *active* layer is writable, like a container's. A *view*
shows its parent read-only. An *image* is a config and a top layer, and *tags*
are names for images.

When an ordinary user works on a store of their own, laminactl enters a user
namespace with that user's subordinate ids. To mount a layer there, use
*laminactl unshare*.

Results go to standard output, and messages and progress to standard error.
Control characters, and bytes that are not UTF-8, are shown as \\x_NN_.

# OPTIONS

These may come before or after the command. After *--*, nothing is an option.

An option takes one value unless it says that it may be repeated. Of several, the
last counts, with a warning, so that a wrapper can give defaults. An option that has
no effect beside another gets a warning too.

; @OPTIONS@
# ARGUMENTS

_REF_, _PARENT_
	A layer or an image. It is tried, in this order, as: an exact name or tag; a
	ChainID (the digest of a layer with all those below it) or an image digest,
	written *sha256:*...; a tag in another of Docker's spellings (*debian* finds
	*docker.io/library/debian:latest*); _REPOSITORY_*@*_DIGEST_ of a manifest or an
	index that an image came as; the first 12 or more digits of exactly one ChainID.

_NAME_, _TAG_
	1 to 1,024 bytes of UTF-8 without control characters, not beginning with
	*sha256:*. Slashes, spaces, commas and colons are ordinary.

_BYTES_
	A number, perhaps with K, M, G, T or P, as in *512M* or *1.5GiB*. Every unit
	is a power of 1,024.

_TIME_, _SECONDS_
	Seconds, or numbers with ms, s, m, h, d or w, as in *90*, *1.5h* or *2d12h*.

_MAP_
	An id mapping, [*u:*|*g:*]_INSIDE_:_OUTSIDE_:_COUNT_. The _COUNT_ ids that start
	at _INSIDE_ in the layer appear in the mount as those that start at _OUTSIDE_.
	With *u:* it maps users, with *g:* groups, and otherwise both.

; @COMMANDS@
# JSON

With *--json* a command prints one JSON document. The exceptions are *events* and
*top*, which print one per line; *import*, which prints a line for each image; and
*run* and *exec*, which print only what their command prints.

A failure is JSON too, beside its message on standard error:

```
{"error":{"code":"not-found","message":"cannot pull ..."}}
```

This line goes to standard output. If that has a result already, or belongs to an
exported tar or to a job's command, it is the last line of standard error instead.

|[ *code*
:[ *meaning*
|  *not-found*
:  No such image, layer or file, in the store or in the registry.
|  *no-platform*
:  The image exists, but not for the wanted platform.
|  *ambiguous*
:  A ChainID is the top layer of several images, and one of them must be named.
|  *unreachable*, *timed-out*
:  A registry, a proxy or the service cannot be reached, or is silent. The second also means that another client holds things up.
|  *registry-error*, *protocol-error*
:  The registry answers with another error, such as status 429 or 503, or with something that makes no sense.
|  *denied*, *untrusted*
:  A login or a permission is lacking; a certificate is not trusted. Docker Hub also denies access to repositories that do not exist.
|  *usage*, *invalid*, *unsupported*
:  The command line is wrong; an input is wrong; it cannot be done here.
|  *exists*, *busy*, *damaged*, *no-space*, *too-large*, *cancelled*
:  As they say.
|  *failed*
:  Anything else. Later releases may give such failures codes of their own.

Later releases may add members. Ids have 64 bits, and so are strings. Times are
RFC 3339 in UTC, and sizes are in bytes. A member that does not apply is null.
Bytes that are not UTF-8 become U+FFFD.

A layer, as *inspect* and *ls* print it, has these members:

*id*, *name*, *keyspace*, *kind*
	An id is never reused. An imported layer's name is its ChainID. A keyspace is
	a separate set of names, such as those of one containerd.

*tags*, *labels*
	The tags of the images that have it as their top layer, and the layer's own
	labels.

*chain_id*, *diff_id*
	The digests of an imported or committed layer.

*image*, *manifest*, *index*, *platform*
	Of the image that was named, or else of the only one with this top layer: its
	digest, the digests of the manifest and the index that it came as, and its
	OS/ARCHITECTURE[/VARIANT].

*parent*, *parent_id*, *depth*
	The parent's name and id. A layer with none has depth 1.

*size*, *inodes*, *size_limit*
	The size and number of its own files, without its parents'. A writable layer
	is measured only with *--size*.

*disk_size*, *form*
	The disk that its own files take; and for a committed layer, how they are
	stored: *shared* or *directory*.

*created*, *updated*, *used*
	A layer is used when it is imported, tagged or mounted, or a layer is created
	on it.

*pinned*
	It stays until it is removed, even if nothing uses it.

*volatile*
	It is never flushed, and is gone after a reboot.

*removed*
	It has been removed, but a process or a child layer still uses it.

*unsynced*, *unverified*
	It was imported without a flush; and there has been a reboot since, so it will
	be verified before its next use.

*damaged*
	It needs repair.

*memory*
	Its changes live in a tmpfs.

*lost_writes*
	It has a size limit, and has lost writes because the store's disk was full or
	failed.

*checkpoints*
	An array of objects with *chain_id*, *image*, *tags* and *created*.

*handles*
	The number of references that running processes hold on it.

*mounts*
	An array of objects with *id*, *path*, *lasting*, *read_only*, *pid*,
	*namespace* and *created*. A mount that several callers share is listed once
	for each.

An image has *id*, *digest*, *manifest*, *index*, *platform*, *tags*, *chain_id*,
*layers* (ChainIDs, the base first), *labels*, *size*, *created* and *used*. If it is
a checkpoint, *checkpoint_of* is the id of the layer that it was taken of.

# EXIT STATUS

0 for success, 1 for a failure and 2 for wrong usage. *run* and *exec* pass on
the status of their command.

On Ctrl-C, a slow command undoes its work and then ends by that signal. If the
reader of its output goes away, laminactl ends silently by SIGPIPE.

# ENVIRONMENT

*LAMINA_ROOT*
	The store, where *--root* is not given. Otherwise it is _/var/lib/lamina_ for
	root and _$XDG_DATA_HOME/lamina_ for others. It is made on first use. In a
	directory that has other files, a command that only looks fails instead, and
	any other warns.

*LAMINA_LAYER_FORM*
	The layer form of a store that is made now: *directory*, or *shared* if the
	kernel can mount that, as by default.

*LAMINA_BUS*
	The bus on which a client that cannot attach looks for the service.

*SOURCE_DATE_EPOCH*
	In a commit, later file times are set back to this one.

*NO_COLOR*
	If set and not empty, no colour is used. None ever is outside a terminal.

*liblamina*(3) lists the variables that the library reads.

# SEE ALSO

*laminad*(8), *liblamina*(3), *lamina-store*(5), *subuid*(5)
