/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/remote-images.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/workers.h"

#define PORT 5000
#define DIRECTORY "/run/registry"

const struct lamina_registry_options remote_options = {
        .struct_size = sizeof(remote_options),
        .flags = LAMINA_REGISTRY_PLAIN_HTTP | LAMINA_REGISTRY_NO_CONFIG,
};

const char *remote_image_name(unsigned number)
{
        static char name[48];

        (void) snprintf(name, sizeof(name), "127.0.0.1:%d/image-%u:latest", PORT, number);
        return name;
}

/* Images share their lower layers, and upper ones have files that other images' lower ones have. */
static file_set lower_files(unsigned number)
{
        return (file_set[]){ 0x00d, 0x036, 0x141, 0x0c3 }[number / 2];
}

static file_set upper_files(unsigned number)
{
        return (file_set[]){ 0x812, 0x2c2, 0x501, 0xa09, 0x41a, 0x0a2, 0xb04, 0x530 }[number];
}

file_set remote_image_files(unsigned number)
{
        return lower_files(number) | upper_files(number);
}

bool remote_image_is_chunked(unsigned number)
{
        return number >= 2;
}

static void become_registry(void *userdata, unsigned parent)
{
        FILE *config = fopen(DIRECTORY ".yml", "we");

        (void) userdata;
        require(config, "cannot write the registry's settings: %m");
        (void) fprintf(config,
                       "{version: 0.1, log: {level: error, accesslog: {disabled: true}},"
                       " storage: {filesystem: {rootdirectory: " DIRECTORY
                       "}, cache: {blobdescriptor: inmemory}},"
                       " http: {addr: '127.0.0.1:%d', secret: test}}\n",
                       PORT);
        require_system(fclose(config));

        require_system(prctl(PR_SET_PDEATHSIG, SIGKILL));
        require(getppid() == (pid_t) parent, "the test has ended");

        /* Each killed client leaves an error in its log. */
        require(freopen(DIRECTORY ".log", "w", stderr), "cannot make the registry's log: %m");

        /* Collecting garbage and waking idle threads would take more time than serving does. */
        require_system(setenv("GOGC", "800", 1));
        require_system(setenv("GOMAXPROCS", "1", 1));
        require_system(execlp("docker-registry", "docker-registry", "serve", DIRECTORY ".yml", NULL));
}

static bool is_listening(void)
{
        const struct sockaddr_in address = { .sin_family = AF_INET,
                                             .sin_port = htons(PORT),
                                             .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
        const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        const bool connected = connect(fd, (const struct sockaddr *) &address, sizeof(address)) == 0;

        close(fd);
        return connected;
}

/* This also loads libcurl and the files' texts, once for all the workers that are forked later. */
static void fill(void)
{
        const struct lamina_store_options direct = { .struct_size = sizeof(direct),
                                                     .flags = LAMINA_STORE_DIRECT };
        lamina_store *store;

        require_ok(lamina_store_open("/tmp/pushed", &direct, &store));
        for (unsigned number = 0; number < N_REMOTE_IMAGES; number++) {
                const struct lamina_push_options options = {
                        .struct_size = sizeof(options),
                        .flags =
                                remote_image_is_chunked(number) ? LAMINA_PUSH_ZSTD_CHUNKED : LAMINA_PUSH_GZIP,
                        .registry = &remote_options,
                };

                file_set_import(store, lower_files(number), NULL, "lower");
                file_set_import(store, upper_files(number), "lower", "whole");
                require_ok(lamina_push(store, "whole", remote_image_name(number), &options, NULL));
        }
        lamina_store_close(store);
        require_ok(lamina_store_destroy("/tmp/pushed"));
}

pid_t remote_images_serve(void)
{
        pid_t pid;

        require(getenv("LAMINA_TEST_BUILD"), "run this through ctest, or tests/sandbox");

        pid = child_start(become_registry, NULL, getpid());
        while (!is_listening()) {
                if (waitpid(pid, NULL, WNOHANG) != 0) {
                        run_program("cat", DIRECTORY ".log");
                        require(false, "the registry has ended");
                }
                usleep(10000);
        }

        fill();
        return pid;
}
