liblamina(3)

# NAME

liblamina - keep and mount container layers, from many processes at once

# SYNOPSIS

*#include <lamina.h>*

Build with *pkg-config --cflags --libs lamina*, or with CMake's
*find_package(Lamina)* and the target *Lamina::lamina*.

# DESCRIPTION

A store keeps three kinds of layer. A *committed* layer is read-only, and may be
the parent of others. An *active* layer is writable. A *view* shows its parent
read-only. An *image* is a config and a top layer, and *tags* are names for
images. Each layer, image, tag and mount has a 64-bit id that is never reused.

A _ref_ argument is a name, a tag or a digest, and is resolved as *laminactl*(1)
describes. A *handle* (*lamina_layer*) is a reference that keeps a layer alive.

Calls do their work in the calling process. The store's metadata is in shared
memory, the *segment*, which every client maps. If the caller cannot attach to it
for writing, the same functions go through the service, *laminad*(8).

The library never prints, exits, installs a signal handler or moves a caller's
thread to another namespace. It may start threads, and child processes that
send no *SIGCHLD* and that *wait*(2) does not see.

This page has the rules and the functions. The headers in _lamina/_ describe
each struct's members and each flag.

## Results

A function that returns *int* gives a negative errno on failure, and then leaves
its _ret_ arguments untouched. On success it gives 0, unless its description names
a number or a descriptor. What a successful call did survives a power cut, unless
a flag turned that off.

Functions whose names end in *\_next* are iterators. Set _cursor_ to 0 before the
first call. They give 1 for an item and 0 at the end. An item that exists during
the whole iteration is seen exactly once.

## Structs

A struct that starts with _struct_size_ may grow in later releases. Set that
member to the struct's size and zero the rest, also in a struct that the call
fills in. _options_ may always be NULL.

If the caller's options are shorter than the library's, the missing members count
as zero. If they are longer, the extra bytes must be zero. Unknown flags are
refused.

## What keeps a layer

A layer exists for as long as it has a pin, a handle, a mount, a child or an
image. The *pin* is a flag that means "keep this until it is removed": creating or
importing a layer sets it, and removing the layer clears it. An *ephemeral* layer
is one that is made without a pin.

Whoever drops the last of these references deletes the layer. When a process
dies, another client drops its handles and ends its mounts. A *lasting* mount is
the exception: it stays until somebody unmounts it.

## Threads and processes

Threads may share a store. A child of *fork*(2) must open its own: on the
parent's, calls give *-ECHILD* and closing only frees memory.

A program may run with descriptors 0 to 2 closed. The library keeps its files off
those numbers, and they are closed again when its calls have returned.

Slow calls take a _progress_ callback. It runs at least every 200 ms, on any
thread, but never on two at once. If it returns non-zero, the call is cancelled
and undoes its work.

## Other languages

The text of *lamina_last_error*() belongs to the thread, and its next call may
replace it. Where a runtime moves tasks between threads, as Go and asynchronous
Rust do, a binding must make the call and copy that text without leaving the
thread, and run nothing else on it in between.

Callbacks may run on threads that the library started. No exception or panic may
unwind through the library: catch it, cancel the call, and raise it afterwards.
Calls block, so give them a thread that may. Do not release a handle, or close its
store, while another thread uses it. Refuse strings that contain a NUL.

The Go package in _client/go_ of the source does all this.

# FUNCTIONS

## Stores

int *lamina_store_open*(const char \*_root_, const struct lamina_store_options \*_options_, lamina_store \*\*_ret_)
	Opens the store at _root_, and makes it on first use. NULL is
	*$LAMINA_ROOT*, else _/var/lib/lamina_ for root and _$XDG_DATA_HOME/lamina_
	for others. The options choose the timeout, whether to go through the
	service, and the keyspace: a separate set of layer names for this client.

	A client in a keyspace can set tags, but its refs find only that keyspace's
	names and whole digests. So it names an image by its digest, and its
	*lamina.keep* stays with the image when a tag moves.

	*LAMINA_STORE_DEDICATED* gives *-ENOTEMPTY* instead of making a store among
	other files. With *LAMINA_STORE_RESCUE*, a store on a read-only filesystem
	opens as the disk has it now, and calls that would change it give *-EROFS*.

