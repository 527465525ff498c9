/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows a Lamina store on the system bus, without liblamina and without privileges.
 *
 *     cc bus-watcher.c $(pkg-config --cflags --libs libsystemd) -o bus-watcher
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-bus.h>

#define REGISTRY "org.lamina.Registry1"
#define PATH "/org/lamina/Registry1"

static int print_page(sd_bus *bus, uint64_t *cursor)
{
        __attribute__((cleanup(sd_bus_message_unrefp))) sd_bus_message *page = NULL;
        const char *name;
        int r;

        r = sd_bus_call_method(bus, REGISTRY, PATH, REGISTRY, "ListLayers", NULL, &page, "tu", *cursor, 0);
        if (r >= 0)
                r = sd_bus_message_enter_container(page, 'a', "(ssso)");
        while (r >= 0 && (r = sd_bus_message_read(page, "(ssso)", &name, NULL, NULL, NULL)) > 0)
                printf("present %s\n", name);
        if (r >= 0)
                r = sd_bus_message_exit_container(page);
        return r < 0 ? r : sd_bus_message_read(page, "t", cursor);
}

static int print_layers(sd_bus *bus)
{
        uint64_t cursor = 0;
        int r;

        do
                r = print_page(bus, &cursor);
        while (r >= 0 && cursor != 0);
        return r;
}

static int on_signal(sd_bus_message *message, void *bus, sd_bus_error *error)
{
        const char *member = sd_bus_message_get_member(message), *name;

        (void) error;
        if (strcmp(member, "Resynchronized") == 0)
                return print_layers(bus);

        if (strcmp(member, "LayerAdded") == 0 && sd_bus_message_read(message, "s", &name) > 0)
                printf("added %s\n", name);
        if (strcmp(member, "LayerRemoved") == 0 && sd_bus_message_read(message, "s", &name) > 0)
                printf("removed %s\n", name);
        return 0;
}

int main(void)
{
        sd_bus *bus = NULL;
        int r;

        setlinebuf(stdout);

        /* Subscribe first and list then, so that no change falls between the two. */
        r = sd_bus_open_system(&bus);
        if (r >= 0)
                r = sd_bus_match_signal(bus, NULL, REGISTRY, PATH, REGISTRY, NULL, on_signal, bus);
        if (r >= 0)
                r = print_layers(bus);

        while (r >= 0) {
                r = sd_bus_process(bus, NULL);
                if (r == 0)
                        r = sd_bus_wait(bus, UINT64_MAX);
        }

        fprintf(stderr, "bus-watcher: %s\n", strerror(-r));
        sd_bus_unref(bus);
        return EXIT_FAILURE;
}
