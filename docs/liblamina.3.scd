liblamina(3)

# NAME

liblamina - keep and mount container layers, from many processes at once

# SYNOPSIS

*#include <lamina.h>*

Build with *pkg-config --cflags --libs lamina*, or with CMake's
*find_package(Lamina)* and the target *Lamina::lamina*.

# DESCRIPTION

A store keeps layers: *committed* ones, which are read-only and may be parents,
*active* ones, which are writable, and *views*. An *image* is a config and a top
layer, and *tags* name images. Each of these, and each mount, has a 64-bit id
that is never used again. A _ref_ is a name, a tag or a digest, resolved as in
*laminactl*(1).

Calls do their work in the caller, through shared memory. A caller that cannot
attach for writing goes through *laminad*(8), behind the same functions. The
library never prints, exits, installs a signal handler or enters a namespace. It
may start threads.

This page has the rules and the functions. The headers in _lamina/_ describe
each struct's members and each flag.

## Results

A function that returns *int* gives 0, or the number or descriptor that is
stated, or a negative errno. After a failure its _ret_ arguments are untouched.
What a successful call did survives a power cut, unless a flag waived that.

An iterator, whose name ends in *\_next*, gives 1 for an item and 0 at the end.
Its _cursor_ starts at 0. What exists throughout is seen exactly once.

## Structs

A struct that starts with _struct_size_ may grow. Set that member to the
struct's size, also in one that the call fills, and zero the rest. Options that
are shorter than the library's are read as filled with zeros, longer ones are
accepted if their tail is zero, and unknown flags are refused. _options_ may
always be NULL.

## What keeps a layer

A layer stays while it has a pin, a handle, a mount, a child or an image. Creating
and importing set the pin, and removing drops it; an ephemeral layer has none.
Whoever lets go last deletes the layer. When a process dies, another client
drops its handles and ends its mounts.

## Threads and processes

Threads may share a store. It does not cross *fork*(2): in the child, calls give
*-ECHILD* and closing only frees memory. Slow calls take a _progress_ callback,
which runs at least every 200 ms, on any thread but never twice at once. A
non-zero result from it cancels the call, which undoes its work.

# FUNCTIONS

## Stores

int *lamina_store_open*(const char \*_root_, const struct lamina_store_options \*_options_, lamina_store \*\*_ret_)
	Opens the store at _root_, and makes it on first use. NULL is
	*$LAMINA_ROOT*, else _/var/lib/lamina_ for root and _$XDG_DATA_HOME/lamina_
	for others. The options choose the timeout, the keyspace for names, and
	whether to go through the service.

void *lamina_store_close*(lamina_store \*_store_)
	Ends and frees the store's remaining handles and mountpoints, drains, and
	detaches. Accepts NULL.

int *lamina_store_drain*(lamina_store \*_store_)
	Waits for the deletions that this client has deferred.

const char \**lamina_store_root*(const lamina_store \*_store_)++
const char \**lamina_store_id*(const lamina_store \*_store_)
	The absolute path, and the id of 32 digits. Both live as long as _store_.

int *lamina_store_reap*(lamina_store \*_store_)++
int *lamina_store_reap_fd*(lamina_store \*_store_)
	The first cleans up after dead clients now; other calls do so only now and
	then. The second returns a descriptor, owned by the store, that polls
	readable from when a client has left until the next reap.

int *lamina_store_open_segment*(lamina_store \*_store_)
	Returns a new read-only descriptor of the segment, for a service to pass on.

int *lamina_store_destroy*(const char \*_root_)
	Deletes a store with its mounts, layers and segment. Gives *-EBUSY* while a
	client is attached.

const char \**lamina_last_error*(void)
	This thread's last failure, with its cause and subject, as UTF-8 without
	control characters.

const char \**lamina_version*(void)
	The library's version, such as 1.0.0.

## Layers

int *lamina_import*(lamina_store \*_store_, int _fd_, const struct lamina_import_options \*_options_, lamina_layer \*\*_ret_)
	Makes a committed layer of the tar that _fd_ gives, plain or compressed. One
	that the store has is not stored again, unless it is damaged. _ret_ may be
	NULL.

int *lamina_create*(lamina_store \*_store_, const char \*_name_, const char \*_parent_, const struct lamina_create_options \*_options_, lamina_layer \*\*_ret_)
	Makes an active layer, or a view, on the committed layer _parent_. _parent_
	and _ret_ may be NULL. The options give labels, a size limit, and files that
	are in no diff. *LAMINA_CREATE_VOLATILE* never flushes it, and
	*LAMINA_CREATE_EPHEMERAL* sets no pin.