void *lamina_store_close*(lamina_store \*_store_)
	Releases and frees the store's remaining handles and mountpoints, waits for
	deferred deletions, and detaches. Accepts NULL.

int *lamina_store_drain*(lamina_store \*_store_)
	Waits for this client's deferred deletions. The files of a large layer are
	deleted by a background thread, after the call that removed it has returned.

const char \**lamina_store_root*(const lamina_store \*_store_)++
const char \**lamina_store_id*(const lamina_store \*_store_)
	The absolute path, and the id of 32 digits. Both live as long as _store_.

int *lamina_store_reap*(lamina_store \*_store_)++
int *lamina_store_reap_fd*(lamina_store \*_store_)
	The first cleans up after dead clients at once; other calls do so only now
	and then. The second returns a descriptor, owned by the store, that becomes
	readable when a client leaves, and stays so until the next reap.

int *lamina_store_open_segment*(lamina_store \*_store_)
	Returns a new read-only descriptor of the segment, for a service to pass on.

int *lamina_store_find_lost_segment*(const char \*_root_)
	Opening reaches a deleted segment through the clients that still have it,
	which a process in another user namespace cannot. Call this before entering
	one, and keep the descriptor that it returns until the store is open. Gives
	*-ENOENT* if no segment is lost, or none is found.

int *lamina_store_destroy*(const char \*_root_)
	Deletes a store with its mounts, layers and segment. Gives *-EBUSY* while a
	client is attached.

const char \**lamina_last_error*(void)
	This thread's last failure, with its cause and subject, as UTF-8 without
	control characters.

int *lamina_last_error_code*(void)
	The negative errno that goes with that message, or 0 before any failure.

const char \**lamina_version*(void)
	The library's version, such as 1.0.0.

## Layers

int *lamina_import*(lamina_store \*_store_, int _fd_, const struct lamina_import_options \*_options_, lamina_layer \*\*_ret_)
	Makes a committed layer from the tar that is read from _fd_, plain or
	compressed. A layer that the store already has is not stored again, unless
	the stored one is damaged. _ret_ may be NULL.

int *lamina_create*(lamina_store \*_store_, const char \*_name_, const char \*_parent_, const struct lamina_create_options \*_options_, lamina_layer \*\*_ret_)
	Makes an active layer, or a view, on the committed layer _parent_. _parent_
	and _ret_ may be NULL. The options give labels, a size limit, and init files,
	which show in the layer but are in no diff. With *LAMINA_CREATE_VOLATILE* the
	layer is never flushed, and is gone after a reboot. With
	*LAMINA_CREATE_EPHEMERAL* it gets no pin, and goes with its last reference. With
	*LAMINA_CREATE_MEMORY* it is volatile, and its changes live in a tmpfs of the
	size limit, which is mounted in the caller's mount namespace.

int *lamina_get*(lamina_store \*_store_, const char \*_ref_, lamina_layer \*\*_ret_)++
int *lamina_get_id*(lamina_store \*_store_, uint64_t _id_, lamina_layer \*\*_ret_)
	Take a handle on a layer. Given an image, they take one on its top layer.

int *lamina_release*(lamina_layer \*_layer_)
	Releases a handle, and frees it even if the call fails. Accepts NULL.

uint64_t *lamina_layer_id*(const lamina_layer \*_layer_)++
const char \**lamina_layer_chain_id*(const lamina_layer \*_layer_)
	A handle's id, and its ChainID or NULL.

