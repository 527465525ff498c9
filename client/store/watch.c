/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reading events. The ring's bell is a futex, which works through a read-only mapping but cannot be polled,
 * so a thread turns it into an eventfd.
 */
#include <string.h>
#include <sys/eventfd.h>

#include "base/sized.h"
#include "base/text.h"
#include "base/thread.h"
#include "common/closed-stdio.h"
#include "core/event.h"
#include "records/labels.h"
#include "shm/ring.h"
#include "shm/wait.h"

/* An entry that stays unfinished this long has lost its writer. */
#define UNFINISHED_MSEC 500

/* After a batch the thread lets the next one gather, so that busy writers do not wake it for each event. */
#define GATHER_USEC 2000

/* Nothing rings in a segment that the store has left, so a remote client looks this often. */
#define RECHECK_USEC USEC_PER_SEC

struct lamina_watch {
        lamina_store *store;
        int fd;
        int subscription_fd; /* a remote client's mapping is its subscription */
        pthread_t thread;

        pthread_mutex_t mutex;
        pthread_cond_t drained;
        uint64_t position;
        bool signalled;
        bool closing;
        bool stuck;
        uint32_t stuck_msec;
        struct lamina_label *labels; /* of the last event */
};

static void *relay(void *argument)
{
        lamina_watch *watch = argument;
        struct segment *segment = watch->store->segment;
        bool is_outdated = false;

        pthread_mutex_lock(&watch->mutex);
        while (!watch->closing) {
                const uint64_t position = watch->position;
                const bool pending = is_outdated || ring_head(segment) != position;

                if (pending) {
                        watch->signalled = true;
                        (void) eventfd_write(watch->fd, 1);
                        while (watch->signalled && !watch->closing)
                                pthread_cond_wait(&watch->drained, &watch->mutex);
                }

                pthread_mutex_unlock(&watch->mutex);
                if (pending)
                        usleep(GATHER_USEC);
                else
                        ring_sleep(segment, position, watch->store->remote ? RECHECK_USEC : UINT64_MAX);
                is_outdated = store_check(watch->store) < 0;
                pthread_mutex_lock(&watch->mutex);
        }
        pthread_mutex_unlock(&watch->mutex);
        return NULL;
}

int lamina_watch_open(lamina_store *store, lamina_watch **ret)
{
        _cleanup_free_ lamina_watch *watch = NULL;
        _cleanup_close_ int subscription_fd = -EBADF;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store);
        if (r < 0)
                return r;
        if (!ret)
                return error_set(-EINVAL, "the place for the watch is NULL");

        watch = calloc(1, sizeof(*watch));
        if (!watch)
                return error_oom();

        if (!store->remote) {
                subscription_fd = ring_subscribe(store->segment, false);

                /* A program may drop its privileges, or change its root, once it has opened the store. */
                if (subscription_fd == -EACCES || subscription_fd == -ENOENT)
                        ring_subscribe_for_good(store->segment);
                else if (subscription_fd < 0)
                        return error_errno(subscription_fd, "cannot watch events");
        }

        watch->store = store;
        watch->position = ring_head(store->segment);
        pthread_mutex_init(&watch->mutex, NULL);
        pthread_cond_init(&watch->drained, NULL);

        watch->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (watch->fd < 0)
                return error_errno(-errno, "cannot watch events");

        r = thread_start(&watch->thread, relay, watch);
        if (r < 0) {
                close(watch->fd);
                return r;
        }

        watch->subscription_fd = TAKE_FD(subscription_fd);
        *ret = TAKE_PTR(watch);
        return 0;
}

void lamina_watch_close(lamina_watch *watch)
{
        NO_CANCEL();

        if (!watch)
                return;

        if (!watch->store->forked) {
                pthread_mutex_lock(&watch->mutex);
                watch->closing = true;
                pthread_cond_signal(&watch->drained);
                pthread_mutex_unlock(&watch->mutex);

                /* We may not be able to change the bell, so a wake-up can come just before the sleep. */
                while (pthread_tryjoin_np(watch->thread, NULL) == EBUSY) {
                        ring_wake(watch->store->segment);
                        usleep(200);
                }
        }

        close(watch->fd);
        closep(&watch->subscription_fd);
        free(watch->labels);
        free(watch);
}

int lamina_watch_fd(const lamina_watch *watch)
{
        return watch ? watch->fd : error_set(-EINVAL, "the watch is NULL");
}

static bool has_lost_writer(lamina_watch *watch)
{
        if (!watch->stuck)
                watch->stuck_msec = clock_msec();
        watch->stuck = true;
        return clock_age_msec(watch->stuck_msec) >= UNFINISHED_MSEC;
}

/* `rest` follows the name. Without memory, the event says that its labels are missing. */
static void read_labels(lamina_watch *watch, const char *rest, const char *end, struct lamina_event *event)
{
        free(TAKE_PTR(watch->labels));
        if (rest >= end ||
            labels_unpack((struct bytes){ rest + 1, end - rest - 1 }, &watch->labels, &event->n_labels) < 0)
                return;

        event->labels = watch->labels;
        event->flags = *rest == EVENT_LABELS_ALL ? LAMINA_EVENT_ALL_LABELS : 0;
}

static bool read_event(lamina_watch *watch, struct lamina_event *event)
{
        char buffer[RING_ENTRY_MAX + 2] = "";
        struct event_head head = { clock_usec(CLOCK_REALTIME), 0, LAMINA_EVENT_LOST, 0 };
        const char *keyspace = "", *name = "";
        ssize_t size;

        event->sequence = watch->position + 1;
        size = ring_read(watch->store->segment, &watch->position, buffer);
        if (size == 0 || (size == -EAGAIN && !has_lost_writer(watch)))
                return false;

        watch->stuck = false;
        if (size < 0)
                watch->position = ring_head(watch->store->segment);
        else {
                memcpy(&head, buffer, sizeof(head));
                keyspace = buffer + sizeof(head);
                name = keyspace + strlen(keyspace) + 1;
                read_labels(watch, name + strlen(name) + 1, buffer + size, event);
        }

        event->usec = head.usec;
        event->id = head.id;
        event->type = head.type;
        event->kind = head.kind;
        text_copy(event->keyspace, sizeof(event->keyspace), keyspace);
        text_copy(event->name, sizeof(event->name), name);
        return true;
}

int lamina_watch_next(lamina_watch *watch, struct lamina_event *event)
{
        struct lamina_event next = { 0 };
        eventfd_t ignored;
        NO_CANCEL();
        bool found;
        int r;

        r = watch ? store_check(watch->store) : error_set(-EINVAL, "the watch is NULL");
        if (r < 0)
                return r;

        pthread_mutex_lock(&watch->mutex);
        found = read_event(watch, &next);
        if (!found && watch->signalled) {
                (void) eventfd_read(watch->fd, &ignored);
                watch->signalled = false;
                pthread_cond_signal(&watch->drained);
        }
        pthread_mutex_unlock(&watch->mutex);

        return found ? result_write(event, &next, sizeof(next)) ?: 1 : 0;
}