int *lamina_get*(lamina_store \*_store_, const char \*_ref_, lamina_layer \*\*_ret_)++
int *lamina_get_id*(lamina_store \*_store_, uint64_t _id_, lamina_layer \*\*_ret_)
	Take a handle. An image stands for its top layer.

int *lamina_release*(lamina_layer \*_layer_)
	Frees a handle, whatever the result. Accepts NULL.

uint64_t *lamina_layer_id*(const lamina_layer \*_layer_)++
const char \**lamina_layer_chain_id*(const lamina_layer \*_layer_)
	A handle's id, and its ChainID or NULL.

int *lamina_stat*(lamina_store \*_store_, const char \*_ref_, struct lamina_info \*_info_)++
int *lamina_stat_id*(lamina_store \*_store_, uint64_t _id_, struct lamina_info \*_info_)
	Describe a layer, with no lock and no system call. By id, also one that is
	removed but still kept.

int *lamina_layer_next*(lamina_store \*_store_, uint64_t _flags_, uint64_t \*_cursor_, struct lamina_info \*_info_)
	Iterates over the layers, in no order.

const char \**lamina_kind_name*(uint32_t _kind_)
	"committed", "active", "view", or NULL.

int *lamina_get_labels*(lamina_store \*_store_, uint64_t _id_, struct lamina_label \*\*_ret_, size_t \*_ret_n_)++
int *lamina_set_labels*(lamina_store \*_store_, uint64_t _id_, const struct lamina_label \*_labels_, size_t _n_labels_, uint64_t _flags_)
	Read a layer's or an image's labels, sorted, in one allocation for
	*free*(3); change some of them in one step. A NULL value deletes its key.

int *lamina_usage*(lamina_store \*_store_, uint64_t _id_, uint64_t \*_ret_size_, uint64_t \*_ret_inodes_)
	The bytes and inodes of a layer's own files. Walks an active layer, unless
	it has a size limit.

int *lamina_remove*(lamina_store \*_store_, const char \*_ref_, const struct lamina_remove_options \*_options_)
	Frees the name at once; holders and children keep a working layer. A mounted
	layer gives *-EBUSY* unless forced. A tag is dropped, and an image goes with
	its last tag.

## Mounts

int *lamina_mount*(lamina_layer \*_layer_, const struct lamina_mount_options \*_options_, lamina_mountpoint \*\*_ret_)
	Mounts a layer, read-only unless it is active. Callers that ask for the same
	place share a counted mount. It ends with its owner unless it has
	*LAMINA_MOUNT_PERSIST*. *LAMINA_MOUNT_DETACHED* gives only a descriptor. The
	options also take a target, id maps and an SELinux label.

const char \**lamina_mountpoint_path*(const lamina_mountpoint \*_mountpoint_)++
int *lamina_mountpoint_fd*(lamina_mountpoint \*_mountpoint_)++
uint64_t *lamina_mountpoint_id*(const lamina_mountpoint \*_mountpoint_)
	The path, or NULL for a detached mount; an *O_PATH* descriptor of its root,
	owned by the mountpoint; its id.

int *lamina_unmount*(lamina_mountpoint \*_mountpoint_, uint64_t _flags_)
	Ends the mount and frees the object. After a failure both are as before.
	*LAMINA_UNMOUNT_KEEP* leaves a lasting mount. Accepts NULL. A mount that
	another covers gives *-EBUSY*, even with *LAMINA_UNMOUNT_LAZY*.

int *lamina_unmount_lasting*(lamina_store \*_store_, uint64_t _layer_id_, const char \*_target_, uint64_t _flags_)++
int *lamina_unmount_id*(lamina_store \*_store_, uint64_t _mount_id_, uint64_t _flags_)
	End a lasting mount, whoever made it. A NULL _target_ is the one inside the
	store, or else the only one.

int *lamina_mount_next*(lamina_store \*_store_, uint64_t _layer_id_, uint64_t \*_cursor_, struct lamina_mount_info \*_info_)
	Iterates over a layer's mounts, with an item for each count.

## Changes

int *lamina_diff*(lamina_layer \*_layer_, const struct lamina_diff_options \*_options_, lamina_change_fn _visit_, void \*_userdata_)
	Calls _visit_ for each difference from the layer's parent, in order of name.

int *lamina_commit*(lamina_layer \*_layer_, const struct lamina_commit_options \*_options_, lamina_layer \*\*_ret_, uint64_t \*_ret_image_id_)
	Makes a committed layer of the changes, and an image whose config extends
	the one that _layer_ came from. _layer_ stays as it is. The same changes
	give the same ChainID. Both results may be NULL.

