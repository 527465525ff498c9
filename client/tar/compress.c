/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/compress.h"

#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "tar/codec.h"

#define BLOCK_SIZE (256 << 10)

struct compressor {
        struct sink sink;
        struct sink *output;
        int (*flush)(struct compressor *compressor, bool last);
        ZSTD_CCtx *zstd;
        struct isal_zstream gzip;
        size_t used;
        uint8_t in[BLOCK_SIZE];
        uint8_t out[BLOCK_SIZE];
        uint8_t gzip_memory[ISAL_DEF_LVL2_DEFAULT];
};

static int emit(struct compressor *c, const void *data, size_t size)
{
        return size > 0 ? c->output->write(c->output, data, size) : 0;
}

static int flush_plain(struct compressor *c, bool last)
{
        (void) last;
        return emit(c, c->in, c->used);
}

static int flush_gzip(struct compressor *c, bool last)
{
        struct isal_zstream *gzip = &c->gzip;
        int r;

        gzip->next_in = c->in;
        gzip->avail_in = c->used;
        gzip->end_of_stream = last;
        do {
                gzip->next_out = c->out;
                gzip->avail_out = sizeof(c->out);
                if (sym_isal_deflate(gzip) != COMP_OK)
                        return error_set(-EIO, "ISA-L cannot compress with gzip");
                r = emit(c, c->out, sizeof(c->out) - gzip->avail_out);
        } while (r >= 0 && (last ? gzip->internal_state.state != ZSTATE_END : gzip->avail_in > 0));
        return r;
}

static int flush_zstd(struct compressor *c, bool last)
{
        ZSTD_inBuffer in = { c->in, c->used, 0 };
        size_t pending;
        int r;

        do {
                ZSTD_outBuffer out = { c->out, sizeof(c->out), 0 };

                pending = sym_ZSTD_compressStream2(c->zstd, &out, &in, last ? ZSTD_e_end : ZSTD_e_continue);
                if (sym_ZSTD_isError(pending))
                        return error_set(-EIO, "cannot compress with zstd: %s",
                                         sym_ZSTD_getErrorName(pending));
                r = emit(c, c->out, out.pos);
        } while (r >= 0 && (last ? pending > 0 : in.pos < in.size));
        return r;
}

static int start_gzip(struct compressor *c)
{
        int r = isal_load();

        if (r < 0)
                return r;

        sym_isal_deflate_init(&c->gzip);
        c->gzip.gzip_flag = IGZIP_GZIP;
        c->gzip.level = 2;
        c->gzip.level_buf = c->gzip_memory;
        c->gzip.level_buf_size = sizeof(c->gzip_memory);
        c->flush = flush_gzip;
        return 0;
}

static int start_zstd(struct compressor *c)
{
        int r = zstd_load();

        if (r < 0)
                return r;

        c->zstd = sym_ZSTD_createCCtx();
        if (!c->zstd)
                return error_oom();

        (void) sym_ZSTD_CCtx_setParameter(c->zstd, ZSTD_c_checksumFlag, 1);
        c->flush = flush_zstd;
        return 0;
}

static int compressor_write(struct sink *sink, const void *data, size_t size)
{
        struct compressor *c = (struct compressor *) sink;

        for (size_t done = 0, n; done < size; done += n) {
                if (c->used == sizeof(c->in)) {
                        int r = c->flush(c, false);

                        if (r < 0)
                                return r;
                        c->used = 0;
                }

                n = MIN(size - done, sizeof(c->in) - c->used);
                memcpy(c->in + c->used, (const char *) data + done, n);
                c->used += n;
        }
        return 0;
}

int compressor_new(enum compression compression, struct sink *output, struct compressor **ret)
{
        struct compressor *c = calloc(1, sizeof(*c));
        int r = 0;

        if (!c)
                return error_oom();

        c->sink.write = compressor_write;
        c->output = output;
        c->flush = flush_plain;
        if (compression != COMPRESSION_NONE)
                r = compression == COMPRESSION_GZIP ? start_gzip(c) : start_zstd(c);
        if (r < 0) {
                compressor_freep(&c);
                return r;
        }

        *ret = c;
        return 0;
}

struct sink *compressor_sink(struct compressor *compressor)
{
        return &compressor->sink;
}

int compressor_finish(struct compressor *compressor)
{
        int r = compressor->flush(compressor, true);

        compressor->used = 0;
        return r;
}

void compressor_freep(struct compressor **compressor)
{
        if (*compressor && (*compressor)->zstd)
                sym_ZSTD_freeCCtx((*compressor)->zstd);
        free(TAKE_PTR(*compressor));
}