int *lamina_stat*(lamina_store \*_store_, const char \*_ref_, struct lamina_info \*_info_)++
int *lamina_stat_id*(lamina_store \*_store_, uint64_t _id_, struct lamina_info \*_info_)
	Describe a layer, with no lock and no system call. The second also finds a
	layer that has been removed but is still in use.

int *lamina_layer_next*(lamina_store \*_store_, uint64_t _flags_, uint64_t \*_cursor_, struct lamina_info \*_info_)
	Iterates over the layers, in no order.

const char \**lamina_kind_name*(uint32_t _kind_)
	"committed", "active", "view", or NULL.

int *lamina_get_labels*(lamina_store \*_store_, uint64_t _id_, struct lamina_label \*\*_ret_, size_t \*_ret_n_)++
int *lamina_set_labels*(lamina_store \*_store_, uint64_t _id_, const struct lamina_label \*_labels_, size_t _n_labels_, uint64_t _flags_)
	The first gives a layer's or an image's labels, sorted, in one allocation for
	*free*(3). The second changes the given labels atomically. A NULL value
	deletes its key.

int *lamina_get_labels_ref*(lamina_store \*_store_, const char \*_ref_, struct lamina_label \*\*_ret_, size_t \*_ret_n_)++
int *lamina_set_labels_ref*(lamina_store \*_store_, const char \*_ref_, const struct lamina_label \*_labels_, size_t _n_labels_, uint64_t _flags_)
	The same by ref. A tag or a digest stands for its image, and also shows and
	deletes the labels of the top layer; a ChainID does so for the untagged images
	on it. _lamina.keep_ goes along when the tag that it was given to moves.

int *lamina_usage*(lamina_store \*_store_, uint64_t _id_, uint64_t \*_ret_size_, uint64_t \*_ret_inodes_)
	The disk and the inodes that a layer's own files take. For an active layer without a
	size limit, this walks its files.

int *lamina_remove*(lamina_store \*_store_, const char \*_ref_, const struct lamina_remove_options \*_options_)
	Removes a layer, a tag or an image. A layer's name is free at once, but the
	layer keeps working for those who have a handle on it, and for its children.
	A get or a create that meets a removal under way waits for its outcome.
	A mounted layer gives *-EBUSY* unless the removal is forced. An image goes
	with its last tag.

## Mounts

int *lamina_mount*(lamina_layer \*_layer_, const struct lamina_mount_options \*_options_, lamina_mountpoint \*\*_ret_)
	Mounts a layer, read-only unless it is active. Callers that ask for the same
	place share one reference-counted mount. It ends when its owner closes the
	store or dies, unless *LAMINA_MOUNT_PERSIST* makes it a lasting mount. With
	*LAMINA_MOUNT_DETACHED* it is attached nowhere, and is reached only through
	a descriptor. The options also take a target, id maps and an SELinux label.
	*LAMINA_MOUNT_JOIN* shares an active layer's mount even if that is in another
	mount namespace, and *LAMINA_MOUNT_AS_IS* takes that mount's id map and label.

const char \**lamina_mountpoint_path*(const lamina_mountpoint \*_mountpoint_)++
int *lamina_mountpoint_fd*(lamina_mountpoint \*_mountpoint_)++
uint64_t *lamina_mountpoint_id*(const lamina_mountpoint \*_mountpoint_)
	The path, or NULL for a detached mount; an *O_PATH* descriptor of its root,
	owned by the mountpoint; its id.

int *lamina_unmount*(lamina_mountpoint \*_mountpoint_, uint64_t _flags_)
	Ends the mount and frees the object. After a failure both are as before.
	With *LAMINA_UNMOUNT_KEEP* only the object is freed, and the mount becomes a
	lasting one. If another mount covers this one, the call gives *-EBUSY*, even
	with *LAMINA_UNMOUNT_LAZY*. Accepts NULL.

	A layer with a size limit is written back first. If it has lost writes, because
	the store's disk was full or failed, the mount still ends, and *lamina_stat*()
	then gives *LAMINA_INFO_LOST_WRITES*.

