/* SPDX-License-Identifier: Apache-2.0 */
/* Usage: stream-client IMAGE. Makes a call for each line of its input, and prints the errno and a text. */
#include <errno.h>
#include <fcntl.h>
#include <lamina.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct lamina_registry_options registry = { .struct_size = sizeof(registry),
                                                         .flags = LAMINA_REGISTRY_PLAIN_HTTP,
                                                         .attempts = 1 };
static lamina_store *store;
static lamina_stream *stream, *other;
static lamina_layer *layer;
static lamina_mountpoint *mountpoint;
static char text[8192];

static int read_file(const char *path)
{
        const int fd = openat(lamina_mountpoint_fd(mountpoint), path, O_RDONLY | O_CLOEXEC);
        ssize_t n;

        if (fd < 0)
                return -errno;

        n = read(fd, text, sizeof(text) - 1);
        text[n > 0 ? n : 0] = '\0';
        return close(fd);
}

static void *open_file(void *path)
{
        (void) close(openat(lamina_mountpoint_fd(mountpoint), path, O_RDONLY | O_CLOEXEC));
        free(path);
        return NULL;
}

static int open_on_a_thread(const char *path)
{
        pthread_t thread;

        return -(pthread_create(&thread, NULL, open_file, strdup(path)) ?: pthread_detach(thread));
}

static int create(const char *name, uint64_t flags)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options), .flags = flags };

        return lamina_create(store, name, lamina_stream_parent(stream), &options, &layer);
}

static void swap_streams(void)
{
        lamina_stream *first = stream;

        stream = other;
        other = first;
}

static int call(const char *image, const char *verb, const char *argument)
{
        const struct lamina_pull_options options = { .struct_size = sizeof(options),
                                                     .flags = strtoull(argument, NULL, 10),
                                                     .registry = &registry,
                                                     .tag = "short" };

        if (strcmp(verb, "open") == 0)
                return lamina_stream_open(store, image, &options, &stream);
        if (strcmp(verb, "wait") == 0)
                return lamina_stream_wait(stream, strtoull(argument, NULL, 10));
        if (strcmp(verb, "create") == 0)
                return create(argument, 0);
        if (strcmp(verb, "create-ephemeral") == 0)
                return create(argument, LAMINA_CREATE_EPHEMERAL);
        if (strcmp(verb, "mount") == 0)
                return lamina_mount(layer, NULL, &mountpoint);
        if (strcmp(verb, "commit") == 0)
                return lamina_commit(layer, NULL, NULL, NULL);
        if (strcmp(verb, "read") == 0)
                return read_file(argument);
        if (strcmp(verb, "open-on-a-thread") == 0)
                return open_on_a_thread(argument);

        if (strcmp(verb, "digest") == 0)
                (void) snprintf(text, sizeof(text), "%s", lamina_stream_digest(stream));
        else if (strcmp(verb, "swap") == 0)
                swap_streams();
        else if (strcmp(verb, "close") == 0)
                lamina_stream_close(stream);
        else
                abort();
        return 0;
}

int main(int argc, char **argv)
{
        char line[256];

        if (argc != 2 || lamina_store_open(NULL, NULL, &store) < 0)
                return EXIT_FAILURE;

        while (fgets(line, sizeof(line), stdin)) {
                char verb[32] = "", argument[128] = "";
                int r;

                text[0] = '\0';
                (void) sscanf(line, "%31s %127s", verb, argument);
                r = call(argv[1], verb, argument);
                printf("%d %s\n", -r, r < 0 ? lamina_last_error() : text);
                (void) fflush(stdout);
        }

        lamina_store_close(store);
        return EXIT_SUCCESS;
}
