/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One thread, the server, talks to the kernel and never blocks on anything else. Workers do the fetching.
 *
 * The server has a table of descriptors of its own. A dying process closes its table only once all threads
 * that share it have ended, and one of those may be waiting at the gate, which only closing the device ends.
 * A forked child would likewise keep the device open.
 */
#include "kernel/gate.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/error.h"
#include "base/thread.h"

#define WORKERS 8
#define KILL_POLL_MSEC 20
#define VALID_SEC (UINT64_C(1) << 31)

/* A layer's directory in "fetch" has the layer's id as its node's, which is never as low as these. */
enum {
        NODE_FETCH = FUSE_ROOT_ID + 1,
        NODE_FAIL
};

/* A lookup that waits for its file. */
struct miss {
        TAILQ_ENTRY(miss) siblings;
        uint64_t unique; /* the request's; 0 once that has been answered */
        uint64_t layer, number;
        uint32_t tid;
        bool interrupted;
        enum {
                MISS_QUEUED,
                MISS_TAKEN,
                MISS_DONE
        } state;
        int result;
};

struct gate {
        gate_fetch_fn fetch;
        void *userdata;
        int wake_fd;             /* has this number in both tables */
        int device_fd, mount_fd; /* in the server's table */
        char root[GATE_PATH_SIZE - sizeof("/fetch")];
        pthread_t threads[1 + WORKERS];
        size_t n_threads;

        pthread_mutex_t mutex; /* guards all below */
        pthread_cond_t changed;
        TAILQ_HEAD(, miss) misses;
        int started; /* 1, or the server's failure */
        struct saved_error error;
        bool ending;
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
        struct miss *miss = malloc(sizeof(*miss));

        if (!miss)
                return -ENOMEM;

        *miss = (struct miss){
                .unique = request->unique, .layer = request->nodeid, .number = number, .tid = request->pid
        };
        TAILQ_INSERT_TAIL(&gate->misses, miss, siblings);
        pthread_cond_signal(&gate->changed);
        return 0;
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
        for (struct miss *miss = TAILQ_FIRST(&gate->misses); miss; miss = TAILQ_NEXT(miss, siblings))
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
        char path[32], line[128];
        uint64_t pending = UINT64_MAX;
        FILE *file;

        (void) snprintf(path, sizeof(path), "/proc/%" PRIu32 "/status", tid);
        file = fopen(path, "re");
        if (!file)
                return true;

        while (fgets(line, sizeof(line), file))
                if (strncmp(line, "SigPnd:", strlen("SigPnd:")) == 0)
                        pending = strtoull(line + strlen("SigPnd:"), NULL, 16);
        (void) fclose(file);
        return pending & UINT64_C(1) << (SIGKILL - 1);
}

/*
 * Opening a local file does not fail for a harmless signal, so neither does this. The kernel tells only of a
 * request's first signal, so from then on its thread is watched. Returns whether any is.
 */
static bool answer_misses(struct gate *gate)
{
        bool watching = false;

        for (struct miss *miss = TAILQ_FIRST(&gate->misses), *next; miss; miss = next) {
                const bool done = miss->state == MISS_DONE;

                next = TAILQ_NEXT(miss, siblings);
                if (miss->unique != 0 && (done || (miss->interrupted && is_killed(miss->tid))))
                        answer(gate, TAKE_VALUE(miss->unique, 0), done && miss->result >= 0 ? -ENOENT : -EIO,
                               NULL, 0);

                watching |= miss->unique != 0 && miss->interrupted;
                if (miss->unique == 0 && miss->state != MISS_TAKEN) {
                        TAILQ_REMOVE(&gate->misses, miss, siblings);
                        free(miss);
                }
        }
        return watching;
}

static void serve(struct gate *gate)
{
        struct pollfd fds[] = { { gate->device_fd, POLLIN, 0 }, { gate->wake_fd, POLLIN, 0 } };
        union {
                struct fuse_in_header header;
                char bytes[2 * FUSE_MIN_READ_BUFFER];
        } request;
        bool watching = false;

        for (;;) {
                (void) poll(fds, ELEMENTSOF(fds), watching ? KILL_POLL_MSEC : -1);
                (void) eventfd_read(gate->wake_fd, &(eventfd_t){ 0 });

                LOCKED(&gate->mutex);

                if (gate->ending || (fds[0].revents & POLLERR))
                        return;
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

/* The thread's end closes its descriptors. */
static void *server_main(void *argument)
{
        struct gate *gate = argument;
        const int r = leave_shared_table(gate->wake_fd) ?: mount_gate(gate);

        pthread_mutex_lock(&gate->mutex);
        gate->started = r ?: 1;
        error_save(&gate->error);
        pthread_cond_broadcast(&gate->changed);
        pthread_mutex_unlock(&gate->mutex);

        if (r == 0)
                serve(gate);
        return NULL;
}

static void *worker_main(void *argument)
{
        struct gate *gate = argument;
        LOCKED(&gate->mutex);

        while (!gate->ending) {
                struct miss *miss = TAILQ_FIRST(&gate->misses);
                int r;

                while (miss && miss->state != MISS_QUEUED)
                        miss = TAILQ_NEXT(miss, siblings);
                if (!miss) {
                        pthread_cond_wait(&gate->changed, &gate->mutex);
                        continue;
                }

                miss->state = MISS_TAKEN;
                pthread_mutex_unlock(&gate->mutex);
                r = gate->fetch(gate->userdata, miss->layer, miss->number);
                pthread_mutex_lock(&gate->mutex);

                miss->result = r;
                miss->state = MISS_DONE;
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
        LOCKED(&gate->mutex);

        while (gate->started == 0)
                pthread_cond_wait(&gate->changed, &gate->mutex);
        if (gate->started > 0)
                return 0;

        error_restore(&gate->error);
        return gate->started == -ENOMEM || gate->started == -ENFILE ? gate->started : -EOPNOTSUPP;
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
                               .mutex = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER };
        TAILQ_INIT(&gate->misses);
        if (gate->wake_fd < 0)
                return error_errno(-errno, "cannot make an eventfd");

        r = add_thread(gate, server_main) ?: await_server(gate);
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

        pthread_mutex_lock(&gate->mutex);
        gate->ending = true;
        pthread_cond_broadcast(&gate->changed);
        pthread_mutex_unlock(&gate->mutex);
        (void) eventfd_write(gate->wake_fd, 1);

        for (size_t i = 0; i < gate->n_threads; i++)
                pthread_join(gate->threads[i], NULL);
        for (struct miss *miss = TAILQ_FIRST(&gate->misses), *next; miss; miss = next) {
                next = TAILQ_NEXT(miss, siblings);
                free(miss);
        }
        closep(&gate->wake_fd);
        free(gate);
}

char *gate_path(const struct gate *gate, const char *member, char buffer[static GATE_PATH_SIZE])
{
        (void) snprintf(buffer, GATE_PATH_SIZE, "%s/%s", gate->root, member);
        return buffer;
}