int *lamina_unmount_lasting*(lamina_store \*_store_, uint64_t _layer_id_, const char \*_target_, uint64_t _flags_)++
int *lamina_unmount_id*(lamina_store \*_store_, uint64_t _mount_id_, uint64_t _flags_)
	End a lasting mount, whoever made it. A NULL _target_ means the mount inside
	the store or, if there is none, the layer's only one.

int *lamina_mount_next*(lamina_store \*_store_, uint64_t _layer_id_, uint64_t \*_cursor_, struct lamina_mount_info \*_info_)
	Iterates over a layer's mounts. A shared mount gives an item for each
	reference.

## Changes

int *lamina_diff*(lamina_layer \*_layer_, const struct lamina_diff_options \*_options_, lamina_change_fn _visit_, void \*_userdata_)
	Calls _visit_ for each difference from the layer's parent, in order of name.

int *lamina_commit*(lamina_layer \*_layer_, const struct lamina_commit_options \*_options_, lamina_layer \*\*_ret_, uint64_t \*_ret_image_id_)
	Makes a committed layer from the changes in _layer_, and an image on it. The
	image's config extends that of the image that _layer_ was created from.
	_layer_ stays as it is. The same changes give the same ChainID. _ret_ and
	_ret_image_id_ may be NULL. *LAMINA_COMMIT_DRY_RUN* makes nothing, and only
	refuses what can be foreseen.

int *lamina_export_layer*(lamina_layer \*_layer_, int _fd_, const struct lamina_export_layer_options \*_options_)
	Writes a layer's tar: the very bytes that were imported, or what a commit
	would make.

## Checkpoints

int *lamina_checkpoint*(lamina_layer \*_layer_, const struct lamina_checkpoint_options \*_options_, lamina_layer \*\*_ret_, uint64_t \*_ret_image_id_)
	Makes a durable image of an active layer, which may be in use, and gives its
	top layer. It stores only what has changed since the last checkpoint. The
	image's _checkpoint_of_ is the layer's id.

int *lamina_fork*(lamina_layer \*_layer_, const char \*const \*_names_, size_t _n_names_, const struct lamina_fork_options \*_options_, lamina_layer \*\*_ret_, uint64_t \*_ret_image_id_)
	Takes one checkpoint, and creates a layer on it for each name, with the labels,
	size limit and init files of _layer_. _ret_ is NULL or has room for _n_names_
	handles. After a failure none of the layers is left.

int *lamina_rollback*(lamina_layer \*_layer_, const char \*_ref_, const struct lamina_rollback_options \*_options_)
	Drops the changes of an unmounted active layer and makes _ref_ its parent, in one
	durable step. Its id stays. A diff, commit or checkpoint of it that is under way
	gives *-ESTALE*.

## Images

int *lamina_load*(lamina_store \*_store_, int _fd_, const struct lamina_load_options \*_options_)
	Imports an OCI layout, a docker archive or a layer tar from a file, a pipe or
	a directory. The format is detected from the content. After a failure the
	store is as it was.

int *lamina_save*(lamina_store \*_store_, const char \*const \*_refs_, int _fd_, const struct lamina_save_options \*_options_)
	Writes the images that the NULL-terminated _refs_ name, as the tar of an OCI
	layout that Docker can be given too.

