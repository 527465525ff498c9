/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/codec.h"

#include <bzlib.h>
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"

#define LZMA_FUNCTIONS(X) X(lzma_stream_decoder) X(lzma_code) X(lzma_end)
#define BZIP2_FUNCTIONS(X) X(BZ2_bzDecompressInit) X(BZ2_bzDecompress) X(BZ2_bzDecompressEnd)

static int lzma_load(void);
static int bzip2_load(void);
LIBRARY_LOADER(isal_load, "libisal.so.2", ISAL_FUNCTIONS)
LIBRARY_LOADER(zstd_load, "libzstd.so.1", ZSTD_FUNCTIONS)
LIBRARY_LOADER(lzma_load, "liblzma.so.5", LZMA_FUNCTIONS)
LIBRARY_LOADER(bzip2_load, "libbz2.so.1", BZIP2_FUNCTIONS)

/* The largest window that the zstd and xz programs can be asked for fits in 2 GiB. */
#define WINDOW_LOG_MAX 31

struct gzip {
        bool in_member;
        struct inflate_state inflate;
};

/* Returns 0 if the header goes on past `size`. ISA-L's own parser loses its place between two buffers. */
static size_t gzip_header_size(const uint8_t *header, size_t size)
{
        enum {
                HAS_CRC = 2,
                HAS_EXTRA = 4,
                HAS_NAME = 8,
                HAS_COMMENT = 16
        };
        size_t used = 10;

        if (size < used + 2)
                return 0;
        if (header[3] & HAS_EXTRA)
                used += 2 + (header[used] | header[used + 1] << 8);

        for (unsigned text = HAS_NAME; text <= HAS_COMMENT; text <<= 1)
                if ((header[3] & text) && used < size)
                        used += strnlen((const char *) header + used, size - used) + 1;

        if (header[3] & HAS_CRC)
                used += 2;
        return used < size ? used : 0;
}

static int gzip_decode(void *state, struct codec_io *io)
{
        struct gzip *gzip = state;
        struct inflate_state *inflate = &gzip->inflate;
        int r;

        if (!gzip->in_member) {
                const size_t header_size = gzip_header_size(io->in, io->in_size);

                if (header_size == 0)
                        return 0;
                r = isal_load();
                if (r < 0)
                        return r;

                codec_advance(io, header_size, 0);
                sym_isal_inflate_init(inflate);
                inflate->crc_flag = ISAL_GZIP_NO_HDR_VER;
                gzip->in_member = true;
        }

        inflate->next_in = io->in;
        inflate->avail_in = io->in_size;
        inflate->next_out = io->out;
        inflate->avail_out = io->out_size;
        r = sym_isal_inflate(inflate);
        if (r < 0)
                return error_set(-EBADMSG, r == ISAL_INCORRECT_CHECKSUM ? "wrong checksum" : "invalid data");

        /* Only after a success: a failure can leave ISA-L's counts at nonsense. */
        codec_advance(io, io->in_size - inflate->avail_in, io->out_size - inflate->avail_out);
        gzip->in_member = inflate->block_state != ISAL_BLOCK_FINISH;
        return !gzip->in_member;
}

const struct codec codec_gzip = { "gzip", "\x1f\x8b\x08", 3, sizeof(struct gzip), gzip_decode, NULL };