int *lamina_export_layer*(lamina_layer \*_layer_, int _fd_, const struct lamina_export_layer_options \*_options_)
	Writes a layer's tar: the very bytes that were imported, or what a commit
	would make.

## Images

int *lamina_load*(lamina_store \*_store_, int _fd_, const struct lamina_load_options \*_options_)
	Imports an OCI layout, a docker archive or a layer tar, told by its content,
	from a file, a pipe or a directory. After a failure the store is as it was.

int *lamina_save*(lamina_store \*_store_, const char \*const \*_refs_, int _fd_, const struct lamina_save_options \*_options_)
	Writes the images that the NULL-terminated _refs_ name, as the tar of an OCI
	layout that Docker can be given too.

int *lamina_pull*(lamina_store \*_store_, const char \*_image_, const struct lamina_pull_options \*_options_, lamina_layer \*\*_ret_)++
int *lamina_push*(lamina_store \*_store_, const char \*_ref_, const char \*_image_, const struct lamina_push_options \*_options_, char \*_ret_digest_)
	Move an image from and to an OCI registry, leaving out the layers that are
	there already. _ret_ and _ret_digest_ may be NULL; the latter has
	*LAMINA_DIGEST_SIZE* bytes.

int *lamina_image_create*(lamina_store \*_store_, lamina_layer \*_top_, const void \*_config_, size_t _config_size_, uint64_t _flags_, uint64_t \*_ret_id_)
	Makes or finds the image of _config_ and the imported layer _top_. A NULL
	config is a minimal one. Layers that were imported without a flush are
	flushed first, unless _flags_ has *LAMINA_IMAGE_NO_SYNC*. With
	*LAMINA_IMAGE_PULLED* the image is spared from eviction as a pulled one is:
	until a layer is created on it, or the pull grace is over.

int *lamina_image_stat*(lamina_store \*_store_, const char \*_ref_, struct lamina_image_info \*_info_)++
int *lamina_image_stat_id*(lamina_store \*_store_, uint64_t _id_, struct lamina_image_info \*_info_)++
int *lamina_image_next*(lamina_store \*_store_, uint64_t \*_cursor_, struct lamina_image_info \*_info_)
	Describe an image, and iterate over all.

int *lamina_image_config*(lamina_store \*_store_, uint64_t _id_, char \*\*_ret_, size_t \*_ret_size_)
	An image's config, byte for byte and with a NUL after it, for *free*(3).

int *lamina_tag*(lamina_store \*_store_, const char \*_ref_, const char \*_name_)
	Makes _name_ a tag of the image _ref_. An existing tag moves in one step.

int *lamina_get_tags*(lamina_store \*_store_, uint64_t _id_, char \*\*\*_ret_)++
int *lamina_tag_next*(lamina_store \*_store_, uint64_t \*_cursor_, struct lamina_tag_info \*_info_)
	The tags of an image, or of the images on a layer, NULL-terminated and in
	one allocation for *free*(3); and an iterator over all tags.

## Engines that mount for themselves

int *lamina_layer_directories*(lamina_layer \*_layer_, struct lamina_directories \*\*_ret_)
	The directories that make up a layer, in one allocation for *free*(3).
	Lamina does not know of mounts made from them.

int *lamina_seal*(lamina_layer \*_layer_, const char \*_name_, const struct lamina_snapshot_options \*_options_)
	Turns an active layer that is not mounted into the committed layer _name_,
	in place. It has no ChainID. Gives *-EBUSY* also while an open file or
	another mount namespace keeps an earlier *lamina_mount*() alive. Mounts made
	from *lamina_layer_directories*() are the caller's to end first.

int *lamina_alias*(lamina_store \*_store_, const char \*_name_, const char \*_parent_, uint64_t _source_id_, const struct lamina_snapshot_options \*_options_)
	Makes a committed layer that shows the files of another, without a copy.

## Space and repair

int *lamina_store_space*(lamina_store \*_store_, lamina_space_item_fn _item_, void \*_userdata_, struct lamina_space \*_space_)
	Sums up what takes the disk, and calls _item_ for each thing that could be
	evicted, the least recently used first.

int *lamina_prune*(lamina_store \*_store_, const struct lamina_prune_options \*_options_, struct lamina_prune_result \*_result_)
	Removes leftovers and unused images without a tag; given a limit, tagged
	ones too.

int *lamina_get_setting*(lamina_store \*_store_, const char \*_name_, uint64_t \*_ret_)++
int *lamina_set_setting*(lamina_store \*_store_, const char \*_name_, uint64_t _value_)++
const char \**lamina_setting_name*(size_t _index_)
	Read and change the store's durable settings, such as *min-free-bytes*. The
	last gives each name in turn, and then NULL.

