lamina-store(5)

# NAME

lamina-store - the files of a Lamina layer store

# DESCRIPTION

This is format version 1. Every later release opens it. Numbers are little-endian, and checksums are XXH3-64.
Change a store only through *liblamina*(3) or *laminactl*(1).

An *entry* is a layer, an image, a tag or a mount. Its 64-bit id is a generation above a 24-bit slot index, and is
never used again. In file names it is written in hexadecimal.

# FILES

_lock_
	Empty. Clients hold an open-file-description lock on byte 0, shared, and client N on byte 16 + N.

_records_
	The superblock and a record for each entry; see below.

_overflow/ID.SUM_
	A record of more than 480 bytes, as one LZ4 block. SUM is the checksum of the record.

_layers/ID_
	An entry's directory, or _layers/vID_ for a volatile layer. A writable layer has none until it is first
	mounted.

_empty_
	The lowest layer of a mount that would otherwise have too few.

_last-use_
	16 bytes for each slot: an id, and when it was last used, in microseconds. Never flushed.

_settings_
	Text, one _NAME_=_DECIMAL_ a line, if any settings were made. Unknown lines are kept. It is replaced by
	renaming _settings.new_.

An entry's directory may hold:

_fs_
	The layer's own files, with overlayfs's whiteouts and opaque markers.

_work_
	overlayfs's work directory. It is made last, and so says that _fs_ is whole.

_init_
	The init layer.

_tar_, _displaced_
	What it takes to give back an imported tar byte for byte; see _docs/reassembly.md_.

_record_
	A spare copy of an imported layer's record, read only if both others are lost.

_blobs_
	A hint for pushing: the blobs as which the layer has travelled. It may be lost or torn.

_config_
	An image's config.

_mnt_, _mnt-\*_
	Mount points.

_damaged-\*_
	A tree that was replaced while mounts may have used it.

# THE TABLE

_records_ is made of groups of 66 blocks of 4,096 bytes, each for 256 slots. A slot has a sector of 512 bytes and a
tombstone of 16, each twice, in different blocks. For the Nth slot of a group, copy C, 0 or 1, of the sector is at
(N / 8 \* 2 + C) \* 4096 + N % 8 \* 512, and of the tombstone at (64 + C) \* 4096 + N \* 16. What is unused is
zeros. The file only grows, by appended zeros.

Slot 0 is the superblock. Of its valid copies, the one with the higher sequence counts.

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
:  features that a reader must know; none yet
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
:  generation floor
|  56
:  8
:  a hash of a rootless store's id maps
|  64
:  16
:  boot id
|  80
:  8
:  a number that changes when the filesystem is mounted anew, or 0
|  88
:  16
:  the segment's nonce
|  104
:  256
:  the segment's path
|  504
:  8
:  checksum of all before it

Any other slot:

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
:  1 the record follows, 2 its checksum follows and it is in _overflow_, 3 as 2 but volatile: dead without its file
|  17
:  1
:  1 layer, 2 image, 3 tag, 4 mount; plus 0x10 pinned, 0x20 removed, 0x40 cannot be referred to
|  24
:  480
:  data
|  504
:  8
:  checksum of all before it

Of two valid copies the higher id counts, then the higher sequence, then copy sequence % 2.

A tombstone is an id and the checksum of those 8 bytes. Of two valid copies the higher counts. It says that the slot's
entries up to that id are dead. Their sectors stay as they are until the slot is used again.

# A RECORD

A record is its size and its key's size, 4 bytes each; the key; a fixed part; and fields.

The key is empty, or a letter, a keyspace, a NUL, a name and a NUL. The letter is *n* for the names of layers and
tags, *c* for ChainIDs and *i* for image digests.

The fixed part is the kind (1 byte: 1 committed, 2 active, 3 view), a spare byte, the depth (2), flags (4), the
parent's id (8) and the time of creation in microseconds (8). The parent of an image is its top layer, of a tag its
image, and of a mount its layer. The flags are 1 volatile, 2 not flushed, 4 to be verified, 8 damaged, 0x10 its root
is opaque, 0x20 it has an init layer.

Each field is 4 bytes, with its size above an 8-bit tag, and then its data. Tags ascend. A reader passes on those
that it does not know.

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
|  255
:  labels, sorted: each key and each value with a NUL

# ORDER OF WRITES

A tree is flushed before its record. A tombstone is flushed before the entry's name, slot, tree or parent is freed.
A first record and a tombstone are written to both copies and flushed once. A change is written to copy
sequence % 2, flushed, and then written to the other. A removal is undone by a tombstone of the generation before.

The records of volatile layers and of mounts are not flushed. They are dropped when the boot id or the
filesystem's number has changed, and layers that were imported without a flush are then marked to be verified. The
filesystem's number is known for ext4, XFS and F2FS.

Each new segment raises the generation floor to 65,536 above the highest generation on the disk, and no generation
that far ahead is given out before one near it is flushed.

# SEE ALSO

*laminactl*(1), *liblamina*(3), *laminad*(8)
