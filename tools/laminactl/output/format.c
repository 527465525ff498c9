/* SPDX-License-Identifier: Apache-2.0 */
#include "output/format.h"

#include "util.h"

#define DIGEST_DIGITS 64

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

        /* No time at all is given in seconds. */
        while ((usec ?: USEC_PER_SEC) < units[i].usec && i + 1 < ELEMENTSOF(units))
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
        const char *slash = strrchr(text, '/'), *last = slash ? slash + 1 : text;
        const char *hex = strncmp(last, prefix, strlen(prefix)) == 0 ? last + strlen(prefix) : last;

        if (strspn(hex, "0123456789abcdef") != DIGEST_DIGITS || hex[DIGEST_DIGITS] != '\0' || hex == text)
                return text;

        /* The start of a ChainID is a ref. That of a containerd's NAMESPACE/NUMBER/DIGEST is not. */
        if (snprintf(buffer, FORMAT_MAX, "%.*s%.12s%s", (int) (last - text), text, hex, slash ? "..." : "") >=
            FORMAT_MAX)
                return text;
        return buffer;
}
