/* SPDX-License-Identifier: Apache-2.0 */
#include "output/progress.h"

#include <sys/param.h>

#include "cli/cancel.h"
#include "output/format.h"
#include "output/message.h"
#include "output/text.h"

#define BARS_MAX 16
#define BAR_WIDTH 24
#define REDRAW_USEC (USEC_PER_SEC / 10)
/* The library does not say when a subject is finished, but reports the others every 200 ms. */
#define FINISHED_USEC USEC_PER_SEC

struct bar {
        char subject[128];
        char step[16];
        uint64_t done;
        uint64_t total;
        uint64_t seen_usec;
};

static struct {
        bool enabled;
        struct bar bars[BARS_MAX];
        size_t n_bars;
        unsigned n_lines; /* on the screen, above the cursor */
        uint64_t drawn_usec;
        uint64_t downloaded, spared;
} display;

void progress_begin(void)
{
        cancel_on_signals();
        progress_show();
}

void progress_show(void)
{
        display.enabled = is_terminal(stderr);

        /* So that a quick command does not flash a bar. */
        display.drawn_usec = now_usec(CLOCK_MONOTONIC);
}

void progress_clear(void)
{
        if (display.n_lines > 0)
                fprintf(stderr, "\r\033[%uA\033[J", TAKE_VALUE(display.n_lines, 0));
}

static void drop_finished(uint64_t now)
{
        size_t kept = 0;

        for (size_t i = 0; i < display.n_bars; i++)
                if (now - display.bars[i].seen_usec < FINISHED_USEC)
                        display.bars[kept++] = display.bars[i];
        display.n_bars = kept;
}

static void update(const struct lamina_progress *progress, uint64_t now)
{
        struct bar bar = { .done = progress->done, .total = progress->total, .seen_usec = now };
        size_t i = 0;

        snprintf(bar.subject, sizeof(bar.subject), "%s", progress->subject ? progress->subject : "");
        snprintf(bar.step, sizeof(bar.step), "%s", progress->step);

        while (i < display.n_bars && !streq(display.bars[i].subject, bar.subject))
                i++;
        if (i == BARS_MAX)
                return;
        display.bars[i] = bar;
        display.n_bars = MAX(display.n_bars, i + 1);
}

static void draw_bar(FILE *frame, const struct bar *bar)
{
        _cleanup_free_ char *subject = text_escaped(FORMAT_SHORT(bar->subject));

        fprintf(frame, "\033[K%-9s%s%s", bar->step, subject, *subject ? "  " : "");
        if (bar->total > 0) {
                double part = (double) MIN(bar->done, bar->total) / (double) bar->total;

                fputc('[', frame);
                for (int i = 0; i < BAR_WIDTH; i++)
                        fputc(i < (int) (part * BAR_WIDTH) ? '#' : '-', frame);
                fprintf(frame, "] %3d%%  %s / %s", (int) (part * 100), FORMAT_SIZE(bar->done),
                        FORMAT_SIZE(bar->total));
        } else if (bar->done > 0)
                fputs(FORMAT_SIZE(bar->done), frame);
        fputc('\n', frame);
}

static void draw_sums(FILE *frame, uint64_t downloaded, uint64_t spared)
{
        fprintf(frame, "%s downloaded, %s spared\n", FORMAT_SIZE(downloaded), FORMAT_SIZE(spared));
}

void progress_sum_up(uint64_t downloaded, uint64_t spared)
{
        if (display.enabled)
                draw_sums(stderr, downloaded, spared);
}

/* A frame is one write, with line wrapping off so that its lines can be counted. */
static void draw(void)
{
        _cleanup_free_ char *text = NULL;
        unsigned columns, rows;
        size_t size;
        FILE *frame = open_memstream(&text, &size);

        if (!frame)
                return;
        if (display.n_lines > 0)
                fprintf(frame, "\r\033[%uA", display.n_lines);

        terminal_size(stderr, &columns, &rows);
        display.n_lines = (unsigned) MIN(display.n_bars, rows - 1);
        fputs("\033[?7l", frame);
        for (unsigned i = 0; i < display.n_lines; i++)
                draw_bar(frame, &display.bars[i]);
        if (display.downloaded + display.spared > 0 && display.n_lines < rows - 1) {
                fputs("\033[K", frame);
                draw_sums(frame, display.downloaded, display.spared);
                display.n_lines++;
        }
        fputs("\033[?7h\033[J", frame);

        if (fclose(frame) == 0)
                fputs(text, stderr);
}

int progress_report(void *userdata, const struct lamina_progress *progress)
{
        uint64_t now;

        (void) userdata;
        if (!display.enabled || cancel_signal())
                return cancel_signal();

        now = now_usec(CLOCK_MONOTONIC);
        drop_finished(now);
        update(progress, now);
        display.downloaded = progress->downloaded_bytes;
        display.spared = progress->spared_bytes;
        if (now - display.drawn_usec >= REDRAW_USEC) {
                draw();
                display.drawn_usec = now;
        }
        return 0;
}

void progress_warning(void *userdata, const char *message)
{
        (void) userdata;
        warn("%s", message);
}
