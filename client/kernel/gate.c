/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The server talks to the kernel and never blocks on anything else. Worker threads do the fetching.
 *
 * Once a request has been read, only an answer or closing the device ends its wait, even after SIGKILL. So
 * the server must go on while the program is stopped, and while a core dump waits for a thread that is at the
 * gate. It is therefore a process, which shares the program's memory and dies with it. It takes no lock, not
 * even malloc's or stdio's, since a stopped thread may have that.
 *
 * Its parent is a thread that only waits for it, and lends it a stack and thread-local storage. The two have
 * a table of descriptors of their own, so that no forked child keeps the device open.
 */
#include "kernel/gate.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/io.h"
#include "base/thread.h"
#include "kernel/clone.h"

#define WORKERS 8
#define MISSES_MAX 65536 /* only those that are used take memory */
#define SERVER_STACK_SIZE (64 << 10)
#define KILL_POLL_MSEC 20
#define VALID_SEC (UINT64_C(1) << 31)

/* A layer's directory in "fetch" has the layer's id as its node's, which is never as low as these. */
enum {
        NODE_FETCH = FUSE_ROOT_ID + 1,
        NODE_FAIL
};

enum miss_state {
        MISS_FREE,
        MISS_QUEUED,
        MISS_TAKEN, /* by a worker, which makes the next step. The server makes all others. */
        MISS_FETCHED,
        MISS_FAILED
};

/* A lookup that waits for its file. */
struct miss {
        _Atomic enum miss_state state;
        uint64_t layer, number;

        /* The server's. */
        uint64_t unique; /* the request's; 0 once that has been answered */
        uint32_t tid;
        bool interrupted;
};

struct gate {
        gate_fetch_fn fetch;
        void *userdata;
        int wake_fd;             /* has this number in both tables */
        int device_fd, mount_fd; /* in the server's table */
        char root[GATE_PATH_SIZE - sizeof("/fetch")];
        pid_t pid; /* the program's */
        pthread_t threads[1 + WORKERS];
        size_t n_threads;
        atomic_bool ending;

        sem_t started; /* with this result */
        int result;
        struct saved_error error;

        sem_t queued;
        struct miss *misses;
        atomic_size_t n_misses; /* those after them have never been used */
        atomic_size_t cursor;   /* workers go round, so that no miss starves */
};

/* The kernel refuses the answer to a request that it has dropped, which needs no more. */
static void answer(const struct gate *gate, uint64_t unique, int error, const void *data, size_t size)
{
        const struct fuse_out_header header = { sizeof(header) + size, error, unique };
        const struct iovec parts[] = { { (void *) &header, sizeof(header) }, { (void *) data, size } };
        _unused_ const ssize_t n = writev(gate->device_fd, parts, ELEMENTSOF(parts));
}

static struct fuse_attr directory(uint64_t node)
{
        return (struct fuse_attr){ .ino = node, .mode = S_IFDIR | 0500, .nlink = 2 };
}

static int add_miss(struct gate *gate, const struct fuse_in_header *request, uint64_t number)
{
        struct miss *miss = gate->misses;

        while (miss < gate->misses + gate->n_misses && miss->state != MISS_FREE)
                miss++;
        if (miss == gate->misses + MISSES_MAX)
                return -ENOBUFS;
        if (miss == gate->misses + gate->n_misses)
                gate->n_misses++;

        miss->layer = request->nodeid;
        miss->number = number;
        miss->unique = request->unique;
        miss->tid = request->pid;
        miss->interrupted = false;
        miss->state = MISS_QUEUED;
        return sem_post(&gate->queued);
}