int *lamina_store_make_room*(lamina_store \*_store_, uint64_t \*_ret_again_usec_)
	Evicts until the free space that the settings ask for is there, and returns
	the number of items evicted. _ret_again_usec_ gets the time after which to
	call again.

int *lamina_check*(lamina_store \*_store_, const struct lamina_check_options \*_options_, struct lamina_check_result \*_result_)
	Compares the segment, the disk and the kernel's mounts while others work,
	and repairs on request. Returns 0 if it ran to its end; _result_ says what
	it found.

## Watching

int *lamina_store_status*(lamina_store \*_store_, struct lamina_status \*_status_)
	Counts of what the store holds, and totals of what was done.

int *lamina_client_next*(lamina_store \*_store_, uint64_t \*_cursor_, struct lamina_client_info \*_info_)++
int *lamina_holder_next*(lamina_store \*_store_, uint64_t _layer_id_, uint64_t \*_cursor_, struct lamina_client_info \*_info_)++
int *lamina_lock_next*(lamina_store \*_store_, uint64_t \*_cursor_, struct lamina_lock_info \*_info_)
	Iterate over the attached clients; those with a handle of a layer; and who
	holds or waits for a lock.

int *lamina_watch_open*(lamina_store \*_store_, lamina_watch \*\*_ret_)++
void *lamina_watch_close*(lamina_watch \*_watch_)
	Watch the events that follow. A watch is for one thread at a time, and is
	closed before its store.

int *lamina_watch_fd*(const lamina_watch \*_watch_)++
int *lamina_watch_next*(lamina_watch \*_watch_, struct lamina_event \*_event_)
	A descriptor to poll, and the next event. Writers never wait: a reader that
	fell behind gets *LAMINA_EVENT_LOST*. Skip types that you do not know.

const char \**lamina_event_name*(uint32_t _type_)
	"added", "removed" and so on, or NULL.

## The service

int *lamina_discover*(const char \*_bus_, struct lamina_service_info \*_info_)
	Describes the service on _bus_, with the store that it serves, and starts it
	if the bus can.

const char \**lamina_bus_error_name*(int _code_, char \*_buffer_)++
int *lamina_bus_error_code*(const char \*_name_)
	Translate between a negative errno and a D-Bus error name. _buffer_ has
	*LAMINA_BUS_ERROR_SIZE* bytes.

# ERRORS

*-ENOENT*
	No such layer, image, tag or store.

*-EEXIST*
	The name is taken, or is being created.

*-EBUSY*
	The layer is mounted or in use, or its mount cannot be shared.

*-ESTALE*
	The ref names another layer than the id in the options.

*-EINVAL*
	A bad name, label, flag or struct size, or the wrong kind of layer.

*-EBADMSG*
	Damaged input, or a wrong digest.

*-ENOSPC*, *-EFBIG*
	The disk or the segment is full; the input is larger than _max_size_.

*-ETIMEDOUT*
	Another client made no progress for the store's timeout, by default 30
	seconds. The message names it.

*-ECANCELED*
	A callback asked to stop.

*-ECONNREFUSED*, *-ECONNRESET*
	The call needs the service, and there is none, or it went away meanwhile.

# ENVIRONMENT

*LAMINA_ROOT*
	The store, where _root_ is NULL.

*LAMINA_BUS*
	*system*, *user*, an address, or *none* never to go through the service.

*LAMINA_RUNTIME_DIR*
	A directory on a tmpfs for a new segment.

*LAMINA_MIRRORS*
	Mirrors to pull from, separated by commas.

*LAMINA_LEGACY_MOUNT*
	With *1*, mount as on kernels before Linux 6.8.

*SOURCE_DATE_EPOCH*
	The latest time that a file has in a commit.

# EXAMPLE

Mount a new layer on the image *debian*, and let both go again:

```
#include <err.h>
#include <lamina.h>
#include <stdio.h>

int main(void)
{
        struct lamina_create_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_CREATE_EPHEMERAL,
        };
        lamina_mountpoint *mountpoint;
        lamina_store *store;
        lamina_layer *layer;

        if (lamina_store_open(NULL, NULL, &store) < 0 ||
            lamina_create(store, "job", "debian", &options, &layer) < 0 ||
            lamina_mount(layer, NULL, &mountpoint) < 0)
                errx(1, "%s", lamina_last_error());

        puts(lamina_mountpoint_path(mountpoint));
        lamina_store_close(store);
}
```

_docs/examples/ci-runner.c_ goes on to run a job and commit it.

# SEE ALSO

*laminactl*(1), *lamina-store*(5), *laminad*(8)
