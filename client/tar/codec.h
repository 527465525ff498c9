/* SPDX-License-Identifier: Apache-2.0 */
/* One decoder for each compression format, behind one interface, and the libraries that they load. */
#pragma once

#include <isa-l/crc64.h>
#include <isa-l/igzip_lib.h>
#include <stdbool.h>
#include <stdint.h>
#include <zstd.h>

#include "base/library.h"

/* The most input that a decoder may ask to see at once. */
#define CODEC_INPUT_SIZE (256 << 10)

/* A decoder moves these past what it has read and written. */
struct codec_io {
        uint8_t *in;
        size_t in_size;
        bool in_ends; /* no input follows this */
        uint8_t *out;
        size_t out_size;
};

/*
 * A decoder reads one frame (a member, for gzip) at a time. `decode` returns 1 after a frame's last byte, and
 * is then ready for another; else 0, which without progress asks for more input. Failures set the message.
 */
struct codec {
        const char *name;
        const char *magic;
        size_t magic_size;
        size_t state_size; /* starts as zeros */
        int (*decode)(void *state, struct codec_io *io);
        void (*release)(void *state);
};

extern const struct codec codec_gzip, codec_zstd, codec_lz4, codec_lz4_legacy, codec_xz, codec_bzip2;

static inline void codec_advance(struct codec_io *io, size_t read, size_t written)
{
        io->in += read;
        io->in_size -= read;
        io->out += written;
        io->out_size -= written;
}

static inline uint32_t read_le32(const uint8_t *bytes)
{
        return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t) bytes[3] << 24;
}

#define ISAL_FUNCTIONS(X)                                                                                    \
        X(isal_inflate_init) X(isal_inflate) X(isal_deflate_init) X(isal_deflate) X(crc64_iso_refl)
ISAL_FUNCTIONS(LAZY_DECLARE)
int isal_load(void);

#define ZSTD_FUNCTIONS(X)                                                                                    \
        X(ZSTD_createDCtx)                                                                                   \
        X(ZSTD_freeDCtx)                                                                                     \
        X(ZSTD_DCtx_setParameter)                                                                            \
        X(ZSTD_decompressStream)                                                                             \
        X(ZSTD_createCCtx)                                                                                   \
        X(ZSTD_freeCCtx)                                                                                     \
        X(ZSTD_CCtx_setParameter)                                                                            \
        X(ZSTD_compressStream2)                                                                              \
        X(ZSTD_isError)                                                                                      \
        X(ZSTD_getErrorName)
ZSTD_FUNCTIONS(LAZY_DECLARE)
int zstd_load(void);
