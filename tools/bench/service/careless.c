/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A careless client for ./run: service-careless objects|count|large COUNT ADDRESS UID
 * Sends that many calls of GetManagedObjects, reads of LayerCount, or in turn the former and calls with 1 MiB
 * of arguments, and reads no reply. Prints a line when it begins, and stays until it is killed.
 */
#include <err.h>
#include <lamina.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

static int ignore(sd_bus_message *reply, void *userdata, sd_bus_error *error)
{
        (void) reply, (void) userdata, (void) error;
        return 0;
}

static int send_call(sd_bus *bus, const char *kind, unsigned long number)
{
        static char name[(1 << 20) + 1];

        if (strcmp(kind, "large") == 0 && number % 2)
                return sd_bus_call_method_async(bus, NULL, LAMINA_BUS_NAME, LAMINA_BUS_PATH,
                                                LAMINA_BUS_INTERFACE, "GetLayer", ignore, NULL, "s",
                                                name[0] ? name : memset(name, 'x', sizeof(name) - 1));
        if (strcmp(kind, "count") != 0)
                return sd_bus_call_method_async(bus, NULL, LAMINA_BUS_NAME, LAMINA_BUS_PATH,
                                                "org.freedesktop.DBus.ObjectManager", "GetManagedObjects",
                                                ignore, NULL, NULL);
        return sd_bus_call_method_async(bus, NULL, LAMINA_BUS_NAME, LAMINA_BUS_PATH,
                                        "org.freedesktop.DBus.Properties", "Get", ignore, NULL, "ss",
                                        LAMINA_BUS_INTERFACE, "LayerCount");
}

int main(int argc, char **argv)
{
        const char *name;
        sd_bus *bus;
        int r;

        if (argc != 5)
                errx(2, "usage: service-careless objects|count|large COUNT ADDRESS UID");
        if (setuid((uid_t) strtoul(argv[4], NULL, 10)) < 0)
                err(EXIT_FAILURE, "cannot become user %s", argv[4]);

        if ((r = sd_bus_new(&bus)) < 0 || (r = sd_bus_set_address(bus, argv[3])) < 0 ||
            (r = sd_bus_set_bus_client(bus, 1)) < 0 || (r = sd_bus_start(bus)) < 0 ||
            (r = sd_bus_get_unique_name(bus, &name)) < 0)
                errx(EXIT_FAILURE, "cannot connect to %s: %s", argv[3], strerror(-r));

        printf("%s\n", name);
        (void) fflush(stdout);

        /* The service may hang up on it, which is as good a result as any. */
        for (unsigned long left = strtoul(argv[2], NULL, 10); left > 0 && r >= 0; left--)
                r = send_call(bus, argv[1], left);
        (void) sd_bus_flush(bus);
        return pause();
}
