laminad(8)

# NAME

laminad - serve a Lamina layer store on D-Bus and to containerd

# SYNOPSIS

*laminad* [*--root* _DIR_] [*--bus* system|user|none|_ADDRESS_] [*--snapshotter* _SOCKET_[,_SETTING_...]]...

# DESCRIPTION

*laminad* is one more client of a layer store. It shows each layer as a D-Bus
object, announces changes as signals, makes changes for callers that cannot
attach to the store themselves, cleans up after clients that die, and evicts
images to keep the free space that *laminactl config* asks for. Clients that
attach directly never wait for it and do not need it.

Anyone on the bus may read metadata. Changes, mounts and the content of layers
are for root, the owner of the store's directory, and callers that polkit allows
the actions *org.lamina.registry1.manage*, *org.lamina.registry1.mount* and
*org.lamina.registry1.read*.

It stays in the foreground, and supports systemd's readiness notification,
watchdog and socket activation.

# OPTIONS

*--root* _DIR_
	The store, which is made if need be. The default is *$LAMINA_ROOT*, else
	_/var/lib/lamina_ for root and _$XDG_DATA_HOME/lamina_ for others.

*--bus* system|user|none|_ADDRESS_
	The bus on which to take the name *org.lamina.Registry1*. The default is
	*$LAMINA_BUS*, else system for root and user for others.

*--snapshotter* _SOCKET_[,keyspace=_NAME_][,volatile]
	Serve containerd's snapshotter interface on _SOCKET_. May be repeated. A
	socket from systemd gets the settings of the option that names its path,
	else the defaults.

*-h*, *--help*
	Show a summary of the options.

*--version*
	Show the version.

# SIGNALS

*SIGTERM*, *SIGINT*
	Give up the bus name, cancel jobs, finish other calls within 20 seconds,
	and exit. No layer is unmounted. The next *laminad* on that bus takes over
	the mounts that were tied to callers.

# ENVIRONMENT

*LAMINA_LOG_LEVEL*
	error, warning, info (the default) or debug, which also logs each refused
	call. Messages go to the journal under systemd, else to standard error.

# EXIT STATUS

0 after a clean stop, 1 for a failure or a lost bus, 2 for wrong usage.

# SEE ALSO

*laminactl*(1), *busctl*(1), *polkit*(8)
