laminad(8)

# NAME

laminad - serve a Lamina layer store on D-Bus and to containerd

# SYNOPSIS

*laminad* [*--root* _DIR_] [*--bus* system|user|none|_ADDRESS_] [*--listen* _SOCKET_|none] [*--snapshotter* _SOCKET_[,_SETTING_...]]...

# DESCRIPTION

*laminad* is an optional service for a Lamina layer store. Programs that attach to
the store directly do not need it, and never wait for it. It:

- shows each layer as a D-Bus object, and announces changes as signals;
- makes changes for callers that cannot attach to the store themselves;
- serves the store to containerd as a snapshotter;
- cleans up after clients that die;
- evicts images to keep the free space that *laminactl config* asks for.

Anyone on the bus may read metadata. Root and the owner of the store's directory
may do everything. Other callers need polkit to allow the action
*org.lamina.registry1.manage* for changes, *org.lamina.registry1.mount* for
mounts, *org.lamina.registry1.read* for the content of layers, and
*org.lamina.registry1.pull* or *org.lamina.registry1.push* to have it reach a
registry.

It stays in the foreground, and supports systemd's readiness notification,
watchdog and socket activation.

# OPTIONS

*--root* _DIR_
	The store, which is made if need be. The default is *$LAMINA_ROOT*, else
	_/var/lib/lamina_ for root and _$XDG_DATA_HOME/lamina_ for others.

*--bus* system|user|none|_ADDRESS_
	The bus on which to take the name *org.lamina.Registry1*. The default is
	*$LAMINA_BUS*, else system for root and user for others.

*--listen* _SOCKET_|none
	Where to serve the same interface without a bus. Anyone who can reach
	_SOCKET_ may connect, and then has the same rights as on the bus. By default
	the socket lies beside the store's segment, and is open to other users only
	if the bus is the system bus.

*--snapshotter* _SOCKET_[,_SETTING_...]
	Serve containerd's snapshotter interface on _SOCKET_. May be repeated. A
	socket that systemd passes in gets the settings of the option that names its
	path, or else the defaults. If a setting that has one value is repeated, the
	last one counts, with a warning. The settings are:

	*containerd-root=*_DIR_
		The socket also serves containerd's differ interface, which reads blobs
		from there. The default is _/var/lib/containerd_.

	*keyspace=*_NAME_
		The set of layer names that this containerd sees.

	*pull*
		When containerd asks for the first missing layer of an image, pull all its
		layers, with this process's logins and mirrors. If that fails, containerd
		pulls them itself. It cannot go with *share=no*.

	*plain-http=*_HOST_[:_PORT_]
		With *pull*: that registry has no TLS. May be repeated.

	*share=yes*|*no*
		Whether to give containerd a layer that the store already has, so that
		it downloads nothing. The default is yes, except to Docker.

	*volatile*
		Containers' files are never flushed.

*-h*, *--help*
	Show a summary of the options.

*--version*
	Show the version.

# SIGNALS

*SIGTERM*, *SIGINT*
	Give up the bus name, cancel jobs, finish other calls within 20 seconds,
	and exit. No layer is unmounted. Mounts that were to end when their caller
	disconnects are taken over by the next *laminad* on that bus or socket.

# ENVIRONMENT

*LAMINA_LOG_LEVEL*
	error, warning, info (the default) or debug, which also logs each refused
	call. Messages go to the journal under systemd, else to standard error.

# EXIT STATUS

0 after a clean stop, 1 for a failure or a lost bus, 2 for wrong usage.

# SEE ALSO

*laminactl*(1), *busctl*(1), *polkit*(8)
