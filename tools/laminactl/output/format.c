/* SPDX-License-Identifier: Apache-2.0 */
#include "output/format.h"

#include <lamina.h>

#include "cli/util.h"

const char *format_size(char *buffer, uint64_t bytes)
{
        static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
        double value = (double) bytes;
        size_t unit = 0;

        for (; value >= 1023.95 && unit + 1 < ELEMENTSOF(units); unit++)
                value /= 1024;
        snprintf(buffer, FORMAT_MAX, "%.*f %s", unit > 0, value, units[unit]);
        return buffer;
}

const char *format_duration(char *buffer, uint64_t usec)
{
        static const struct {
                const char *name;
                uint64_t usec;
        } units[] = {
                { "d", 86400 * USEC_PER_SEC },
                { "h", 3600 * USEC_PER_SEC },
                { "min", 60 * USEC_PER_SEC },
                { "s", USEC_PER_SEC },
                { "ms", 1000 },
                { "us", 1 },
        };
        size_t i = 0;

        while (usec < units[i].usec && i + 1 < ELEMENTSOF(units))
                i++;
        snprintf(buffer, FORMAT_MAX, "%" PRIu64 " %s", usec / units[i].usec, units[i].name);
        return buffer;
}

const char *format_age(char *buffer, uint64_t epoch_usec)
{
        uint64_t now = now_usec(CLOCK_REALTIME);

        if (epoch_usec == 0)
                return "-";
        if (now < epoch_usec + USEC_PER_SEC)
                return "just now";
        snprintf(buffer, FORMAT_MAX, "%.30s ago", FORMAT_DURATION(now - epoch_usec));
        return buffer;
}

const char *format_timestamp(char *buffer, uint64_t epoch_usec)
{
        time_t seconds = (time_t) (epoch_usec / USEC_PER_SEC);
        struct tm parts = {};
        size_t length;

        gmtime_r(&seconds, &parts);
        length = strftime(buffer, FORMAT_MAX, "%Y-%m-%dT%H:%M:%S", &parts);
        snprintf(buffer + length, FORMAT_MAX - length, ".%06" PRIu64 "Z", epoch_usec % USEC_PER_SEC);
        return buffer;
}

const char *format_short(char *buffer, const char *text)
{
        static const char prefix[] = "sha256:";

        if (strlen(text) != LAMINA_DIGEST_SIZE - 1 || strncmp(text, prefix, strlen(prefix)) != 0)
                return text;
        snprintf(buffer, FORMAT_MAX, "%.12s", text + strlen(prefix));
        return buffer;
}