static void look_up(struct gate *gate, const struct fuse_in_header *request, const char *name)
{
        struct fuse_entry_out entry = { .entry_valid = VALID_SEC, .attr_valid = VALID_SEC };

        if (request->nodeid == FUSE_ROOT_ID)
                entry.nodeid = strcmp(name, "fetch") == 0 ? NODE_FETCH : NODE_FAIL;
        else if (request->nodeid == NODE_FETCH)
                entry.nodeid = strtoull(name, NULL, 16);
        else if (request->nodeid != NODE_FAIL && add_miss(gate, request, strtoull(name, NULL, 10)) >= 0)
                return;

        entry.attr = directory(entry.nodeid);
        if (entry.nodeid > (request->nodeid == FUSE_ROOT_ID ? FUSE_ROOT_ID : NODE_FAIL))
                answer(gate, request->unique, 0, &entry, sizeof(entry));
        else
                answer(gate, request->unique, -EIO, NULL, 0);
}

/* Without parallel lookups, a second miss would wait for the first on a lock that no signal breaks. */
static void greet(const struct gate *gate, uint64_t unique)
{
        const struct fuse_init_out init = { .major = FUSE_KERNEL_VERSION,
                                            .minor = FUSE_KERNEL_MINOR_VERSION,
                                            .flags = FUSE_PARALLEL_DIROPS,
                                            .max_write = 4096 };

        answer(gate, unique, 0, &init, sizeof(init));
}

static void note_interrupt(const struct gate *gate, const struct fuse_interrupt_in *interrupt)
{
        for (struct miss *miss = gate->misses; miss < gate->misses + gate->n_misses; miss++)
                miss->interrupted |= miss->unique == interrupt->unique;
}

static void dispatch(struct gate *gate, const struct fuse_in_header *request)
{
        const struct fuse_attr_out status = { .attr_valid = VALID_SEC, .attr = directory(request->nodeid) };
        const struct fuse_statfs_out filesystem = { .st = { .bsize = 4096, .namelen = NAME_MAX } };

        switch (request->opcode) {
        case FUSE_INIT:
                greet(gate, request->unique);
                break;
        case FUSE_LOOKUP:
                look_up(gate, request, (const char *) (request + 1));
                break;
        case FUSE_GETATTR:
                answer(gate, request->unique, 0, &status, sizeof(status));
                break;
        case FUSE_STATFS:
                answer(gate, request->unique, 0, &filesystem, sizeof(filesystem));
                break;
        case FUSE_INTERRUPT:
                note_interrupt(gate, (const void *) (request + 1));
                break;
        case FUSE_FORGET:
        case FUSE_BATCH_FORGET:
                break;
        default:
                answer(gate, request->unique, -ENOSYS, NULL, 0);
        }
}

/*
 * The kernel makes each fatal signal a pending SIGKILL of every thread. One that this /proc does not show
 * counts as killed, since a failed open is better than a process that cannot be ended.
 */
static bool is_killed(uint32_t tid)
{
        static const char key[] = "\nSigPnd:";
        const size_t line_max = 32;
        _cleanup_close_ int fd = -EBADF;
        char text[4096];

        (void) snprintf(text, sizeof(text), "/proc/%" PRIu32 "/status", tid);
        fd = open(text, O_RDONLY | O_CLOEXEC);

        /* A long list of groups may come first. The pieces overlap by a line. */
        for (uint64_t offset = 0;; offset += sizeof(text) - 1 - line_max) {
                const ssize_t n = pread_all(fd, text, sizeof(text) - 1, offset);
                const char *line;

                if (n <= 0)
                        return true;

                text[n] = '\0';
                line = strstr(text, key);
                if (line && strchr(line + 1, '\n'))
                        return strtoull(line + strlen(key), NULL, 16) & UINT64_C(1) << (SIGKILL - 1);
        }
}

/*
 * Opening a local file does not fail for a harmless signal, so neither does this. The kernel tells only of a
 * request's first signal, so from then on its thread is watched. Returns whether any is.
 */