int *lamina_pull*(lamina_store \*_store_, const char \*_image_, const struct lamina_pull_options \*_options_, lamina_layer \*\*_ret_)++
int *lamina_push*(lamina_store \*_store_, const char \*_ref_, const char \*_image_, const struct lamina_push_options \*_options_, char \*_ret_digest_)
	Download an image from an OCI registry, and upload one. Layers that the
	destination already has are skipped. _ret_ and _ret_digest_ may be NULL; the
	latter needs *LAMINA_DIGEST_SIZE* bytes. With *LAMINA_PULL_EPHEMERAL* a pull
	makes no image and no tag, and its new layers go with the handle in _ret_.
	Of a zstd:chunked layer it fetches only the files that the store lacks, unless
	*LAMINA_PULL_WHOLE* is set. Its _progress_ and _loaded_ callbacks get
	_downloaded_bytes_ and _spared_bytes_.
	A push sends the manifest that the image came as if it can, and warns if not.
	With *LAMINA_PUSH_ZSTD_CHUNKED*, its layers can be pulled in part.

int *lamina_stream_open*(lamina_store \*_store_, const char \*_image_, const struct lamina_pull_options \*_options_, lamina_stream \*\*_ret_)++
void *lamina_stream_close*(lamina_stream \*_stream_)
	Begin a pull that goes on in threads of this process, and stop it without
	waiting. The first returns once the image's metadata is there, and from then
	on files that are opened are fetched first. An image that cannot be streamed,
	as for a client of the service, is pulled before it returns, with a warning.
	All that _options_ points to is used until the stream is closed, which closing
	the store also does. What has arrived by then stays for a later pull.

const char \**lamina_stream_parent*(lamina_stream \*_stream_)++
const char \**lamina_stream_digest*(const lamina_stream \*_stream_)
	The _parent_ to give to *lamina_create*(), and the image's digest. Until the
	image is whole, the new layer must be volatile, and only a process that streams
	the image can mount it, in the mount namespace that it opened the stream in;
	others get *-ENODATA*. A commit, a checkpoint, a diff and an export wait for the
	image, and give *-ENODATA* if nobody is streaming it.

int *lamina_stream_wait*(lamina_stream \*_stream_, uint64_t _timeout_usec_)
	Gives 0 once the image is whole and tagged, *-EINPROGRESS* if it is not within
	the time, or why the pull has failed. With a timeout other than 0 it first
	starts a failed pull anew. *-EILSEQ* is final: the files that were shown do not
	give the image's DiffID. A tag that has been given to a newer image since the
	stream was opened stays there.

int *lamina_push_index*(lamina_store \*_store_, const char \*const \*_refs_, const char \*_image_, const struct lamina_push_options \*_options_, char \*_ret_digest_)
	Pushes the NULL-terminated _refs_, each for another platform, and an index of
	them as _image_. _ret_digest_ gets the index's digest.

int *lamina_image_set_pushed*(lamina_store \*_store_, uint64_t _id_)
	Notes that a registry has the image, as *lamina_push*() does. Automatic
	eviction then takes it before others, and no longer spares it as a commit.

int *lamina_image_create*(lamina_store \*_store_, lamina_layer \*_top_, const void \*_config_, size_t _config_size_, uint64_t _flags_, uint64_t \*_ret_id_)
	Makes the image that has _config_ and the imported layer _top_, or finds it if
	it exists. With a NULL _config_ it gets that of the image that _top_ was
	imported on, or a minimal one. Layers that were
	imported without a flush are flushed first, unless _flags_ has
	*LAMINA_IMAGE_NO_SYNC*. *LAMINA_IMAGE_PULLED* protects the image from eviction
	as a pull does: until a layer is created on it, or until the time set with
	*laminactl config --pull-grace* has passed.

int *lamina_image_stat*(lamina_store \*_store_, const char \*_ref_, struct lamina_image_info \*_info_)++
int *lamina_image_stat_id*(lamina_store \*_store_, uint64_t _id_, struct lamina_image_info \*_info_)++
int *lamina_image_next*(lamina_store \*_store_, uint64_t \*_cursor_, struct lamina_image_info \*_info_)
	Describe an image, and iterate over all. _manifest_digest_ and _index_digest_
	say what the image came as: under the name _ref_, or else the last time.

