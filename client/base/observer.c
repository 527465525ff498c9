/* SPDX-License-Identifier: Apache-2.0 */
#include "base/observer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "base/text.h"

static _Thread_local const atomic_bool *own_flag;

void observer_heed_only(const atomic_bool *flag)
{
        own_flag = flag;
}

bool observer_is_stopped(const struct observer *observer)
{
        return own_flag ? *own_flag : observer->stopped;
}

int observer_relay_progress(void *userdata, const struct lamina_progress *progress)
{
        struct observer *observer = userdata;

        if (observer->progress) {
                struct lamina_progress counted = *progress;
                KEEP_ERROR(); /* the callback may call the library */

                pthread_mutex_lock(&observer->mutex);
                counted.downloaded_bytes = observer->downloaded;
                counted.spared_bytes = observer->spared;
                if (!observer_is_stopped(observer) && observer->progress(observer->userdata, &counted) != 0)
                        observer_stop(observer);
                pthread_mutex_unlock(&observer->mutex);
        }
        return observer_is_stopped(observer);
}

void observer_relay_warning(void *userdata, const char *message)
{
        struct observer *observer = userdata;
        KEEP_ERROR();

        pthread_mutex_lock(&observer->mutex);
        if (observer->warning)
                observer->warning(observer->userdata, message);
        pthread_mutex_unlock(&observer->mutex);
}

int observer_progress(struct observer *observer, const char *step, const char *subject, uint64_t done,
                      uint64_t total)
{
        const struct lamina_progress progress = { .struct_size = sizeof(progress),
                                                  .step = step,
                                                  .subject = subject,
                                                  .done = done,
                                                  .total = total };

        return observer_relay_progress(observer, &progress) != 0 ? error_set(-ECANCELED, "cancelled") : 0;
}

void observer_warn(struct observer *observer, const char *format, ...)
{
        char message[ERROR_SIZE], escaped[ERROR_SIZE];
        va_list arguments;

        va_start(arguments, format);
        (void) vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);

        utf8_escape(escaped, sizeof(escaped), message);
        observer_relay_warning(observer, escaped);
}

void observer_stop(struct observer *observer)
{
        atomic_store(&observer->stopped, true);
}