static int zstd_decode(void *state, struct codec_io *io)
{
        ZSTD_inBuffer in = { io->in, io->in_size, 0 };
        ZSTD_outBuffer out = { io->out, io->out_size, 0 };
        ZSTD_DCtx **context = state;
        size_t hint;

        if (!*context) {
                int r = zstd_load();

                if (r < 0)
                        return r;
                *context = sym_ZSTD_createDCtx();
                if (!*context)
                        return error_oom();
                (void) sym_ZSTD_DCtx_setParameter(*context, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
        }

        hint = sym_ZSTD_decompressStream(*context, &out, &in);
        if (sym_ZSTD_isError(hint))
                return error_set(-EBADMSG, "%s", sym_ZSTD_getErrorName(hint));

        codec_advance(io, in.pos, out.pos);
        return hint == 0;
}

static void zstd_release(void *state)
{
        ZSTD_DCtx **context = state;

        if (*context)
                sym_ZSTD_freeDCtx(*context);
}

const struct codec codec_zstd = { "zstd",      "\x28\xb5\x2f\xfd", 4, sizeof(ZSTD_DCtx *),
                                  zstd_decode, zstd_release };

static int lz4_decode(void *state, struct codec_io *io)
{
        size_t read = io->in_size, written = io->out_size, hint;
        LZ4F_dctx **context = state;

        if (!*context && LZ4F_isError(LZ4F_createDecompressionContext(context, LZ4F_VERSION)))
                return error_oom();

        hint = LZ4F_decompress(*context, io->out, &written, io->in, &read, NULL);
        if (LZ4F_isError(hint))
                return error_set(-EBADMSG, "%s", LZ4F_getErrorName(hint));

        codec_advance(io, read, written);
        return hint == 0;
}

static void lz4_release(void *state)
{
        LZ4F_freeDecompressionContext(*(LZ4F_dctx **) state);
}

const struct codec codec_lz4 = { "lz4", "\x04\x22\x4d\x18", 4, sizeof(LZ4F_dctx *), lz4_decode, lz4_release };

/* What `lz4 -l` writes, and liblz4 does not read: blocks, each after its size, and no mark at the end. */
#define LZ4_LEGACY_BLOCK (8 << 20)

struct lz4_legacy {
        bool in_frame;
        size_t packed_size, n_gathered;
        size_t plain_size, n_given;
        char packed[LZ4_COMPRESSBOUND(LZ4_LEGACY_BLOCK)];
        char plain[LZ4_LEGACY_BLOCK];
};

static int lz4_legacy_gather(struct lz4_legacy *lz4, struct codec_io *io)
{
        const size_t size = MIN(io->in_size, lz4->packed_size - lz4->n_gathered);
        int n;

        memcpy(lz4->packed + lz4->n_gathered, io->in, size);
        codec_advance(io, size, 0);
        lz4->n_gathered += size;
        if (lz4->n_gathered < lz4->packed_size)
                return 0;

        n = LZ4_decompress_safe(lz4->packed, lz4->plain, (int) lz4->packed_size, sizeof(lz4->plain));
        if (n < 0)
                return error_set(-EBADMSG, "invalid data");

        lz4->plain_size = n;
        lz4->n_given = 0;
        return 0;
}

static int lz4_legacy_decode(void *state, struct codec_io *io)
{
        struct lz4_legacy *lz4 = state;

        if (lz4->n_given < lz4->plain_size) {
                const size_t size = MIN(io->out_size, lz4->plain_size - lz4->n_given);

                memcpy(io->out, lz4->plain + lz4->n_given, size);
                codec_advance(io, 0, size);
                lz4->n_given += size;
                return 0;
        }
        if (lz4->n_gathered < lz4->packed_size)
                return lz4_legacy_gather(lz4, io);
        if (io->in_size < 4)
                return io->in_size == 0 && io->in_ends;

        if (lz4->in_frame) {
                /* A size that no block can have is the next frame's magic number. */
                if (read_le32(io->in) > sizeof(lz4->packed)) {
                        lz4->in_frame = false;
                        return 1;
                }
                lz4->packed_size = read_le32(io->in);
                lz4->n_gathered = 0;
        }
        lz4->in_frame = true;
        codec_advance(io, 4, 0);
        return 0;
}

const struct codec codec_lz4_legacy = {
        "lz4", "\x02\x21\x4c\x18", 4, sizeof(struct lz4_legacy), lz4_legacy_decode, NULL
};

struct xz {
        bool in_stream;
        lzma_stream stream;
};

static void xz_release(void *state)
{
        struct xz *xz = state;

        if (xz->in_stream)
                sym_lzma_end(&xz->stream);
        xz->in_stream = false;
}

static int xz_decode(void *state, struct codec_io *io)
{
        struct xz *xz = state;
        lzma_ret result;

        if (!xz->in_stream) {
                int r = lzma_load();

                if (r < 0)
                        return r;
                if (sym_lzma_stream_decoder(&xz->stream, UINT64_C(1) << WINDOW_LOG_MAX, 0) != LZMA_OK)
                        return error_oom();
                xz->in_stream = true;
        }

        xz->stream.next_in = io->in;
        xz->stream.avail_in = io->in_size;
        xz->stream.next_out = io->out;
        xz->stream.avail_out = io->out_size;
        result = sym_lzma_code(&xz->stream, LZMA_RUN);
        codec_advance(io, io->in_size - xz->stream.avail_in, io->out_size - xz->stream.avail_out);

        switch (result) {
        case LZMA_OK:
        case LZMA_BUF_ERROR:
                return 0;
        case LZMA_STREAM_END:
                xz_release(xz);
                return 1;
        case LZMA_MEM_ERROR:
                return error_oom();
        case LZMA_MEMLIMIT_ERROR:
                return error_set(-EBADMSG, "it needs more than 2 GiB of memory");
        default:
                return error_set(-EBADMSG, "invalid data");
        }
}

const struct codec codec_xz = { "xz", "\3757zXZ", 6, sizeof(struct xz), xz_decode, xz_release };

struct bzip2 {
        bool in_stream;
        bz_stream stream;
};

static void bzip2_release(void *state)
{
        struct bzip2 *bzip2 = state;

        if (bzip2->in_stream)
                sym_BZ2_bzDecompressEnd(&bzip2->stream);
        bzip2->in_stream = false;
}

static int bzip2_decode(void *state, struct codec_io *io)
{
        struct bzip2 *bzip2 = state;
        int r;

        if (!bzip2->in_stream) {
                r = bzip2_load();
                if (r < 0)
                        return r;
                if (sym_BZ2_bzDecompressInit(&bzip2->stream, 0, 0) != BZ_OK)
                        return error_oom();
                bzip2->in_stream = true;
        }

        bzip2->stream.next_in = (char *) io->in;
        bzip2->stream.avail_in = io->in_size;
        bzip2->stream.next_out = (char *) io->out;
        bzip2->stream.avail_out = io->out_size;
        r = sym_BZ2_bzDecompress(&bzip2->stream);
        codec_advance(io, io->in_size - bzip2->stream.avail_in, io->out_size - bzip2->stream.avail_out);

        if (r == BZ_OK)
                return 0;
        if (r != BZ_STREAM_END)
                return r == BZ_MEM_ERROR ? error_oom() : error_set(-EBADMSG, "invalid data");

        bzip2_release(bzip2);
        return 1;
}

const struct codec codec_bzip2 = { "bzip2", "BZh", 3, sizeof(struct bzip2), bzip2_decode, bzip2_release };
