lamina-store(5)

# NAME

lamina-store - the files of a Lamina layer store

# DESCRIPTION

A store is a directory that holds container layers and their metadata. This page specifies format version 1, which
every later release opens. Change a store only through *liblamina*(3) or *laminactl*(1).

An *entry* is a layer, an image, a tag or a mount. Its metadata is its *record*. Each entry has a numbered *slot*,
which is its place both in the file _records_ and in the *segment*, the shared memory in which clients cache the
records. The segment lies outside the store, and can be rebuilt from the files described here.

An entry's 64-bit id has the slot's index in its low 24 bits and a *generation* above them. The generation rises
whenever the slot is reused, so no id is used twice. In file names, ids are hexadecimal.

A *volatile* entry is never flushed, and is dropped after a reboot.

Numbers are little-endian, and checksums are XXH3-64.

# FILES

_lock_
	Empty. Every client holds a shared open-file-description lock on bytes 0 and 1; Lamina 1.0 locks byte 0 alone.
	Client N also locks byte 16 + N. The kernel drops these locks when a client dies, which is how the others
	notice. A client of a rootless store also locks byte 2^30 + its pid, shared, so that it can be named from
	another user namespace.

_records_
	The superblock and a record for each entry; see *THE TABLE*.

_overflow/ID.SUM_
	A record that is too large for its sector, as one LZ4 block. SUM is the checksum of the record.

_layers/ID_
	An entry's directory, or _layers/vID_ for a volatile layer. A writable layer gets it when it first needs it,
	which is usually at its first mount.

_layers/mID_
	In a store that may have shared layers: the mount point of the tmpfs of a layer in memory. The tmpfs holds the
	layer's _fs_, its _work_, and the places where it is mounted inside the store.

_data/ID/N_
	The content of file number N of a shared layer; see *SHARED LAYERS*.

_donors_
	The index that finds data files by their content.

_empty_
	An empty directory. It is added as the lowest layer of a mount that would have too few for overlayfs.

_last-use_
	16 bytes for each slot: an id, and when it was last used, in microseconds. Never flushed.

_settings_
	Text, one _NAME_=_DECIMAL_ a line. It exists only if a setting was made. A writer keeps the lines that it does
	not know, and replaces the file by renaming _settings.new_.

_lost+found_
	What *laminactl check --repair* found in _layers_ that belongs to no entry but may hold a user's data, under
	the name that it had there. Made when first needed. Lamina does not read it.

An entry's directory may hold:

_fs_
	The layer's own files, with overlayfs's whiteouts and opaque markers.

_work_
	overlayfs's work directory, for a writable layer. It is made after _fs_, so its presence shows that _fs_ is
	completely set up.

_mnt-memory_
	Takes the place of _layers/mID_ in a store that Lamina 1.0 can open, since 1.0 would not unmount that.

_stamps_
	For a writable layer: a hash of each file's path and status at its last checkpoint. A cache with a checksum, which
	may be deleted.

_volume_
	For a writable layer with a size limit: a sparse file with an ext4 filesystem, which holds the layer's _fs_
	and _work_. The _work_ beside the file stays empty. It only marks the directory as a writable layer's, so that
	the directory is kept even if its record is lost.

_init_
	The init layer: files such as _/etc/hosts_ that were given at creation. They are stacked below _fs_, and so are
	in no diff or commit.

_tar_, _displaced_
	What is needed beside _fs_ to export an imported tar byte for byte; see _docs/reassembly.md_.

_shared_
	An imported layer in the shared form.

_discarded_
	The _fs_ or _shared_ that a layer no longer needs, while it is being deleted.

_record_
	A spare copy of an imported layer's record, read only if both copies in _records_ are lost.

_blobs_
	The registry blobs that the layer was pulled, imported or pushed as, so that a push can skip an upload. It is
	only a hint, and may be lost or half written.

_sources_, _claims_, _late_
	See *ARRIVING LAYERS*.

_config_
	An image's config.

_manifest-HEX_
	A manifest or an index that an image came as, named by its SHA-256. It is flushed
	before the image's record lists it.

_config-ID_
	In an image's top layer, a hard link to the config of the image _ID_. It outlives
	the image if a layer was made from that. If the image has no layers, each layer
	that was made from it has the link.

_mnt_, _mnt-\*_
	Mount points.

_damaged-\*_
	The old files of a damaged layer that was imported again. They stay because mounts may still use them.

# THE TABLE

_records_ is a table with a fixed place for each slot. A slot has a *sector* of 512 bytes for its entry's record, and
a *tombstone* of 16 bytes that marks entries as deleted. Both are stored twice, in different blocks, so that one
damaged block loses nothing.

The file consists of groups of 66 blocks of 4,096 bytes, one group for every 256 slots. For the Nth slot of a group,
copy C (0 or 1) is at these offsets in the group:

```
sector      (N / 8 * 2 + C) * 4096 + N % 8 * 512
tombstone   (64 + C) * 4096 + N * 16
```

Unused space is zeros. The file never shrinks, and grows by having zeros appended.

The sector of slot 0 is the superblock. If both copies are valid, the one with the higher sequence number counts.

[[ *offset*
:[ *size*
:[ *content*
|  0
:  8
:  "LAMINA\\r\\n"
|  8
:  4
:  version, 1
|  12
:  4
:  features that a reader may ignore; none yet
|  16
:  4
:  features that a reader must know: 1 layers may have the shared form
|  20
:  4
:  flags: 1 rootless (user.overlay.\* markers), 2 used from the initial PID namespace
|  24
:  8
:  sequence
|  32
:  16
:  the store's id
|  48
:  8
:  the generation floor: new ids start above it
|  56
:  8
:  a hash of a rootless store's id maps
|  64
:  16
:  boot id
|  80
:  8
:  the filesystem instance: a number that changes whenever the filesystem is mounted anew, or 0
|  88
:  16
:  a random number that identifies the current segment
|  104
:  256
:  the segment's path
|  360
:  8
:  the first 8 bytes of the number at offset 88, as it was when the next field was written. If they differ now, that field does not count.
|  368
:  24
:  the device, inode and time of birth in nanoseconds of the store's directory. A directory that differs is a copy, whose mounts are dropped.
|  504
:  8
:  checksum of all before it

The sector of any other slot:

[[ *offset*
:[ *size*
:[ *content*
|  0
:  8
:  id
|  8
:  4
:  sequence
|  12
:  4
:  the record's size
|  16
:  1
:  where the record is: 1 in the data; 2 in _overflow_, with its checksum in the data; 3 as 2, for a volatile entry, which is dead if that file is missing
|  17
:  1
:  1 layer, 2 image, 3 tag, 4 mount; plus 0x10 pinned (it stays until it is removed), 0x20 removed, 0x40 no entry may refer to it
|  24
:  480
:  data
|  504
:  8
:  checksum of all before it

If both copies are valid, the one with the higher id counts, and then the one with the higher sequence number. If
those are equal too, copy number sequence % 2 counts.

A tombstone is an id and the checksum of those 8 bytes. It says that all entries of the slot up to that id are dead,
whatever the sectors say; those stay as they are until the slot is reused. If both copies are valid, the higher id
counts.

# A RECORD

A record has these parts, in order: its size (4 bytes), the size of its key (4 bytes), the key, a fixed part, and
any number of fields.

The *key* is the name under which the entry is looked up. It is empty, or consists of a letter, a keyspace, a NUL, a
name and a NUL. The letter is *n* for the names of layers and tags, *c* for ChainIDs and *i* for image digests. A
*keyspace* is a separate set of names, such as those of one containerd.

The fixed part:

[[ *size*
:[ *content*
|  1
:  the layer's kind: 1 committed, 2 active, 3 view
|  1
:  spare
|  2
:  the depth, which is 1 for a layer without a parent
|  4
:  flags, as below
|  8
:  the parent's id: for an image its top layer, for a tag its image, for a mount its layer
|  8
:  the time of creation, in microseconds

[[ *flag*
:[ *meaning*
|  0x1
:  volatile
|  0x2
:  not flushed
|  0x4
:  to be verified
|  0x8
:  damaged
|  0x10
:  its root is opaque
|  0x20
:  it has an init layer
|  0x40
:  it has the shared form
|  0x80
:  its stack was handed out as directories
|  0x100
:  its parent was the top of several images
|  0x200
:  its parent was the top of no image
|  0x1000
:  an image that was committed here, and not yet pushed
|  0x2000
:  an image that was pulled or pushed
|  0x4000
:  this tag or image was named when lamina.keep was set
|  0x10000
:  a checkpoint made this layer
|  0x20000
:  a writable layer, recorded as a view, whose rollback has yet to empty its directory
|  0x40000
:  in memory
|  0x100000
:  arriving
|  0x200000
:  arriving, and found not to give its DiffID

Each field starts with a 32-bit word, which has a tag in its low 8 bits and the size of the data above them. The data
follows. Fields are sorted by tag. A program that rewrites a record keeps the fields that it does not know.

[[ *tag*
:[ *content*
|  1
:  the id of the layer whose files this one uses
|  2
:  the time of the last change
|  3, 4
:  the bytes and the inodes of its files; for an image, the bytes of its config
|  5
:  its size limit
|  6
:  its DiffID, 32 bytes
|  7
:  a mount's flags, namespace, device, root's inode XOR its birth (nanoseconds above seconds), hash of options, and whether it is inside the store
|  8
:  a mount's path, with a NUL; from _layers_ if it is inside the store
|  9
:  the id of the image that it was created from
|  10
:  the id of the image that it was imported on
|  12
:  the bytes of disk that an imported layer takes, with its data files and without a flattened image; measured and added when first needed, if absent
|  13
:  for an image that is a checkpoint, the id of the layer that it was taken of
|  14
:  how often a layer has been rolled back; for a checkpoint, how often its layer had been by then
|  15
:  for a mount that the service made, the inode number of its caller's mount namespace, if that is another
|  254
:  for an image, what it came as, the latest last: each a manifest's digest and an index's (32 bytes each; zeros for none) and a repository with a NUL. For a tag, the two digests that it came with, which count only if its image lists them.
|  255
:  labels, sorted: each key and each value with a NUL

# SHARED LAYERS

An imported layer with the flag 0x40 has its tree in _shared_ and _data/ID_, and not in _fs_. A layer may have both
forms at once. Each is complete if its _fs_ or _shared_ exists. If the superblock has feature 1, new layers get the
shared form, unless the setting *layer-form* is 0.

_shared/tar_
	The reassembly record.

_shared/metadata.erofs_
	The tree, with overlayfs's whiteouts and opaque markers, as an uncompressed EROFS image with blocks of 4,096 bytes
	and inodes of 64. A regular file that is not empty is all holes, and has the attributes
	*trusted.overlay.metacopy* and *trusted.overlay.redirect*, whose value is _/ID/N_. The image's UUID is the
	XXH3-128 of the file with zeros in the UUID's place, big-endian.

_shared/flattened.erofs_
	The same for the layer and all that shows below it, without whiteouts and markers. The first mount makes it. It
	is flushed before it gets its name, and may be deleted at any time.

_shared/files_
	Three 64-bit numbers for each data file: its *key*, its size, and the bytes of disk that it takes. A last three
	are the checksum of all before them, the number of files, and 0.

Data files are numbered as in the reassembly record, and then come the copies that hard links to lower layers made.
They are never written to. Equal ones are hard links to one inode, whose own mode, owner and times mean nothing. A key
is the first 8 bytes of the file's SHA-256, read as a big-endian number. For a file of which a sparse tar entry left out
more than 64 MiB, it is another hash.

Each file in _donors_ is a *run*, named _ID_ after its one layer, or _merged-\*_. A run holds donors of 20 bytes, sorted
by key: a key, a layer's id, and a file's number (4 bytes). Then come the lowest 2 bytes of each key, in the same order,
R numbers of 4 bytes, and a trailer: the number of donors (4), R (4), and "LAMINA-I". Number I of the R is the position
of the first donor for which (key >> 32) \* R >> 32 is at least I. Runs are hints: a donor may be gone or wrong, and a
run may be lost.

Imports add their runs without a lock. An import first links its run as _ID.bid_, which does not yet count as a run,
and deletes all other bids. If it has by then compared its files with every run, it renames its bid to _ID_.

# ARRIVING LAYERS

A layer of an image that is being streamed is committed, volatile and shared, with the flag 0x100000. It has no DiffID.
Its name is _arriving-_ and 32 hexadecimal digits of a hash of the DiffIDs and the tables' digests of its chain, and for
an image's top layer also of the config's digest. Only that top one is pinned, and it has the image's _config_.

It is as other shared layers, with its files in _data/ID_, but any data file may be missing, the reassembly record has 0
for each checksum, and its size on the disk leaves out the data files. Any client that holds it may add a data file, by
linking one that it has compared with its SHA-256.

_sources_
	For each data file, its SHA-256 and five 64-bit numbers in the machine's byte order: its size, its place in the
	tar, the start and the end of its frames in the blob, and its CRC-64.

_claims_
	Who is fetching which file just now. Only a hint.

_confirmed_
	An empty file. The layer is known to stand for the same tar as the real one: that was imported from it, or has been
	compared with it.

_late/ID/N_
	In the top one: a hard link to each data file of the chain that a reader has waited for.

Once the store has the image, the top one loses its pin. If all of its chain is confirmed, it gets the image's top layer
as the one whose files it uses.

# ORDER OF WRITES

These rules keep a store consistent if the power fails at any moment.

- A layer's files, and with them the donors that it shares, are flushed before its record is written.
- A new entry's record is written to both copies, and then flushed once. So is a tombstone.
- A changed record is written to copy number sequence % 2, flushed, and only then written to the other copy.
- A tombstone is flushed before the entry's name, slot or files are freed, or its parent is released.
- To undo a removal, a tombstone of the previous generation is written.

The records of volatile layers and of mounts are not flushed, so they can be trusted only while the boot id and the
filesystem instance in the superblock are current. When either has changed, those records are dropped, and layers
that were imported without a flush are marked to be verified. The filesystem instance is known for ext4, XFS and F2FS.

An id must not be reused even if its record never reached the disk. So each new segment raises the generation floor
to 65,536 above the highest generation on the disk, and no generation is given out that far ahead of the highest one
that has been flushed.

# SEE ALSO

*laminactl*(1), *liblamina*(3), *laminad*(8)
