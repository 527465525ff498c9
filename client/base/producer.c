/* SPDX-License-Identifier: Apache-2.0 */
#include "base/producer.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/error.h"
#include "base/thread.h"

#define PATIENCE_NSEC 100000000

struct producer {
        struct source source;
        struct sink sink;
        int (*produce)(void *userdata, struct sink *sink);
        void *userdata;
        pthread_t thread;

        pthread_mutex_t mutex; /* guards all below */
        pthread_cond_t changed;
        const char *offered; /* the writer's own buffer, lent until it has all been read */
        size_t n_offered;
        bool ended, abandoned;
        int result;
        struct saved_error error;
};

static int producer_write(struct sink *sink, const void *data, size_t size)
{
        struct producer *p = (struct producer *) ((char *) sink - offsetof(struct producer, sink));
        bool abandoned;

        pthread_mutex_lock(&p->mutex);
        p->offered = data;
        p->n_offered = size;
        if (size > 0)
                pthread_cond_signal(&p->changed);
        while (p->n_offered > 0 && !p->abandoned)
                pthread_cond_wait(&p->changed, &p->mutex);
        abandoned = p->abandoned;
        pthread_mutex_unlock(&p->mutex);

        return abandoned ? error_set(-ECANCELED, "cancelled") : 0;
}

static void *producer_main(void *argument)
{
        struct producer *p = argument;
        const int r = p->produce(p->userdata, &p->sink);

        pthread_mutex_lock(&p->mutex);
        error_save(&p->error);
        p->result = MIN(r, 0);
        p->ended = true;
        pthread_cond_signal(&p->changed);
        pthread_mutex_unlock(&p->mutex);
        return NULL;
}

static ssize_t producer_read(struct source *source, void *buffer, size_t size)
{
        struct producer *p = (struct producer *) source;
        struct timespec deadline;
        ssize_t n = -EAGAIN;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += (deadline.tv_nsec + PATIENCE_NSEC) / 1000000000;
        deadline.tv_nsec = (deadline.tv_nsec + PATIENCE_NSEC) % 1000000000;

        pthread_mutex_lock(&p->mutex);
        if (p->n_offered == 0 && !p->ended)
                (void) pthread_cond_clockwait(&p->changed, &p->mutex, CLOCK_MONOTONIC, &deadline);

        if (p->n_offered > 0) {
                n = (ssize_t) MIN(size, p->n_offered);
                memcpy(buffer, p->offered, n);
                p->offered += n;
                p->n_offered -= n;
                if (p->n_offered == 0)
                        pthread_cond_signal(&p->changed);
        } else if (p->ended) {
                /* To the reader, -EAGAIN would mean "not yet". */
                n = p->result == -EAGAIN ? -EBUSY : p->result;
                error_restore(&p->error);
        }
        pthread_mutex_unlock(&p->mutex);
        return n;
}

int producer_start(int (*produce)(void *userdata, struct sink *sink), void *userdata, struct producer **ret)
{
        struct producer *p = malloc(sizeof(*p));
        int r;

        if (!p)
                return error_oom();

        *p = (struct producer){
                .source.read = producer_read,
                .sink.write = producer_write,
                .produce = produce,
                .userdata = userdata,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
        };

        r = thread_start(&p->thread, producer_main, p);
        if (r < 0) {
                free(p);
                return r;
        }

        *ret = p;
        return 0;
}

struct source *producer_source(struct producer *producer)
{
        return &producer->source;
}

void producer_freep(struct producer **producer)
{
        struct producer *p = TAKE_PTR(*producer);

        if (!p)
                return;

        pthread_mutex_lock(&p->mutex);
        p->abandoned = true;
        pthread_cond_signal(&p->changed);
        pthread_mutex_unlock(&p->mutex);

        pthread_join(p->thread, NULL);
        free(p);
}