static bool answer_misses(struct gate *gate)
{
        bool watching = false;

        for (struct miss *miss = gate->misses; miss < gate->misses + gate->n_misses; miss++) {
                enum miss_state state = miss->state;

                if (miss->unique != 0 && (state > MISS_TAKEN || (miss->interrupted && is_killed(miss->tid))))
                        answer(gate, TAKE_VALUE(miss->unique, 0), state == MISS_FETCHED ? -ENOENT : -EIO,
                               NULL, 0);

                watching |= miss->unique != 0 && miss->interrupted;
                if (miss->unique == 0 && state != MISS_TAKEN)
                        (void) atomic_compare_exchange_strong(&miss->state, &state, MISS_FREE);
        }
        return watching;
}

static void announce(struct gate *gate, int result)
{
        if (gate->result != -EINPROGRESS)
                return;

        gate->result = result;
        error_save(&gate->error);
        (void) sem_post(&gate->started);
}

static int server_main(void *argument)
{
        struct gate *gate = argument;
        struct pollfd fds[] = { { gate->device_fd, POLLIN, 0 }, { gate->wake_fd, POLLIN, 0 } };
        union {
                struct fuse_in_header header;
                char bytes[2 * FUSE_MIN_READ_BUFFER];
        } request;
        bool watching = false;

        /* A signal to the program's process group is not for it. */
        (void) setpgid(0, 0);
        (void) prctl(PR_SET_NAME, "lamina-gate");
        (void) prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != gate->pid)
                return 0;

        announce(gate, 0);
        for (;;) {
                (void) poll(fds, ELEMENTSOF(fds), watching ? KILL_POLL_MSEC : -1);
                (void) eventfd_read(gate->wake_fd, &(eventfd_t){ 0 });

                if (gate->ending || (fds[0].revents & POLLERR))
                        return 0;
                while (read(gate->device_fd, &request, sizeof(request)) > 0)
                        dispatch(gate, &request.header);
                watching = answer_misses(gate);
        }
}

static int leave_shared_table(int kept_fd)
{
        if (close_range(kept_fd + 1, ~0U, CLOSE_RANGE_UNSHARE) < 0 ||
            (kept_fd > 0 && close_range(0, kept_fd - 1, 0) < 0))
                return error_errno(-errno, "cannot give a thread descriptors of its own");
        return 0;
}

static int mount_gate(struct gate *gate)
{
        char device[16], thread[32] = "";
        const char *const options[][2] = { { "source", "lamina" },  { "fd", device },
                                           { "rootmode", "40000" }, { "user_id", "0" },
                                           { "group_id", "0" },     { "allow_other", NULL } };
        _cleanup_close_ int fs_fd = -EBADF;
        int r;

        r = gate->device_fd = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
        if (r < 0)
                return error_errno(-errno, "cannot open /dev/fuse");
        (void) snprintf(device, sizeof(device), "%d", gate->device_fd);

        r = fs_fd = fsopen("fuse", FSOPEN_CLOEXEC);
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(options); i++)
                r = fsconfig(fs_fd, options[i][1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[i][0],
                             options[i][1], 0);
        if (r >= 0)
                r = fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
        if (r >= 0)
                r = gate->mount_fd = fsmount(fs_fd, FSMOUNT_CLOEXEC, 0);
        if (r < 0 || readlink("/proc/thread-self", thread, sizeof(thread) - 1) < 0)
                return error_errno(-errno, "cannot mount FUSE");

        (void) snprintf(gate->root, sizeof(gate->root), "/proc/%s/fd/%d", thread, gate->mount_fd);
        return 0;
}

/* While the server runs, this must leave alone what is the thread's, errno too. */
__attribute__((no_sanitize("thread"))) static void run_server(struct gate *gate)
{
        _Alignas(64) char stack[SERVER_STACK_SIZE];
        const pid_t pid =
                clone_plainly(server_main, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_FS, gate);

        if (pid < 0) {
                announce(gate, error_errno(-errno, "cannot start the process that serves FUSE"));
                return;
        }

        /* Without an exit signal, the program's own wait() does not see it. No handler interrupts this. */
        (void) syscall(SYS_wait4, pid, NULL, __WCLONE, NULL);
}

