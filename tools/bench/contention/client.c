/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A client of $LAMINA_ROOT that does one cycle for each line of its input, and answers with a line. It uses
 * only what the first release has. For the input "w" the answer is the offset of each write to the segment:
 * the segment is write-protected, and each faulting instruction is let through by itself.
 *
 * Usage: contention-client NAME PARENT durable|volatile
 */
#include <err.h>
#include <fcntl.h>
#include <lamina.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WRITES_MAX 100000
#define TRAP_FLAG 0x100

static char *segment;
static size_t segment_size;
static size_t writes[WRITES_MAX];
static volatile size_t n_writes;

static void check(int r)
{
        if (r < 0)
                errx(EXIT_FAILURE, "%s", lamina_last_error());
}

static void cycle(lamina_store *store, const char *name, const char *parent, uint64_t flags)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options), .flags = flags };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        int fd;

        check(lamina_create(store, name, parent, &options, &layer));
        check(lamina_mount(layer, NULL, &mountpoint));

        fd = openat(lamina_mountpoint_fd(mountpoint), "touched", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        if (fd < 0 || write(fd, "x", 1) != 1 || close(fd) < 0)
                err(EXIT_FAILURE, "cannot write in %s", name);

        check(lamina_unmount(mountpoint, 0));
        check(lamina_release(layer));
        check(lamina_remove(store, name, NULL));
}

static void find_segment(lamina_store *store)
{
        struct lamina_status status = { .struct_size = sizeof(status) };
        FILE *maps = fopen("/proc/self/maps", "re");
        char line[8192], *rest;

        check(lamina_store_status(store, &status));
        while (maps && fgets(line, sizeof(line), maps))
                if (strstr(line, status.segment)) {
                        const uintptr_t start = strtoull(line, &rest, 16);

                        segment = (char *) start; /* NOLINT(performance-no-int-to-ptr) */
                        segment_size = strtoull(rest + 1, NULL, 16) - start;
                }
        if (!maps || !segment)
                errx(EXIT_FAILURE, "%s is not mapped", status.segment);
        (void) fclose(maps);
}

static void set_writable(bool writable)
{
        if (mprotect(segment, segment_size, PROT_READ | (writable ? PROT_WRITE : 0)) < 0)
                abort();
}

static void set_stepping(ucontext_t *context, bool stepping)
{
#ifdef __x86_64__
        greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];

        *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
#else
        errx(EXIT_FAILURE, "only an x86-64 process can step through its own instructions");
#endif
}

static void on_trap(int number, siginfo_t *info, void *context)
{
        const bool is_write = number == SIGSEGV;

        if (is_write) {
                const size_t offset = (uintptr_t) info->si_addr - (uintptr_t) segment;

                if (offset >= segment_size || n_writes == WRITES_MAX)
                        abort();
                writes[n_writes++] = offset;
        }
        set_writable(is_write);
        set_stepping(context, is_write);
}

int main(int argc, char **argv)
{
        const struct sigaction action = { .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO };
        lamina_store *store;
        char line[8];

        if (argc != 4)
                errx(2, "usage: contention-client NAME PARENT durable|volatile");
        if (sigaction(SIGSEGV, &action, NULL) < 0 || sigaction(SIGTRAP, &action, NULL) < 0)
                err(EXIT_FAILURE, "cannot handle signals");

        check(lamina_store_open(NULL, NULL, &store));
        find_segment(store);

        while (fgets(line, sizeof(line), stdin)) {
                n_writes = 0;
                set_writable(line[0] != 'w');
                cycle(store, argv[1], argv[2], strcmp(argv[3], "volatile") == 0 ? LAMINA_CREATE_VOLATILE : 0);
                set_writable(true);

                for (size_t i = 0; i < n_writes; i++)
                        printf("%zu ", writes[i]);
                puts("");
                (void) fflush(stdout);
        }

        lamina_store_close(store);
        return 0;
}