int *lamina_image_config*(lamina_store \*_store_, uint64_t _id_, char \*\*_ret_, size_t \*_ret_size_)
	An image's config, byte for byte and with a NUL after it, for *free*(3).

int *lamina_layer_config*(lamina_store \*_store_, uint64_t _id_, char \*\*_ret_, size_t \*_ret_size_)
	The config of the image that a layer was made from, even if that image has been
	removed; for an imported layer, of the image whose top it is. Gives *-ENODATA*
	if there is none, *-ENOTUNIQ* if several images qualify, and *-ESTALE* if the
	config is lost.

int *lamina_image_platform*(lamina_store \*_store_, uint64_t _id_, char \*_ret_)
	Writes the OS/ARCHITECTURE[/VARIANT] that the config states, or an empty
	string. _ret_ needs *LAMINA_PLATFORM_SIZE* bytes.

int *lamina_image_manifest*(lamina_store \*_store_, const char \*_digest_, char \*\*_ret_, size_t \*_ret_size_)
	The manifest or index with that digest, of whichever image came as it, byte for
	byte and with a NUL after it, for *free*(3).

int *lamina_image_add_manifest*(lamina_store \*_store_, uint64_t _id_, const void \*_manifest_, size_t _size_, const struct lamina_manifest_options \*_options_)
	Keeps a manifest that an image came as, for a program that fetches images by
	itself. The options give its index, its repository, and tags to set for it.

int *lamina_tag*(lamina_store \*_store_, const char \*_ref_, const char \*_name_)
	Makes _name_ a tag of the image _ref_. An existing tag, in any spelling, moves
	in one step. A layer that is the top of several images gives *-ENOTUNIQ*.

int *lamina_get_tags*(lamina_store \*_store_, uint64_t _id_, char \*\*\*_ret_)++
int *lamina_tag_next*(lamina_store \*_store_, uint64_t \*_cursor_, struct lamina_tag_info \*_info_)
	The first gives the tags of an image, or of all images whose top is the given
	layer, NULL-terminated and in one allocation for *free*(3). The second
	iterates over all tags.

## Engines that mount for themselves

int *lamina_layer_directories*(lamina_layer \*_layer_, struct lamina_directories \*\*_ret_)
	The directories that make up a layer, in one allocation for *free*(3).
	Lamina does not know of mounts made from them.

int *lamina_seal*(lamina_layer \*_layer_, const char \*_name_, const struct lamina_snapshot_options \*_options_)
	Turns an active layer into the committed layer _name_, in place and without a
	copy. The result has no ChainID. Gives *-EBUSY* if the layer is mounted, or
	if an open file or another mount namespace keeps an earlier *lamina_mount*()
	alive. The caller must first end any mounts that it made from
	*lamina_layer_directories*().

int *lamina_alias*(lamina_store \*_store_, const char \*_name_, const char \*_parent_, uint64_t _source_id_, const struct lamina_snapshot_options \*_options_)
	Makes a committed layer that shows the files of another, without a copy.

## Space and repair

int *lamina_store_space*(lamina_store \*_store_, lamina_space_item_fn _item_, void \*_userdata_, struct lamina_space \*_space_)
	Sums up the store's disk usage. Calls _item_ for each image or layer that
	could be evicted, the least recently used first.

int *lamina_prune*(lamina_store \*_store_, const struct lamina_prune_options \*_options_, struct lamina_prune_result \*_result_)
	Removes what dead clients left, and unused images that have no tag. If the
	options give a limit of size or age, it removes tagged images too.

int *lamina_get_setting*(lamina_store \*_store_, const char \*_name_, uint64_t \*_ret_)++
int *lamina_set_setting*(lamina_store \*_store_, const char \*_name_, uint64_t _value_)++
const char \**lamina_setting_name*(size_t _index_)
	Read and change the store's durable settings, such as *min-free-bytes*. The
	last gives each name in turn, and then NULL.