/* The thread's end closes its descriptors. */
static void *parent_main(void *argument)
{
        struct gate *gate = argument;
        const int r = leave_shared_table(gate->wake_fd) ?: mount_gate(gate);

        if (r >= 0)
                run_server(gate);

        /* Only the first counts, and a server may have been killed before it made one. */
        announce(gate, r ?: error_set(-ESRCH, "the process that serves FUSE has ended"));
        return NULL;
}

static struct miss *take_miss(struct gate *gate)
{
        const size_t first = gate->cursor, n = gate->n_misses;

        for (size_t i = first; i < first + n; i++)
                if (atomic_compare_exchange_strong(&gate->misses[i % n].state,
                                                   &(enum miss_state){ MISS_QUEUED }, MISS_TAKEN)) {
                        gate->cursor = i % n + 1;
                        return &gate->misses[i % n];
                }
        return NULL;
}

static void *worker_main(void *argument)
{
        struct gate *gate = argument;

        while (!gate->ending) {
                struct miss *miss = take_miss(gate);

                if (!miss) {
                        (void) sem_wait(&gate->queued);
                        continue;
                }

                miss->state = gate->fetch(gate->userdata, miss->layer, miss->number) >= 0 ? MISS_FETCHED
                                                                                          : MISS_FAILED;
                (void) eventfd_write(gate->wake_fd, 1);
        }
        return NULL;
}

static int add_thread(struct gate *gate, void *(*function)(void *) )
{
        const int r = thread_start(&gate->threads[gate->n_threads], function, gate);

        gate->n_threads += r >= 0;
        return r;
}

static int await_server(struct gate *gate)
{
        while (sem_wait(&gate->started) < 0)
                continue;
        if (gate->result == 0)
                return 0;

        error_restore(&gate->error);
        return gate->result == -ENOMEM || gate->result == -ENFILE ? gate->result : -EOPNOTSUPP;
}

int gate_start(gate_fetch_fn fetch, void *userdata, struct gate **ret)
{
        _cleanup_(gate_freep) struct gate *gate = malloc(sizeof(*gate));
        int r;

        if (!gate)
                return error_oom();

        *gate = (struct gate){ .fetch = fetch,
                               .userdata = userdata,
                               .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                               .pid = getpid(),
                               .result = -EINPROGRESS };
        (void) sem_init(&gate->started, 0, 0);
        (void) sem_init(&gate->queued, 0, 0);
        if (gate->wake_fd < 0)
                return error_errno(-errno, "cannot make an eventfd");

        gate->misses = calloc(MISSES_MAX, sizeof(*gate->misses));
        if (!gate->misses)
                return error_oom();

        r = add_thread(gate, parent_main) ?: await_server(gate);
        while (r >= 0 && gate->n_threads < ELEMENTSOF(gate->threads))
                r = add_thread(gate, worker_main);
        if (r >= 0)
                *ret = TAKE_PTR(gate);
        return r;
}

void gate_freep(struct gate **pointer)
{
        struct gate *gate = TAKE_PTR(*pointer);

        if (!gate)
                return;

        gate->ending = true;
        for (size_t i = 0; i < WORKERS; i++)
                (void) sem_post(&gate->queued);
        (void) eventfd_write(gate->wake_fd, 1);

        for (size_t i = 0; i < gate->n_threads; i++)
                pthread_join(gate->threads[i], NULL);
        free(gate->misses);
        closep(&gate->wake_fd);
        free(gate);
}

char *gate_path(const struct gate *gate, const char *member, char buffer[static GATE_PATH_SIZE])
{
        (void) snprintf(buffer, GATE_PATH_SIZE, "%s/%s", gate->root, member);
        return buffer;
}
