/* SPDX-License-Identifier: Apache-2.0 */
#include "arguments.h"

#include <getopt.h>
#include <lamina.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "log.h"

static const char usage[] =
        "Usage: laminad [--root DIR] [--bus system|user|none|ADDRESS] [--listen SOCKET|none]\n"
        "               [--snapshotter SOCKET]...\n"
        "\n"
        "Serves a Lamina layer store on D-Bus and to containerd, and cleans up after dead clients.\n"
        "\n"
        "      --root DIR            The store (default: $LAMINA_ROOT, else /var/lib/lamina for root\n"
        "                            and $XDG_DATA_HOME/lamina for others)\n"
        "      --bus BUS             Where to take the name org.lamina.Registry1 (default: $LAMINA_BUS,\n"
        "                            else system for root and user for others)\n"
        "      --listen SOCKET       Where to serve the same interface without a bus (default: beside\n"
        "                            the store's segment)\n"
        "      --snapshotter SOCKET[,SETTING...]\n"
        "                            Serve containerd's snapshotter interface; may be repeated\n"
        "  -h, --help                Show this help\n"
        "      --version             Show the version\n"
        "\n"
        "See laminad(8).\n";

#define usage_error(format, ...)                                                                             \
        ({                                                                                                   \
                log_error(format " (see laminad --help)", __VA_ARGS__);                                      \
                -EINVAL;                                                                                     \
        })

static const char *default_bus(void)
{
        const char *bus = getenv("LAMINA_BUS");

        if (bus && *bus)
                return bus;
        return geteuid() == 0 ? "system" : "user";
}

static bool bus_is_valid(const char *bus)
{
        return strchr(bus, ':') || strcmp(bus, "system") == 0 || strcmp(bus, "user") == 0 ||
               strcmp(bus, "none") == 0;
}

/* The last one counts, since a unit's drop-in may add to a command line. */
static const char * override(const char *name, const char *earlier, const char *value)
{
        if (earlier && strcmp(earlier, value) != 0)
                log_warning("--%s \"%s\" overrides the earlier \"%s\"", name, value, earlier);
        return value;
}

int arguments_parse(int argc, char **argv, struct arguments *ret)
{
        static const struct option options[] = {
                { "root", required_argument, NULL, 'r' },
                { "bus", required_argument, NULL, 'b' },
                { "listen", required_argument, NULL, 'l' },
                { "snapshotter", required_argument, NULL, 's' },
                { "help", no_argument, NULL, 'h' },
                { "version", no_argument, NULL, 'v' },
                { 0 },
        };
        struct arguments arguments = { 0 };
        int option;

        while ((option = getopt_long(argc, argv, ":h", options, NULL)) >= 0)
                switch (option) {
                case 'r':
                        arguments.root = override("root", arguments.root, optarg);
                        break;
                case 'b':
                        arguments.bus = override("bus", arguments.bus, optarg);
                        break;
                case 'l':
                        if (!*optarg)
                                return usage_error("%s needs a path, or none", "--listen");
                        arguments.listen = override("listen", arguments.listen, optarg);
                        break;
                case 's':
                        if (arguments.n_snapshotters == SNAPSHOTTERS_MAX)
                                return usage_error("more than %d snapshotters", SNAPSHOTTERS_MAX);
                        arguments.snapshotters[arguments.n_snapshotters++] = optarg;
                        break;
                case 'h':
                        (void) fputs(usage, stdout);
                        return 0;
                case 'v':
                        printf("laminad %s\n", lamina_version());
                        return 0;
                case ':':
                        return usage_error("%s needs an argument", argv[optind - 1]);
                default:
                        if (optopt != 0)
                                return usage_error("unknown option -%c", optopt);
                        return usage_error("unknown option %s", argv[optind - 1]);
                }

        if (optind < argc)
                return usage_error("unexpected argument \"%s\"", argv[optind]);
        arguments.bus = arguments.bus ?: default_bus();
        if (!bus_is_valid(arguments.bus))
                return usage_error("the bus \"%s\" is not system, user, none or an address", arguments.bus);

        *ret = arguments;
        return 1;
}