int *lamina_convert*(lamina_store \*_store_, const struct lamina_convert_options \*_options_, struct lamina_convert_result \*_result_)
	Gives each imported layer the form of the setting *layer-form*, while the
	store is in use: *LAMINA_FORM_SHARED*, in which equal files are one file, or
	*LAMINA_FORM_DIRECTORY*.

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

int *lamina_store_count*(lamina_store \*_store_, const struct lamina_counts \*_counts_)
	Adds to the totals of pulls, for a program that downloads layers by itself.
	*lamina_pull*() counts its own.

int *lamina_client_next*(lamina_store \*_store_, uint64_t \*_cursor_, struct lamina_client_info \*_info_)++
int *lamina_holder_next*(lamina_store \*_store_, uint64_t _layer_id_, uint64_t \*_cursor_, struct lamina_client_info \*_info_)++
int *lamina_lock_next*(lamina_store \*_store_, uint64_t \*_cursor_, struct lamina_lock_info \*_info_)
	Iterate over the attached clients, over the clients that have a handle on a
	layer, and over those that hold or wait for a lock.

int *lamina_watch_open*(lamina_store \*_store_, lamina_watch \*\*_ret_)++
void *lamina_watch_close*(lamina_watch \*_watch_)
	Watch the events that follow. A watch is for one thread at a time, and is
	closed before its store.

int *lamina_watch_fd*(const lamina_watch \*_watch_)++
int *lamina_watch_next*(lamina_watch \*_watch_, struct lamina_event \*_event_)
	A descriptor to poll, and the next event. Writers never wait for a watcher,
	so one that falls too far behind gets *LAMINA_EVENT_LOST*. Skip event types
	that you do not know.

int *lamina_store_label_events*(lamina_store \*_store_)
	Has all clients put a layer's labels on its events, until the segment is
	rebuilt. An event's _labels_ are valid until the watch's next call. Unless
	it has the flag *LAMINA_EVENT_ALL_LABELS*, some or all may be missing.

const char \**lamina_event_name*(uint32_t _type_)
	"added", "removed" and so on, or NULL.

## The service

int *lamina_discover*(const char \*_bus_, struct lamina_service_info \*_info_)
	Describes the service on _bus_ and the store that it serves. If the service
	is not running and the bus can activate it, this starts it.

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
	The options give an id, and the ref now names a different layer. Or the layer
	was rolled back while it was being read.

*-ENOMEDIUM*
	The tmpfs of a layer in memory is not mounted in this mount namespace.

*-EINVAL*
	A bad name, label, flag or struct size, or the wrong kind of layer.

*-EBADMSG*
	Damaged input, or a wrong digest.

*-ENOSPC*, *-EFBIG*
	The first: the disk or the segment is full. The second: the input is larger
	than _max_size_.

*-ETIMEDOUT*
	Another client made no progress for the store's timeout, by default 30
	seconds. The message names it.

*-ECANCELED*
	A callback asked to stop.

*-ECONNREFUSED*, *-ECONNRESET*
	The call needs the service, and there is none, or it went away during the call.

# ENVIRONMENT

*LAMINA_ROOT*
	The store, where _root_ is NULL.

*LAMINA_BUS*
	*system*, *user*, an address, or *none* never to go through the service.

*LAMINA_RUNTIME_DIR*
	A directory on a tmpfs for a new segment.

*LAMINA_LAYER_FORM*
	*directory* or *shared*: the form of layers in a store that is being made.
	Where the shared form cannot be mounted, it gets directories anyway.

*LAMINA_MIRRORS*
	Mirrors to pull from, separated by commas.

*LAMINA_ROOTLESS_UID*
	For a process that is root only in a user namespace: the user whose registry
	logins and home directory count. laminactl sets it.

*LAMINA_LEGACY_MOUNT*
	With *1*, mount as on kernels before Linux 6.8.

*SOURCE_DATE_EPOCH*
	In a commit, later file times are set back to this one.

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
