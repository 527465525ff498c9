/* SPDX-License-Identifier: Apache-2.0 */
/* Compressing and decompressing when the bytes come in awkward pieces. */
#include <sys/param.h>

#include "common/buffer.h"
#include "support/test.h"
#include "tar/compress.h"
#include "tar/decompress.h"

#define TEXT_SIZE 700000

/* Written to as a sink, then read as a source that pauses before each piece. */
struct memory {
        struct source source;
        struct sink sink;
        struct buffer bytes;
        size_t position, piece;
        bool paused;
};

static int memory_write(struct sink *sink, const void *data, size_t size)
{
        struct memory *memory = (struct memory *) ((char *) sink - offsetof(struct memory, sink));

        return buffer_append(&memory->bytes, data, size) ? 0 : -ENOMEM;
}

static ssize_t memory_read(struct source *source, void *buffer, size_t size)
{
        struct memory *memory = (struct memory *) source;

        memory->paused = !memory->paused;
        if (memory->paused)
                return -EAGAIN;

        size = MIN(MIN(size, memory->piece), memory->bytes.size - memory->position);
        memcpy(buffer, memory->bytes.data + memory->position, size);
        memory->position += size;
        return (ssize_t) size;
}

static const char *text(void)
{
        static char bytes[TEXT_SIZE];
        uint32_t state = 1;

        for (size_t i = 0; i < sizeof(bytes); i++) {
                state = state * 1103515245 + 12345;
                bytes[i] = (char) ('a' + (state >> 28));
        }
        return bytes;
}

static void compress_into(struct memory *memory, enum compression compression, size_t piece)
{
        _cleanup_(compressor_freep) struct compressor *compressor = NULL;
        const char *bytes = text();
        struct sink *sink;

        memory->source.read = memory_read;
        memory->sink.write = memory_write;
        assert_ok(compressor_new(compression, &memory->sink, &compressor));
        sink = compressor_sink(compressor);
        for (size_t done = 0; done < TEXT_SIZE; done += piece)
                assert_ok(sink->write(sink, bytes + done, MIN(piece, TEXT_SIZE - done)));
        assert_ok(compressor_finish(compressor));
}

static void assert_text_twice(struct memory *memory, size_t piece)
{
        _cleanup_(decompressor_freep) struct decompressor *decompressor = NULL;
        _cleanup_(buffer_free) struct buffer result = { 0 };
        struct source *source;
        char buffer[1000];
        ssize_t n;

        memory->position = 0;
        memory->piece = piece;
        assert_ok(decompressor_new(&memory->source, &decompressor));
        source = decompressor_source(decompressor);
        while ((n = source->read(source, buffer, sizeof(buffer))) != 0) {
                if (n == -EAGAIN)
                        continue;
                assert_ok((int) n);
                assert_true(buffer_append(&result, buffer, n));
        }

        assert_int_equal(decompressor_consumed(decompressor), memory->bytes.size);
        assert_int_equal(result.size, 2 * TEXT_SIZE);
        assert_memory_equal(result.data, text(), TEXT_SIZE);
        assert_memory_equal(result.data + TEXT_SIZE, text(), TEXT_SIZE);
}

static void test_two_streams_in_any_pieces(void **state)
{
        static const size_t pieces[] = { 1, 7, 4096, SIZE_MAX };

        (void) state;
        for (enum compression compression = COMPRESSION_NONE; compression <= COMPRESSION_ZSTD;
             compression++) {
                struct memory memory = { 0 };
                size_t first;

                compress_into(&memory, compression, 33);
                first = memory.bytes.size;
                compress_into(&memory, compression, TEXT_SIZE);
                assert_int_equal(memory.bytes.size, 2 * first);
                assert_memory_equal(memory.bytes.data, memory.bytes.data + first, first);

                for (size_t i = 0; i < ELEMENTSOF(pieces); i++)
                        assert_text_twice(&memory, pieces[i]);
                buffer_free(&memory.bytes);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(test_two_streams_in_any_pieces) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
